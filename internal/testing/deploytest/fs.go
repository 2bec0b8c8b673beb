package deploytest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// FS checks what each method of runner.FS does.
func FS(t *testing.T, tg Target) {
	t.Run("Names", tg.testNames)
	t.Run("Errors", tg.testErrors)
	t.Run("Links", tg.testLinks)
	t.Run("Attributes", tg.testAttributes)
	t.Run("UploadOwners", tg.testUploadOwners)
	t.Run("LargeFile", tg.testLargeFile)
}

// Standard runs [fstest.TestFS], which takes some hundreds of commands.
func Standard(t *testing.T, tg Target) {
	fsys := tg.newFS(t)
	must(t, fsys.MkdirAll("conf/empty", 0o755))
	must(t, fsys.WriteFile("conf/app.ini", []byte("port = 80\n"), 0o644))
	must(t, fsys.WriteFile("-a b", nil, 0o600))
	must(t, fsys.Symlink("conf/app.ini", "link"))
	must(t, fstest.TestFS(fsys, "conf/empty", "conf/app.ini", "-a b", "link"))
}

func wantNames(t *testing.T, fsys *runner.FS, dir string, want ...string) {
	t.Helper()
	entries, err := fsys.ReadDir(dir)
	must(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%q has %q, want %q", dir, got, want)
	}
}

func wantContent(t *testing.T, fsys *runner.FS, name, want string) {
	t.Helper()
	if got, err := fsys.ReadFile(name); err != nil || string(got) != want {
		t.Errorf("%q holds %q, %v; want %q", name, got, err, want)
	}
}

func (tg Target) testNames(t *testing.T) {
	fsys, names := tg.newFS(t), tg.awkwardNames()
	must(t, fsys.WriteFile("file", []byte("\x00\xff\r\n\n"), 0o644))
	for _, name := range names {
		must(t, fsys.Mkdir(name, 0o755))
		must(t, fsys.Symlink(name, name+"/"+name))
		if target, err := fsys.ReadLink(name + "/" + name); err != nil || target != name {
			t.Errorf("the link to %q leads to %q, %v", name, target, err)
		}
		must(t, fsys.Rename("file", name+"/"+name))
		wantContent(t, fsys, name+"/"+name, "\x00\xff\r\n\n")
		must(t, fsys.Rename(name+"/"+name, "file"))
		if err := fsys.Remove(name + "/" + name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("removing the missing %q: %v", name, err)
		}
	}
	wantNames(t, fsys, ".", append(names, "file")...)
	must(t, fsys.RemoveAll("*"))
	wantNames(t, fsys, ".", slices.DeleteFunc(append(names, "file"), func(name string) bool { return name == "*" })...)
}

func second[T any](_ T, err error) error { return err }

func (tg Target) testErrors(t *testing.T) {
	fsys := tg.newFS(t)
	must(t, fsys.MkdirAll("dir/sub", 0o755))
	must(t, fsys.WriteFile("file", []byte("x"), 0o644))
	must(t, fsys.Symlink("loop", "loop"))
	must(t, fsys.Symlink("file", "link"))
	for what, c := range map[string]struct{ got, want error }{
		"stat of nothing":         {second(fsys.Stat("no")), fs.ErrNotExist},
		"open of nothing":         {second(fsys.Open("no")), fs.ErrNotExist},
		"list of nothing":         {second(fsys.ReadDir("no")), fs.ErrNotExist},
		"list of a file":          {second(fsys.ReadDir("file")), syscall.ENOTDIR},
		"read of a directory":     {second(fsys.ReadFile("dir")), syscall.EISDIR},
		"stat of a loop":          {second(fsys.Stat("loop")), syscall.ELOOP},
		"readlink of a file":      {second(fsys.ReadLink("file")), syscall.EINVAL},
		"write in nothing":        {fsys.WriteFile("no/file", nil, 0), fs.ErrNotExist},
		"write on a directory":    {fsys.WriteFile("dir", nil, 0), syscall.EISDIR},
		"mkdir again":             {fsys.Mkdir("dir", 0o755), fs.ErrExist},
		"mkdir in nothing":        {fsys.Mkdir("no/dir", 0o755), fs.ErrNotExist},
		"mkdir through a file":    {fsys.MkdirAll("file/a/b", 0o755), syscall.ENOTDIR},
		"remove of a full one":    {fsys.Remove("dir"), syscall.ENOTEMPTY},
		"rename of nothing":       {fsys.Rename("no", "other"), fs.ErrNotExist},
		"rename onto a directory": {fsys.Rename("file", "dir"), fs.ErrExist},
		"rename into itself":      {fsys.Rename("dir", "dir/sub/dir"), syscall.EINVAL},
		"rename onto the target":  {fsys.Rename("link", "file"), syscall.EINVAL},
		"link onto a file":        {fsys.Symlink("dir", "file"), fs.ErrExist},
		"link onto a directory":   {fsys.Symlink("file", "dir"), fs.ErrExist},
		"chmod of nothing":        {fsys.Chmod("no", 0o600), fs.ErrNotExist},
		"chown of nothing":        {fsys.Chown("no", "0", ""), fs.ErrNotExist},
	} {
		_, hasPath := errors.AsType[*fs.PathError](c.got)
		if !errors.Is(c.got, c.want) || !errors.Is(c.got, transport.ErrFile) || !hasPath {
			t.Errorf("%s: got %v, want %v", what, c.got, c.want)
		}
	}
	must(t, fsys.RemoveAll("no/thing"))
	wantNames(t, fsys, ".", "dir", "file", "link", "loop")
	wantNames(t, fsys, "dir", "sub")
	wantContent(t, fsys, "file", "x")
}

