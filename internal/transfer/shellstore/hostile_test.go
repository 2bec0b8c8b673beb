package shellstore

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

func TestMain(m *testing.M) { lab.Main(m) }

const forEver = "for ever"

// record returns what stat prints for a path, with "|" for the separator.
func record(mode, path string) string { return "|" + mode + " 2 1 0 0 1 1 1.0/" + path + "/\n" }

func aFile(name string) string { return record("81a4", "./tree/"+name) }

// playing returns a Run whose agent gives each call the output for its function.
func playing(outputs map[string]string) Run {
	return func(ctx context.Context, cmd transport.Command) (int, error) {
		words := strings.FieldsFunc(cmd.Shell, func(r rune) bool { return r == '=' || r == '\n' })
		nonce, separator := words[1], words[3]
		for calls := bufio.NewScanner(cmd.Stdin); calls.Scan(); {
			function, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(calls.Text(), nonce), "try "), " ")
			output := strings.ReplaceAll(outputs[function], "|", separator)
			for block := make([]byte, 1<<20); output == forEver && ctx.Err() == nil; {
				_, _ = cmd.Stdout.Write(block)
			}
			_, _ = io.WriteString(cmd.Stdout, output+nonce+"0 "+nonce)
		}
		return 0, nil
	}
}

func TestHostileShell(t *testing.T) {
	for name, tc := range map[string]struct {
		outputs map[string]string
		want    error
	}{
		"a name that leads out": {map[string]string{"list": aFile("../escaped")}, transport.ErrProtocol},
		"an absolute name":      {map[string]string{"list": record("81a4", "/tmp/escaped")}, transport.ErrProtocol},
		"a garbled listing":     {map[string]string{"list": "total 0\n"}, transport.ErrProtocol},
		"an endless listing":    {map[string]string{"list": forEver}, transport.ErrProtocol},
		"endless bytes":         {map[string]string{"list": aFile("a"), "get": forEver}, transport.ErrProtocol},
		"no checksum":           {map[string]string{"list": aFile("a"), "get": "hi"}, transport.ErrProtocol},
		"a wrong checksum":      {map[string]string{"list": aFile("a"), "get": "hi", "sum_files": strings.Repeat("0", 64), "sum_range": strings.Repeat("0", 64)}, transport.ErrFile},
	} {
		t.Run(name, func(t *testing.T) {
			tc.outputs["probe"], tc.outputs["stat_targets"] = "sum stat\n/\n", record("41ed", "./tree")+aFile("a")
			outer := t.TempDir()
			_, err := Transferer{playing(tc.outputs)}.Download(t.Context(), transport.Download{Remote: "tree", Local: outer + "/copy"})
			if !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
			_ = os.Remove(outer + "/copy") // if it is empty
			if left, _ := os.ReadDir(outer); len(left) > 0 {
				t.Errorf("the download wrote %v", left)
			}
		})
	}
}

func TestParseListing(t *testing.T) {
	got, err := parseListing(""+
		"|8fed 12 34 5 6 7 8 2020-01-02 03:04:05.000000067 +0000/./a\nb/\n"+ // GNU, busybox and toybox
		"|a1ff 1 2 3 4 -5 6 1577934245.250000000//link/\n"+ // the BSDs and macOS
		"|41ed 0 -1 0 0 1 2 2020-01-02 03:04:05.000000000 +0000///\n"+
		"|link /link|to\n", "|")
	want := []transfer.Entry{
		{
			Exists: true, Name: "./a\nb", Mode: fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky | 0o755, Size: 12, ModTime: time.Unix(34, 0),
			Owner: transfer.Owner{UID: 5, GID: 6}, Device: 7, Inode: 8, ChangeTime: "2020-01-02 03:04:05.000000067 +0000",
		},
		{
			Exists: true, Name: "/link", Mode: fs.ModeSymlink | 0o777, Size: 1, ModTime: time.Unix(2, 0), Target: "to\n",
			Owner: transfer.Owner{UID: 3, GID: 4}, Device: 5, Inode: 6, ChangeTime: "1577934245.250000000",
		},
		{Exists: true, Name: "/", Mode: fs.ModeDir | 0o755, ModTime: time.Unix(-1, 0), Device: 1, Inode: 2},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add(record("41ed", "/") + aFile("x") + "|link ./x|y")
	f.Add(strings.Repeat("ab", 32) + "  name\n")
	f.Fuzz(func(t *testing.T, output string) {
		entries, _ := parseListing(output, "|")
		for _, e := range entries {
			if strings.Contains(e.Name+e.Target, "|") || !strings.Contains(output, "/"+e.Name+"/\n") {
				t.Errorf("%q gave %+v", output, e)
			}
		}
		sums, _ := parseSums(output)
		for _, sum := range sums {
			if !strings.Contains(strings.ToLower(output), hex.EncodeToString(sum[:])) {
				t.Errorf("%q gave %x", output, sum)
			}
		}
	})
}
