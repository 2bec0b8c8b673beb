package transfer

import (
	"errors"
	"io"
	"io/fs"
)

// An fsDisk is an [fs.FS], which can only be read.
type fsDisk struct{ fsys fs.FS }

func (d fsDisk) Stat(path string, follow bool) (Entry, error) {
	stat := fs.Lstat
	if follow {
		stat = fs.Stat
	}
	info, err := stat(d.fsys, path)
	if err != nil {
		return Entry{}, named("stat", path, err)
	}
	e := entryOf(info)
	// An embed.FS, for one, keeps no times and makes its modes up.
	if perm := e.Mode.Perm(); e.ModTime.IsZero() && (perm == 0o444 || perm == 0o555 && e.isDir()) {
		e.Mode &^= fs.ModePerm
	}
	if e.isLink() {
		e.Target, err = fs.ReadLink(d.fsys, path)
	}
	return e, named("readlink", path, err)
}

func (d fsDisk) List(dir string) ([]Entry, error) {
	names, err := fs.ReadDir(d.fsys, dir)
	if err != nil {
		return nil, named("list", dir, err)
	}
	return statAll(d, dir, names)
}

func (d fsDisk) Open(path string, offset int64) (io.ReadCloser, error) {
	f, err := d.fsys.Open(path)
	if err != nil || offset == 0 {
		return f, named("open", path, err)
	}
	if s, ok := f.(io.Seeker); ok {
		_, err = s.Seek(offset, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, f, offset)
	}
	if err != nil {
		_ = f.Close()
	}
	return f, named("read", path, err)
}

func (fsDisk) Create(string, int64) (io.WriteCloser, error) { return nil, errors.ErrUnsupported }
func (fsDisk) Do(Step) error                                { return errors.ErrUnsupported }
func (fsDisk) MakeStagingDir(string, string) (string, func(), error) {
	return "", nil, errors.ErrUnsupported
}

// named makes sure that an error, if there is one, names its path.
func named(op, path string, err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok || err == nil {
		return err
	}
	return pathError(op, path, err)
}
