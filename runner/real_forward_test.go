package runner_test

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// serveEcho echoes on each connection of l, and gives the error that ends it.
func serveEcho(l net.Listener) <-chan error {
	ended := make(chan error, 1)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				ended <- err
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return ended
}

func wantEcho(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := io.WriteString(conn, "ping")
	lab.Check(t, err)
	got := make([]byte, 4)
	_, err = io.ReadFull(conn, got)
	lab.Check(t, err)
	wantSame(t, "echo", string(got), "ping")
}

func TestAListenerOnTheHostAndAForwardToIt(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		addresses := map[string]string{"tcp": "127.0.0.1:0", "unix": "/tmp/socket"}
		if s.server != nil && s.server.Kind == lab.Dropbear {
			delete(addresses, "unix")
		}
		for network, address := range addresses {
			onHost, err := runner.Listen(t.Context(), s, s.host, network, address)
			lab.Check(t, err)
			ended, address := serveEcho(onHost), onHost.Addr().String()
			_, err = runner.Listen(t.Context(), s, s.host, network, address)
			wantSame(t, "a second listener is the host's refusal", errors.Is(err, transport.ErrForward), true)
			lab.Check(t, runner.WaitForPort(t.Context(), s, s.host, network, address, patience))

			local, err := net.Listen("tcp", "127.0.0.1:0")
			lab.Check(t, err)
			forwarded := make(chan error, 1)
			go func() { forwarded <- runner.Forward(t.Context(), s, s.host, local, network, address) }()
			conn, err := net.Dial("tcp", local.Addr().String())
			lab.Check(t, err)
			wantEcho(t, conn)
			lab.Check(t, onHost.Close())
			wantSame(t, "Accept after Close", errors.Is(<-ended, net.ErrClosed), true)
			wantEcho(t, conn)
			lab.Check(t, conn.(*net.TCPConn).CloseWrite())
			_, err = conn.Read(make([]byte, 1))
			wantSame(t, "after the end of one half", err, io.EOF)
			lab.Check(t, errors.Join(conn.Close(), local.Close()))
			wantKind(t, <-forwarded, transport.ErrLocal)

			if s.server != nil && s.server.Kind == lab.Dropbear {
				continue // it listens until the connection ends
			}
			eventually(t, "the host refuses", func() bool {
				conn, err := s.Tunnel(t.Context(), s.host, network, address)
				if err == nil {
					conn.Close()
				}
				return errors.Is(err, transport.ErrForward) && errors.Is(err, transport.ErrUnreachable)
			})
		}
		eventually(t, "nothing is counted", func() bool { return s.Stats().Tunnels+s.Stats().Listeners == 0 })
	})
}

func TestForwardsEndWithASilentLink(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{}, runner.WithLostAfter(3*time.Second), runner.WithConnectTimeout(5*time.Second))
	l, err := runner.Listen(t.Context(), s, s.host, "tcp", "127.0.0.1:0")
	lab.Check(t, err)
	defer l.Close()
	ended := serveEcho(l)
	conn, err := s.Tunnel(t.Context(), s.host, "tcp", l.Addr().String())
	lab.Check(t, err)
	defer conn.Close()
	wantEcho(t, conn)

	s.link.Freeze()
	lab.Check(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.Read(make([]byte, 1))
	wantKind(t, err, transport.ErrLost)
	wantKind(t, <-ended, transport.ErrLost)

	lab.Check(t, s.server.Stop())
	_, err = s.Tunnel(t.Context(), s.host, "tcp", "127.0.0.1:9")
	if err == nil || errors.Is(err, transport.ErrForward) {
		t.Errorf("a host that cannot be reached gave %v", err)
	}
}