func (tg Target) testLinks(t *testing.T) {
	fsys := tg.newFS(t)
	for _, release := range []string{"1", "2"} {
		must(t, fsys.Mkdir(release, 0o755))
		must(t, fsys.WriteFile(release+"/version", []byte(release), 0o644))
		must(t, fsys.Symlink(release, "current"))
		wantContent(t, fsys, "current/version", release)
	}
	must(t, fsys.Symlink("1", "next"))
	must(t, fsys.Rename("next", "current"))
	wantContent(t, fsys, "current/version", "1")
	must(t, fsys.Rename("2/version", "current"))
	wantContent(t, fsys, "current", "2")
	must(t, fsys.Remove("current"))
	must(t, fsys.Symlink("current", "current")) // a loop
	must(t, fsys.Symlink("1", "current"))
	wantNames(t, fsys, ".", "1", "2", "current")

	must(t, fsys.Symlink("../1", "2/previous"))
	must(t, fsys.RemoveAll("2"))
	must(t, fsys.RemoveAll("current"))
	wantNames(t, fsys, ".", "1")
	wantNames(t, fsys, "1", "version")
}

func (tg Target) testAttributes(t *testing.T) {
	fsys := tg.newFS(t)
	must(t, fsys.Mkdir("dir", 0o777))
	for _, mode := range []fs.FileMode{0o777, 0o750 | fs.ModeSetgid | fs.ModeSticky, 0o700} {
		if mode != 0o777 {
			must(t, fsys.Chmod("dir", mode))
		}
		if info, err := fsys.Stat("dir"); err != nil || info.Mode() != fs.ModeDir|mode {
			t.Errorf("got %v, %v; want the mode %v", info, err, mode)
		}
	}
	info, err := fsys.Stat("dir")
	must(t, err)
	owner := info.Sys().(runner.FileOwner)
	must(t, fsys.Chown("dir", owner.User, owner.Group))
	must(t, fsys.Chown("dir", "", owner.Group))
	if info, err = fsys.Stat("dir"); err != nil || info.Sys() != owner {
		t.Errorf("got %v, %v; want the owner %v", info, err, owner)
	}
}

// testUploadOwners gives files away where the user is root, and otherwise names the user.
func (tg Target) testUploadOwners(t *testing.T) {
	dir := fmt.Sprint(tg.Dir, "/owned", rand.Uint64())
	fsys := runner.NewFS(t.Context(), tg.Runner, tg.Host, dir)
	ids := func(name string) string {
		info, err := fsys.Lstat(name)
		must(t, err)
		owner := info.Sys().(runner.FileOwner)
		return fmt.Sprint(owner.UID, ":", owner.GID)
	}
	must(t, fsys.MkdirAll(".", 0o755))
	want := ids(".")
	if strings.HasPrefix(want, "0:") {
		want = "4321:4322"
	}
	up := runner.Upload{FS: fstest.MapFS{"d/f": {Mode: 0o644}, "d/link": {Data: []byte("f"), Mode: fs.ModeSymlink}}, Remote: dir}
	up.Owner, up.Group, _ = strings.Cut(want, ":")
	must(t, second(tg.Runner.Upload(t.Context(), tg.Host, up)))
	must(t, fsys.WriteFile("d/f", []byte("replaced"), 0)) // which keeps the owner
	for _, name := range []string{"d", "d/f", "d/link"} {
		if got := ids(name); got != want {
			t.Errorf("%s belongs to %s, want %s", name, got, want)
		}
	}
}

func (tg Target) testLargeFile(t *testing.T) {
	fsys, content := tg.newFS(t), make([]byte, 4<<20+12345) // two pieces
	if tg.SlowUploads {
		content = content[:1_000_000]
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	must(t, fsys.WriteFile("large", content, 0o644))
	file, err := fsys.Open("large")
	must(t, err)
	defer file.Close()
	if got, err := io.ReadAll(file); err != nil || !bytes.Equal(got, content) {
		t.Errorf("read %d bytes of %d, or the wrong ones: %v", len(got), len(content), err)
	}
	unread, err := fsys.Open("large")
	must(t, err)
	defer unread.Close()
	must(t, fsys.WriteFile("large", []byte("small"), 0o644))
	if _, err := io.ReadAll(unread); !errors.Is(err, transport.ErrFile) {
		t.Errorf("reading on in a file that was replaced: %v", err)
	}
}
