//go:build unix

package transfer

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func ownerOf(info fs.FileInfo) Owner {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return Owner{int(st.Uid), int(st.Gid)}
	}
	return Owner{}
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
		if named, gone := os.Lstat(path); err == nil && gone == nil && os.SameFile(held, named) && ownerOf(held).UID == os.Geteuid() {
			return func() { _ = f.Close() }, true
		}
	}
	_ = f.Close()
	return nil, false
}
