package lab

import (
	"errors"
	"net"
	"sync"
	"time"
)

func listenLoopback() (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
}

// acceptAll calls accepted for each connection, until the listener is closed.
func acceptAll(wg *sync.WaitGroup, l *net.TCPListener, accepted func(*net.TCPConn)) {
	wg.Go(func() {
		for {
			conn, err := l.AcceptTCP()
			switch {
			case err == nil:
				accepted(conn)
			case errors.Is(err, net.ErrClosed):
				return
			default: // The test may have used up the descriptors for a while.
				time.Sleep(5 * time.Millisecond)
			}
		}
	})
}
