//go:build unix

package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/transport"
)

func openDisk(d Disk) Opener {
	return func(_ context.Context, alive func()) (Store, error) { return Direct(d, alive), nil }
}

// contents describes all that is under dir.
func contents(t rapid.TB, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		var data []byte
		switch {
		case err != nil || name == ".":
		case d.IsDir():
			found[name] = "/"
		case d.Type() == fs.ModeSymlink:
			found[name], err = os.Readlink(filepath.Join(dir, name))
		default:
			data, err = os.ReadFile(filepath.Join(dir, name))
			found[name] = string(data)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return found
}

// A liar is a host that lists what it likes, and whose files never end.
type liar struct {
	fsDisk
	list func(dir string) []Entry
}

func (liar) Stat(string, bool) (Entry, error)          { return dirEntry(""), nil }
func (l liar) List(dir string) ([]Entry, error)        { return l.list(dir), nil }
func (liar) Open(string, int64) (io.ReadCloser, error) { return io.NopCloser(endless{}), nil }

type endless struct{}

func (endless) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func dirEntry(name string) Entry { return Entry{Exists: true, Name: name, Mode: fs.ModeDir | 0o755} }

func fileEntry(name string, size int64) Entry {
	return Entry{Exists: true, Name: name, Mode: 0o644, Size: size}
}

func linkEntry(name, target string) Entry {
	return Entry{Exists: true, Name: name, Mode: fs.ModeSymlink, Target: target}
}

func TestHostileListingWritesNothing(t *testing.T) {
	outer := t.TempDir()
	for name, tc := range map[string]struct {
		root []Entry
		want error
	}{
		"parent":               {[]Entry{fileEntry("../escaped", 1)}, transport.ErrProtocol},
		"dots":                 {[]Entry{dirEntry("..")}, transport.ErrProtocol},
		"absolute":             {[]Entry{fileEntry(outer+"/escaped", 1)}, transport.ErrProtocol},
		"no name":              {[]Entry{fileEntry("", 1)}, transport.ErrProtocol},
		"NUL":                  {[]Entry{fileEntry("a\x00b", 1)}, transport.ErrProtocol},
		"link, then directory": {[]Entry{linkEntry("a", "."), dirEntry("a")}, transport.ErrProtocol},
		"absolute link":        {[]Entry{linkEntry("a", outer)}, transport.ErrFile},
		"chain of links":       {[]Entry{linkEntry("a", "."), linkEntry("b", "a/..")}, transport.ErrFile},
		"endless depth":        {[]Entry{dirEntry("again")}, transport.ErrFile},
		"endless bytes":        {[]Entry{fileEntry("a", 0)}, transport.ErrTooLarge},
		"negative size":        {[]Entry{fileEntry("a", -1)}, transport.ErrTooLarge},
		"sizes that overflow":  {[]Entry{fileEntry("a", 1), fileEntry("b", 1<<63-1)}, transport.ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			host := liar{list: func(string) []Entry { return tc.root }}
			res, err := Download(t.Context(), openDisk(host), transport.Download{Remote: "tree", Local: outer + "/copy", MaxBytes: 1 << 20})
			if !errors.Is(err, tc.want) || res.Bytes > 1<<20 {
				t.Errorf("got %.200v after %d bytes, want %v", err, res.Bytes, tc.want)
			}
			_ = os.Remove(outer + "/copy") // if it is empty
			if left := contents(t, outer); len(left) > 0 {
				t.Errorf("left %q", left)
			}
		})
	}
}

func TestFileStopsAtTheSizeThatItClaimed(t *testing.T) {
	dir := t.TempDir()
	host := liar{list: func(string) []Entry { return []Entry{fileEntry("a", 3)} }}
	if _, err := Download(t.Context(), openDisk(host), transport.Download{Remote: "tree", Local: dir}); err != nil {
		t.Fatal(err)
	}
	if got := contents(t, dir); got["a"] != "\x00\x00\x00" {
		t.Errorf("got %q", got)
	}
}

// someTree draws a tree from few names, so that two trees clash and links chain.
func someTree(t *rapid.T) fstest.MapFS {
	tree := fstest.MapFS{}
	step := rapid.SampledFrom([]string{"a", "b", "..", "."})
	var fill func(dir string, depth int)
	fill = func(dir string, depth int) {
		for _, name := range []string{"a", "b"} {
			switch name = path.Join(dir, name); rapid.IntRange(0, 3).Draw(t, name) {
			case 0:
			case 1:
				tree[name] = &fstest.MapFile{Data: []byte(rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, "content"))}
			case 2:
				target := strings.Join(rapid.SliceOfN(step, 1, 3).Draw(t, "target"), "/")
				tree[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
			default:
				if tree[name] = (&fstest.MapFile{Mode: fs.ModeDir}); depth < 2 {
					fill(name, depth+1)
				}
			}
		}
	}
	fill(".", 0)
	return tree
}

