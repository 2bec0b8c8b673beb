package runner_test

import (
	"bytes"
	"io/fs"
	"os"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

// overwrite fills a file with a letter, in place.
func overwrite(t *testing.T, path string, letter string, size int) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Error(err)
		return
	}
	defer f.Close()
	if _, err := f.Write(bytes.Repeat([]byte(letter), size)); err != nil {
		t.Error(err)
	}
}

func TestSourceThatChangesMidwayIsNotInstalled(t *testing.T) {
	const size = 24 << 20
	old := []byte("old")
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		there, here := s.workDir(t)
		local := t.TempDir()

		t.Run("upload", func(t *testing.T) {
			seedFile(t, local+"/source", bytes.Repeat([]byte("A"), size))
			seedFile(t, here+"/f", old)
			s.link.After(lab.ToServer, size/4, func() { overwrite(t, local+"/source", "B", size) })
			res, err := s.client.Upload(t.Context(), s.host, runner.Upload{Local: local + "/source", Remote: there + "/f"})
			wantError(t, err, "file/transfer/stopped", local+"/source: it changed while it was read")
			if res.Changed || res.Verified {
				t.Errorf("got %+v", res)
			}
			wantContent(t, here+"/f", old)
			wantNoTemporaries(t, here)
		})

		t.Run("upload from an FS whose times show nothing", func(t *testing.T) {
			content := bytes.Repeat([]byte("A"), 2<<20)
			change := sync.OnceFunc(func() { copy(content, bytes.Repeat([]byte("B"), len(content))) })
			source := hookedFS{fstest.MapFS{"f": {Data: content}}, func(read int) {
				if read > len(content)/2 {
					change()
				}
			}}
			_, err := s.client.Upload(t.Context(), s.host, runner.Upload{FS: source, Local: "f", Remote: there + "/f"})
			wantError(t, err, "file/transfer/stopped", "it changed while it was read")
			wantContent(t, here+"/f", old)
		})

		t.Run("upload of a file that a longer one replaces", func(t *testing.T) {
			seedFile(t, local+"/short", []byte("short"))
			seedFile(t, local+"/long", []byte("much longer"))
			source := swappingFS{os.DirFS(local).(fs.StatFS), func() { _ = os.Rename(local+"/long", local+"/short") }}
			_, err := s.client.Upload(t.Context(), s.host, runner.Upload{FS: source, Local: "short", Remote: there + "/f"})
			wantError(t, err, "file/transfer/stopped", "it changed while it was read")
			wantContent(t, here+"/f", old)
		})

		// The first piece of 16 MiB has been verified when the file changes, and the third not yet read.
		t.Run("download", func(t *testing.T) {
			const size = 56 << 20
			seedFile(t, here+"/source", bytes.Repeat([]byte("A"), size))
			var received int
			change := sync.OnceFunc(func() {
				eventually(t, "the first piece is summed", func() bool { return len(s.Find(t, "openssl")) == 0 })
				f, err := os.OpenFile(here+"/source", os.O_WRONLY, 0)
				if err != nil {
					t.Error(err)
					return
				}
				defer f.Close()
				_, _ = f.WriteAt([]byte("B"), 0)
				_, _ = f.WriteAt([]byte("B"), size-1)
			})
			res, err := s.client.Download(t.Context(), s.host, runner.Download{Remote: there + "/source", Writer: fileSink(func(p []byte) {
				if received += len(p); received > 40<<20 {
					change()
				}
			})})
			wantError(t, err, "file/transfer/stopped", there+"/source: ", "changed")
			if res.Verified {
				t.Errorf("got %+v", res)
			}
		})
	})
}

// A swappingFS calls swap between a file's Stat and its Open.
type swappingFS struct {
	fs.StatFS
	swap func()
}

func (s swappingFS) Open(name string) (fs.File, error) {
	s.swap()
	return s.StatFS.Open(name)
}
