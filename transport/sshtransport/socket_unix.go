//go:build linux || darwin

package sshtransport

import (
	"net"
	"syscall"
)

// socketHungUp reports whether the kernel has seen the end of c.
func socketHungUp(c net.Conn) (gone bool) {
	withSocket(c, func(fd int) { gone = peerClosed(fd) })
	return gone
}

// socketBacklog returns how many bytes written to c are not yet acknowledged,
// or zero if that cannot be known.
func socketBacklog(c net.Conn) (n int64) {
	withSocket(c, func(fd int) {
		if queued, err := unacknowledged(fd); err == nil {
			n = int64(queued)
		}
	})
	return n
}

func withSocket(c net.Conn, f func(fd int)) {
	if sc, ok := c.(syscall.Conn); ok {
		if raw, err := sc.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { f(int(fd)) })
		}
	}
}
