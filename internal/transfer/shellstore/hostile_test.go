package shellstore

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	aDirectory = "0x41ed 0 1 0 0\n\x00tree\x00\x00\x00"
	forEver    = "for ever"
)

func aFile(name string) string { return "0x81a4 2 1 0 0\n\x00" + name + "\x00\x00\x00" }

// playing returns a Run whose agent gives each "try" call the output for its function.
func playing(outputs map[string]string) Run {
	return func(ctx context.Context, cmd transport.Command) (int, error) {
		first, _, _ := strings.Cut(cmd.Shell, "\n")
		nonce := strings.TrimPrefix(first, "nonce=")
		for calls := bufio.NewScanner(cmd.Stdin); calls.Scan(); {
			function, _, _ := strings.Cut(strings.TrimPrefix(calls.Text(), nonce+"try "), " ")
			output := outputs[function]
			for block := make([]byte, 1<<20); output == forEver && ctx.Err() == nil; {
				_, _ = cmd.Stdout.Write(block)
			}
			_, _ = io.WriteString(cmd.Stdout, output+nonce+"0 sha256sum"+nonce)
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
		"an absolute name":      {map[string]string{"list": aFile("/tmp/escaped")}, transport.ErrProtocol},
		"a garbled listing":     {map[string]string{"list": "total 0\n"}, transport.ErrProtocol},
		"an endless listing":    {map[string]string{"list": forEver}, transport.ErrProtocol},
		"endless bytes":         {map[string]string{"list": aFile("a"), "span": forEver}, transport.ErrProtocol},
		"no checksum":           {map[string]string{"list": aFile("a"), "span": "hi"}, transport.ErrProtocol},
		"a wrong checksum":      {map[string]string{"list": aFile("a"), "span": "hi", "sum_all": strings.Repeat("0", 64), "sum": strings.Repeat("0", 64)}, transport.ErrFile},
	} {
		t.Run(name, func(t *testing.T) {
			tc.outputs["look"] = aDirectory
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

func TestParseEntries(t *testing.T) {
	got, err := parseEntries([]byte("0x8fed 12 34 5 6\n0xa1ff 1 2 3 4\n\x00a\nb\x00\x00link\x00to\n\n\x00\x00" + aDirectory))
	want := []transfer.Entry{
		{Exists: true, Name: "a\nb", Mode: fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky | 0o755, Size: 12, ModTime: time.Unix(34, 0), Owner: transfer.Owner{UID: 5, GID: 6}},
		{Exists: true, Name: "link", Mode: fs.ModeSymlink | 0o777, Size: 1, ModTime: time.Unix(2, 0), Target: "to\n", Owner: transfer.Owner{UID: 3, GID: 4}},
		{Exists: true, Name: "tree", Mode: fs.ModeDir | 0o755, ModTime: time.Unix(1, 0)},
	}
	if err != nil || len(got) != len(want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("got %+v, want %+v", got[i], want[i])
		}
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add(aDirectory + aFile("x"))
	f.Add(strings.Repeat("ab", 32) + "  name\n")
	f.Fuzz(func(t *testing.T, output string) {
		entries, _ := parseEntries([]byte(output))
		for _, e := range entries {
			if strings.Contains(e.Name+e.Target, "\x00") || !strings.Contains(output, "\x00"+e.Name+"\x00") {
				t.Errorf("%q gave %+v", output, e)
			}
		}
		sums, _ := parseSums([]byte(output))
		for _, sum := range sums {
			if !strings.Contains(strings.ToLower(output), hex.EncodeToString(sum[:])) {
				t.Errorf("%q gave %x", output, sum)
			}
		}
	})
}