func TestDownloadsOntoEachOther(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		outer, err := filepath.EvalSymlinks(t.TempDir())
		if err != nil {
			rt.Fatal(err)
		}
		want := map[string]string{}
		for range 3 {
			tree := someTree(rt)
			if _, err := Download(t.Context(), openDisk(fsDisk{tree}), transport.Download{Remote: ".", Local: outer + "/copy"}); err == nil {
				want["copy"] = "/"
				for name, f := range tree {
					if want["copy/"+name] = string(f.Data); f.Mode.IsDir() {
						want["copy/"+name] = "/"
					}
				}
			} else if !errors.Is(err, transport.ErrFile) {
				rt.Fatal(err)
			}
			if got := contents(rt, outer); !maps.Equal(got, want) {
				rt.Fatalf("got %q, want %q", got, want)
			}
			for name := range want {
				if end, err := filepath.EvalSymlinks(filepath.Join(outer, name)); err == nil && !strings.HasPrefix(end, outer+"/copy") {
					rt.Fatalf("%s leads to %s", name, end)
				}
			}
		}
	})
}

func TestResumeStopsAtAHole(t *testing.T) {
	const size, hole = 3*pieceSize + 5, 2*pieceSize + resumeBlock
	dir := t.TempDir()
	up := transport.Upload{FS: fstest.MapFS{"f": {Data: bytes.Repeat([]byte("x"), size), ModTime: time.Unix(1, 0), Mode: 0o600}}, Local: "f", Remote: dir + "/f"}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	up.Progress = func(p transport.Progress) {
		if p.Bytes >= 3*pieceSize {
			cancel()
		}
	}
	if _, err := Upload(ctx, openDisk(localDisk{}), up); !errors.Is(err, transport.ErrCanceled) {
		t.Fatal(err)
	}
	partials, _ := filepath.Glob(partialDir(up.Remote) + "/*")
	if len(partials) != 1 {
		t.Fatalf("left %q", partials)
	}
	f, err := openAt(partials[0], os.O_WRONLY, hole+7)
	if err != nil {
		t.Fatal(err)
	}
	_, err = f.Write(make([]byte, 100))
	if err = errors.Join(err, f.Close()); err != nil {
		t.Fatal(err)
	}
	res, err := Upload(t.Context(), openDisk(localDisk{}), up)
	if err != nil || res.Resumed != hole || res.Bytes != size-hole {
		t.Errorf("got %+v, %v", res, err)
	}
	if got := contents(t, dir); len(got) != 1 || strings.Count(got["f"], "x") != size {
		t.Errorf("got %d files, and %d bytes", len(got), len(got["f"]))
	}
}

func TestNextTransferClearsUpAfterAKilledProgram(t *testing.T) {
	const variable = "INHAUL_TEST_UPLOAD_TO"
	upload := func(path string, r io.Reader) {
		if _, err := Upload(t.Context(), openDisk(localDisk{}), transport.Upload{Reader: r, Remote: path}); err != nil {
			t.Fatal(err)
		}
	}
	if path := os.Getenv(variable); path != "" {
		upload(path, os.Stdin)
		return
	}
	dir := t.TempDir()
	upload(dir+"/f", strings.NewReader("old"))
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+dir+"/f")
	stdin, err := child.StdinPipe()
	if err = errors.Join(err, child.Start()); err != nil {
		t.Fatal(err)
	}
	if _, err := stdin.Write(make([]byte, 1<<20)); err != nil { // more than a pipe holds
		t.Error(err)
	}
	upload(dir+"/f", strings.NewReader("new"))
	if got := contents(t, dir); len(got) != 3 {
		t.Errorf("a transfer beside a live one left %d paths, want the file and the other's two", len(got))
	}
	_, _ = child.Process.Kill(), child.Wait()
	if got := contents(t, dir)["f"]; got != "new" {
		t.Errorf("the file has %.20q", got)
	}
	upload(dir+"/f", strings.NewReader("newer"))
	if got := contents(t, dir); len(got) != 1 {
		t.Errorf("%d paths are left", len(got))
	}
}
