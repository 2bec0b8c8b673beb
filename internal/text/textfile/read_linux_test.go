package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestReadNeverWaitsOnSpecialFiles(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "sub")
	err := errors.Join(
		os.Mkdir(dir, 0o700),
		syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600),
		os.Symlink("fifo", filepath.Join(dir, "link")),
		os.Symlink("/dev/zero", filepath.Join(dir, "zero")),
		os.Symlink(os.DevNull, filepath.Join(dir, "null")),
	)
	sub, subErr := fs.Sub(os.DirFS(root), "sub")
	if err != nil || subErr != nil {
		t.Fatal(err, subErr)
	}
	for name, want := range map[string]error{"fifo": ErrNotRegular, "link": ErrNotRegular, "zero": ErrNotRegular, "null": nil} {
		if data, err := Read(filepath.Join(dir, name), 100); len(data) > 0 || !errors.Is(err, want) {
			t.Errorf("Read(%s) = %q, %v", name, data, err)
		}
		for _, fsys := range []fs.FS{os.DirFS(dir), sub} {
			if data, err := ReadFS(fsys, name, 100); len(data) > 0 || !errors.Is(err, want) {
				t.Errorf("ReadFS(%T, %s) = %q, %v", fsys, name, data, err)
			}
		}
	}
}

func TestLimitHoldsWhenTheSizeIsWrong(t *testing.T) {
	if _, err := Read("/proc/self/status", 10); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
