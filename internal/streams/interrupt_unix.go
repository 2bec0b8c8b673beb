//go:build unix

package streams

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// recheckEvery is how often awaitInput looks at its context.
	recheckEvery = 20 * time.Millisecond
	// selectLimit is the first descriptor that select cannot take.
	selectLimit = 1024
)

// awaitInput waits until f has input or ctx ends, if f is in blocking mode, where
// deadlines do not work. os.Stdin usually is, and its mode is shared with other
// processes, so it cannot be changed. This uses select, as macOS cannot poll a terminal.
func awaitInput(ctx context.Context, f *os.File) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return nil // Read reports it
	}
	for ready := false; !ready && ctx.Err() == nil; {
		ready = true // also if f is closed
		_ = raw.Control(func(fd uintptr) { ready = readyToRead(fd) })
	}
	return ctx.Err()
}

// readyToRead reports false if a read of fd would still block in the kernel after recheckEvery.
func readyToRead(fd uintptr) bool {
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	if err != nil || flags&unix.O_NONBLOCK != 0 || fd >= selectLimit {
		return true
	}
	var readable unix.FdSet
	readable.Set(int(fd))
	timeout := unix.NsecToTimeval(int64(recheckEvery))
	n, err := unix.Select(int(fd)+1, &readable, nil, nil, &timeout)
	return n != 0 && !errors.Is(err, unix.EINTR)
}
