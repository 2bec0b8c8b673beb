//go:build unix

package transfer

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// addSystemInfo adds to e what only a Unix system knows of a file.
func addSystemInfo(e *Entry, info fs.FileInfo) {
	st, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return
	}
	e.Owner = Owner{int(st.Uid), int(st.Gid)}
	e.Device, e.Inode = uint64(st.Dev), uint64(st.Ino) //nolint:unconvert // their types differ between systems
	if t := changeTime(st); t.Nanosecond() != 0 {
		e.ChangeTime = strconv.FormatInt(t.UnixNano(), 10)
	}
}

// lockDir locks a directory of this user's, if nobody has it locked.
func lockDir(path string) (unlock func(), ok bool) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, false
	}
	if unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		// Whoever had the lock before may have removed it.
		held, err := f.Stat()
		if named, gone := os.Lstat(path); err == nil && gone == nil && os.SameFile(held, named) && entryOf(held).Owner.UID == os.Geteuid() {
			return func() { _ = f.Close() }, true
		}
	}
	_ = f.Close()
	return nil, false
}

// syncPath flushes a file or a directory to disk.
func syncPath(path string) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		unix.Sync()
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
