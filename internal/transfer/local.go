package transfer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Local returns a Store on this machine's files.
func Local(alive func()) Store { return Direct(localDisk{}, alive) }

type localDisk struct{}

func entryOf(info fs.FileInfo) Entry {
	e := Entry{Exists: true, Name: info.Name(), Mode: info.Mode(), Size: info.Size(), ModTime: info.ModTime()}
	addSystemInfo(&e, info)
	return e
}

func (localDisk) Stat(path string, follow bool) (Entry, error) {
	stat := os.Lstat
	if follow {
		stat = os.Stat
	}
	info, err := stat(path)
	if err != nil {
		return Entry{}, err
	}
	e := entryOf(info)
	if e.isLink() {
		e.Target, err = os.Readlink(path)
	}
	return e, err
}

func (d localDisk) List(dir string) ([]Entry, error) {
	names, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	return statAll(d, dir, names)
}

// statAll describes what a directory holds, but for what has gone meanwhile.
func statAll(d Disk, dir string, names []fs.DirEntry) ([]Entry, error) {
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		e, err := d.Stat(Join(dir, name.Name()), false)
		if IsAbsent(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		e.Name = name.Name()
		entries = append(entries, e)
	}
	return entries, nil
}

func (localDisk) Open(path string, offset int64) (io.ReadCloser, error) {
	return openAt(path, os.O_RDONLY, offset)
}

func (localDisk) Create(path string, offset int64) (io.WriteCloser, error) {
	if offset > 0 {
		return openAt(path, os.O_WRONLY, offset)
	}
	return openAt(path, os.O_WRONLY|os.O_CREATE, 0)
}

func openAt(path string, flag int, offset int64) (*os.File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err == nil && offset > 0 {
		if _, err = f.Seek(offset, io.SeekStart); err != nil {
			_ = f.Close()
		}
	}
	return f, err
}

func (localDisk) Do(c Step) (err error) {
	switch c.Op {
	case Mkdir:
		err = mkdir(c.Path, c.Mode)
	case Symlink:
		err = os.Symlink(c.To, c.Path)
	case Chown:
		err = os.Lchown(c.Path, c.Owner.UID, c.Owner.GID)
	case Chmod:
		err = os.Chmod(c.Path, c.Mode)
	case Chtimes:
		err = os.Chtimes(c.Path, time.Time{}, c.ModTime)
	case Rename:
		err = os.Rename(c.Path, c.To)
	case Remove, RemoveDir:
		err = os.Remove(c.Path)
	case Link:
		err = os.Link(c.To, c.Path)
	case KeepACL:
		err = copyACL(c.To, c.Path)
	case Sync:
		err = syncPath(c.Path)
	}
	if link, ok := errors.AsType[*os.LinkError](err); ok {
		return pathError(link.Op, c.Path, link.Err)
	}
	return err
}

// mkdir makes a directory with mode, whatever the umask, and keeps a setgid bit
// that it inherits.
func mkdir(path string, mode fs.FileMode) error {
	if err := os.Mkdir(path, mode.Perm()); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err != nil || mode == PrivateDir || info.Mode()&modeBits == mode|info.Mode()&fs.ModeSetgid {
		return err
	}
	return os.Chmod(path, mode|info.Mode()&fs.ModeSetgid)
}

// MakeStagingDir uses a name that the next transfer to the same destination knows, so that
// it can clear up after a program that was killed. A lock tells that from one
// that is still at work.
func (localDisk) MakeStagingDir(dir, key string) (string, func(), error) {
	path := Join(dir, tempName(key))
	if unlock, ok := lockDir(path); ok {
		_ = os.RemoveAll(path)
		unlock()
	}
	if mkdir(path, PrivateDir) == nil {
		if unlock, ok := lockDir(path); ok {
			return path, func() { _ = os.RemoveAll(path); unlock() }, nil
		}
		_ = os.Remove(path)
	}
	path = Join(dir, TempName())
	return path, func() { _ = os.RemoveAll(path) }, mkdir(path, PrivateDir)
}

// isVolumeRoot reports whether a directory on this machine has none above it.
func isVolumeRoot(dir string) bool {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	dir, err := filepath.Abs(dir)
	return err == nil && filepath.Dir(dir) == dir
}
