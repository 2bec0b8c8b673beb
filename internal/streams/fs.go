package streams

import (
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/inhaul/inhaul/internal/tasks"
)

// FS guards fsys and the files that it opens.
func (s *Set) FS(fsys fs.FS) fs.FS { return guardedFS{s.newGuard("FS", 0), fsys} }

// guarded calls fn under g. An error from fn, such as a missing file, goes to the
// driver and does not end the call.
func guarded[T any](g *guard, fn func() (T, error)) (T, error) {
	g.lock()
	defer g.unlock()
	var (
		value, zero T
		own         error
	)
	if err := g.use(func() error { value, own = fn(); return nil }); err != nil {
		return zero, err
	}
	return value, own
}

type guardedFS struct {
	guard *guard
	fsys  fs.FS
}

func (g guardedFS) Stat(name string) (fs.FileInfo, error) {
	return guarded(g.guard, func() (fs.FileInfo, error) { return fs.Stat(g.fsys, name) })
}

func (g guardedFS) Lstat(name string) (fs.FileInfo, error) {
	return guarded(g.guard, func() (fs.FileInfo, error) { return fs.Lstat(g.fsys, name) })
}

func (g guardedFS) ReadLink(name string) (string, error) {
	return guarded(g.guard, func() (string, error) { return fs.ReadLink(g.fsys, name) })
}

func (g guardedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return guarded(g.guard, func() ([]fs.DirEntry, error) { return fs.ReadDir(g.fsys, name) })
}

func (g guardedFS) Open(name string) (fs.File, error) {
	f, err := guarded(g.guard, func() (fs.File, error) {
		f, err := g.fsys.Open(name)
		if err == nil && g.guard.open.Err() != nil {
			return nil, errors.Join(ErrCutOff, f.Close())
		}
		return f, err
	})
	if err != nil {
		return nil, err
	}
	file := &guardedFile{guard: g.guard, file: f}
	if s, ok := f.(io.Seeker); ok {
		return guardedSeeker{file, s}, nil
	}
	return file, nil
}

type guardedFile struct {
	guard *guard
	file  fs.File
	buf   []byte
}

func (f *guardedFile) Stat() (fs.FileInfo, error) { return guarded(f.guard, f.file.Stat) }

func (f *guardedFile) Read(p []byte) (int, error) {
	if len(f.buf) < len(p) {
		f.buf = make([]byte, len(p))
	}
	buf := f.buf[:len(p)]
	got, err := guarded(f.guard, func() ([]byte, error) {
		n, err := f.file.Read(buf)
		return buf[:n], err
	})
	return copy(p, got), err
}

// Close closes the file even if the guard has been cut off, which may free a Read.
func (f *guardedFile) Close() error {
	closeOnce := sync.OnceValue(f.file.Close)
	if _, err := guarded(f.guard, func() (error, error) { return closeOnce(), nil }); err != nil {
		s := f.guard.set
		s.Tasks.Cleanup(tasks.Name{Host: s.Name.Host, Op: s.Name.Op + ": close a file of the FS"}, func() { _ = closeOnce() }, nil)
	}
	return nil
}

type guardedSeeker struct {
	*guardedFile
	seeker io.Seeker
}

func (f guardedSeeker) Seek(offset int64, whence int) (int64, error) {
	return guarded(f.guard, func() (int64, error) { return f.seeker.Seek(offset, whence) })
}
