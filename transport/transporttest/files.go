package transporttest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/internal/transfer/shellstore"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// RunFiles checks transfers to and from host, as [Run] checks commands. A Conn that
// is no [transport.Transferer] is checked the way that the runner would use it,
// through the host's sh. The cases work in a new directory in the host's /tmp, which
// they remove with "rm -rf", and need a tool for SHA-256 there and a Unix system here.
// A case that needs a [transport.Ability] which the Conn does not declare is skipped.
func RunFiles(t *testing.T, tr transport.Transport, host inventory.Host) {
	t.Helper()
	for _, tc := range slices.Concat(fileCases(), fileFaultCases(), fileChangeCases(), fileMirrorCases()) {
		t.Run(tc.name, func(t *testing.T) {
			local := t.TempDir()
			report(t, tr, host, func(c *check) {
				f := newFileCheck(c, local)
				if i := slices.IndexFunc(tc.needs, func(a transport.Ability) bool { return !f.can(a) }); i >= 0 {
					f.skip("the driver does not declare " + string(tc.needs[i]))
					return
				}
				tc.run(f)
			})
		})
	}
}

type fileCase struct {
	name  string
	run   func(*fileCheck)
	needs []transport.Ability
}

func needing(name string, run func(*fileCheck), needs ...transport.Ability) fileCase {
	return fileCase{name, run, needs}
}

// A fileCheck is a case with an empty directory at each end.
type fileCheck struct {
	*check
	files         transport.Transferer
	can           func(transport.Ability) bool
	run           shellstore.Run
	local, remote string
}

func newFileCheck(c *check, local string) *fileCheck {
	conn := c.dial()
	can := func(ability transport.Ability) bool { return transport.Can(conn, ability) }
	if _, own := conn.(transport.Transferer); !own {
		can = transfer.Can
	}
	f := &fileCheck{check: c, files: transferer(conn), can: can, run: conn.Run, local: local, remote: "/tmp/transporttest-" + rand.Text()}
	c.cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), endsBy)
		defer cancel()
		_, _ = conn.Run(ctx, transport.Command{Args: []string{"rm", "-rf", f.remote}})
	})
	f.upload(transport.Upload{FS: fstest.MapFS{}, Remote: f.remote})
	return f
}

func transferer(conn transport.Conn) transport.Transferer {
	if files, ok := conn.(transport.Transferer); ok {
		return files
	}
	return shellstore.Transferer{Run: conn.Run}
}

func fileLimits() transport.Limits { return transport.Limits{Grace: grace}.Or(transport.Limits{}) }

func (f *fileCheck) tryUpload(ctx context.Context, up transport.Upload) (transport.TransferResult, error) {
	up.Limits, up.Sharing.KeepSession = fileLimits(), time.Minute
	return f.files.Upload(ctx, up)
}

func (f *fileCheck) tryDownload(ctx context.Context, down transport.Download) (transport.TransferResult, error) {
	down.Limits, down.Sharing.KeepSession = fileLimits(), time.Minute
	return f.files.Download(ctx, down)
}

func (f *fileCheck) upload(up transport.Upload) transport.TransferResult {
	res, err := f.tryUpload(f.ctx, up)
	if err != nil {
		f.fatalf("Upload to %q: %v", up.Remote, err)
	}
	return res
}

func (f *fileCheck) download(down transport.Download) transport.TransferResult {
	res, err := f.tryDownload(f.ctx, down)
	if err != nil {
		f.fatalf("Download of %q: %v", down.Remote, err)
	}
	return res
}

// put gives the host a file that holds "kept", and returns its path.
func (f *fileCheck) put(name string) string {
	f.upload(transport.Upload{Reader: strings.NewReader("kept"), Remote: f.remote + "/" + name})
	return f.remote + "/" + name
}

// holds checks the content of one of the host's files.
func (f *fileCheck) holds(path, want string) {
	var got bytes.Buffer
	f.download(transport.Download{Remote: path, Writer: &got})
	f.same("the file "+path, got.String(), want)
}

func (f *fileCheck) gave(what string, got, want transport.TransferResult) {
	got.Duration, got.Changes, want.Verified = 0, nil, true
	if got != want {
		f.errorf("%s gave %+v, want %+v", what, got, want)
	}
}

// refused checks that err is a file error that names path, and matches cause if that is set.
func (f *fileCheck) refused(what string, err error, path string, cause error) {
	named, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !errors.Is(err, transport.ErrFile):
		f.errorf("%s gave %v, want an error of kind file", what, err)
	case !ok || filepath.ToSlash(named.Path) != path:
		f.errorf("%s gave %v, which does not name %q", what, err, path)
	case cause != nil && !errors.Is(err, cause):
		f.errorf("%s gave %v, want it to match %v", what, err, cause)
	}
}

// sameTree checks that a directory on this machine has what want has, and no more.
func (f *fileCheck) sameTree(dir string, want fs.FS) {
	got, wanted := f.describeTree(os.DirFS(dir)), f.describeTree(want)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if got[name] != wanted[name] {
			f.errorf("%q is %q, want %q", name, got[name], wanted[name])
		}
		delete(got, name)
	}
	for name := range got {
		f.errorf("%q was not in the source", name)
	}
}

func (f *fileCheck) describeTree(tree fs.FS) map[string]string {
	descriptions := map[string]string{}
	if err := fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := fs.Lstat(tree, name)
		if err != nil {
			return err
		}
		if info.Mode().Type() == fs.ModeSymlink {
			descriptions[name], err = fs.ReadLink(tree, name)
			return err
		}
		var content []byte
		if !info.IsDir() {
			content, err = fs.ReadFile(tree, name)
		}
		descriptions[name] = fmt.Sprint(info.Mode(), " ", info.ModTime().Unix(), " ", clip(string(content)))
		return err
	}); err != nil {
		f.fatalf("reading a tree: %v", err)
	}
	return descriptions
}
