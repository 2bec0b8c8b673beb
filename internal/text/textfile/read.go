package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// The reasons to refuse a file. Each comes wrapped in an [fs.PathError].
var (
	ErrTooLarge   = errors.New("file is too large")
	ErrNotRegular = errors.New("not a regular file")
)

const maxLinks = 40

// Read returns the bytes of the regular file name, which may be at most limit
// bytes long. The null device reads as empty.
func Read(name string, limit int64) ([]byte, error) {
	// Look before opening, since opening a device can have effects.
	if info, err := os.Stat(name); err == nil {
		if err := check(name, info, limit); err != nil {
			return nil, err
		}
	}
	// O_NONBLOCK covers a FIFO that has taken the file's place since.
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return readAndClose(f, name, limit)
}

// ReadFS is [Read] for a file in fsys.
func ReadFS(fsys fs.FS, name string, limit int64) ([]byte, error) {
	if info, err := statUnopened(fsys, name); err == nil {
		if err := check(name, info, limit); err != nil {
			return nil, err
		}
	}
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	return readAndClose(f, name, limit)
}

// statUnopened avoids the fallback of fs.Stat, which opens the file and so
// waits on a FIFO. The result of fs.Sub, for one, has Lstat but no Stat.
func statUnopened(fsys fs.FS, name string) (fs.FileInfo, error) {
	if _, ok := fsys.(fs.StatFS); ok {
		return fs.Stat(fsys, name)
	}
	for range maxLinks {
		info, err := fs.Lstat(fsys, name)
		if err != nil || info.Mode().Type() != fs.ModeSymlink {
			return info, err
		}
		target, err := fs.ReadLink(fsys, name)
		if err != nil {
			return nil, err
		}
		if path.IsAbs(target) {
			return os.Stat(target)
		}
		name = path.Join(path.Dir(name), target)
	}
	return nil, fs.ErrInvalid
}

func readAndClose(f fs.File, name string, limit int64) ([]byte, error) {
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if err := check(name, info, limit); err != nil {
		return nil, err
	}
	// The size is only a hint: the file may be growing, or live in /proc.
	return readAll(f, name, max(info.Size(), 0), limit)
}

// ReadAll is [Read] for a stream, which it waits on.
func ReadAll(r io.Reader, limit int64) ([]byte, error) { return readAll(r, "input", 0, limit) }

func readAll(r io.Reader, name string, sizeHint, limit int64) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, sizeHint+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(r, max(limit, limit+1))); err != nil {
		return nil, err
	}
	if int64(buf.Len()) > limit {
		return nil, tooLarge(name, limit)
	}
	return buf.Bytes(), nil
}

func check(name string, info fs.FileInfo, limit int64) error {
	kind := "a device or socket"
	switch mode := info.Mode(); {
	case mode.IsRegular() && info.Size() > limit:
		return tooLarge(name, limit)
	case mode.IsRegular(), isNullDevice(info):
		return nil
	case mode.IsDir():
		kind = "a directory"
	case mode&fs.ModeNamedPipe != 0:
		kind = "a pipe"
	}
	return &fs.PathError{Op: "read", Path: name, Err: fmt.Errorf("%w: it is %s", ErrNotRegular, kind)}
}

func isNullDevice(info fs.FileInfo) bool {
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}

func tooLarge(name string, limit int64) error {
	return &fs.PathError{Op: "read", Path: name, Err: fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)}
}
