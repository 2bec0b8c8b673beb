package runner_test

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// largeFile is a size that can be resumed.
const largeFile = 9 << 20

// A fileSite is a real host behind a link that can be broken.
type fileSite struct {
	*lab.Server
	link   *lab.Proxy
	client *runner.Client
	host   inventory.Host
}

func startFileSite(t testing.TB, o lab.Options, opts ...runner.Option) *fileSite {
	t.Helper()
	s := lab.Start(t, o)
	link := lab.StartProxy(t, s.Addr())
	opts = append(opts, runner.WithGrace(time.Second))
	return &fileSite{s, link, sshClient(t, s.KnownHosts(t, link.Addr()), opts...), s.HostAt("web1", link.Addr())}
}

// eachFileWay runs f, in parallel, on a host with SFTP and on one without.
func eachFileWay(t *testing.T, o lab.Options, f func(*testing.T, *fileSite)) {
	t.Parallel()
	for name, noSFTP := range map[string]bool{"SFTP": false, "shell": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := o
			o.NoSFTP = noSFTP
			f(t, startFileSite(t, o))
		})
	}
}

func (s *fileSite) upload(t testing.TB, up runner.Upload) runner.TransferResult {
	t.Helper()
	res, err := s.client.Upload(t.Context(), s.host, up)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

func (s *fileSite) download(t testing.TB, down runner.Download) runner.TransferResult {
	t.Helper()
	res, err := s.client.Download(t.Context(), s.host, down)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

// workDir makes the directory ~/d, and returns its path on the host and from here.
func (s *fileSite) workDir(t testing.TB) (there, here string) {
	t.Helper()
	there = "/home/lab/d"
	s.MustRun(t, "install -d -o lab "+there)
	return there, filepath.Join(s.Home(), "d")
}

func randomContent(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return content
}

// uploadOf returns an upload of content from a source that can be resumed.
func uploadOf(content []byte, remote string) runner.Upload {
	source := fstest.MapFS{"file": {Data: content, Mode: 0o644, ModTime: time.Unix(1e9, 0)}}
	return runner.Upload{FS: source, Local: "file", Remote: remote}
}

func seedFile(t testing.TB, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
}

func wantContent(t testing.TB, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes %.20q, %v; want %d bytes %.20q", path, len(got), got, err, len(want), want)
	}
}

// temporaries returns what transfers have left in dir, and fails the test if any of it is not private.
func temporaries(t testing.TB, dir string) (paths []string) {
	t.Helper()
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !strings.Contains(path, ".inhaul-") {
			return nil // it may be going at this moment
		}
		paths = append(paths, path)
		if info, err := d.Info(); err == nil && info.Mode().Perm()&0o077 != 0 && (d.IsDir() || strings.Contains(path, ".part")) {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return nil
	})
	return paths
}

func wantNoTemporaries(t testing.TB, dir string) {
	t.Helper()
	if left := temporaries(t, dir); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

// A hookedFS calls hook with how much has been read from it, before each read.
type hookedFS struct {
	fs.FS
	hook func(read int)
}

func (h hookedFS) Open(name string) (fs.File, error) {
	f, err := h.FS.Open(name)
	return &hookedFile{File: f, hook: h.hook}, err
}

type hookedFile struct {
	fs.File
	hook func(read int)
	read int
}

func (f *hookedFile) Read(p []byte) (int, error) {
	f.hook(f.read)
	n, err := f.File.Read(p)
	f.read += n
	return n, err
}
