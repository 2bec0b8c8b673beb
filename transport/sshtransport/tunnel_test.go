package sshtransport

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

func wantTimeout(t *testing.T, err error) {
	t.Helper()
	if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestTunnel(t *testing.T) {
	s := lab.Start(t, lab.Options{})
	link := lab.StartProxy(t, s.Addr())
	var c transport.Tunneler = connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
	// pair returns the two ends of a tunnel.
	pair := func(t *testing.T, network, address string, inside func(string) string) (near, far net.Conn) {
		l := must(net.Listen(network, address))
		defer l.Close()
		near, err := c.Tunnel(within(t, patience), network, inside(l.Addr().String()))
		check(t, err)
		far = must(l.Accept())
		t.Cleanup(func() { near.Close(); far.Close() })
		return near, far
	}
	tcp := func(t *testing.T) (near, far net.Conn) {
		return pair(t, "tcp", "127.0.0.1:0", func(address string) string { return address })
	}
	one := make([]byte, 1)

	t.Run("unix, half closed", func(t *testing.T) {
		near, far := pair(t, "unix", filepath.Join(s.Home(), "db"), func(path string) string {
			check(t, os.Chmod(path, 0o777))
			return "/home/lab/db"
		})
		must(io.WriteString(near, "ping"))
		check(t, near.(interface{ CloseWrite() error }).CloseWrite())
		must(io.Copy(far, far))
		far.Close()
		if got := string(must(io.ReadAll(near))); got != "ping" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("deadlines past, future, moved and lifted", func(t *testing.T) {
		near, far := tcp(t)
		check(t, near.SetDeadline(time.Unix(1, 0)))
		n, err := near.Write(one)
		if wantTimeout(t, err); n != 0 {
			t.Errorf("wrote %d", n)
		}
		_, err = near.Read(one)
		wantTimeout(t, err)

		check(t, near.SetDeadline(time.Now().Add(20*time.Millisecond)))
		_, err = near.Read(one)
		wantTimeout(t, err)

		check(t, near.SetDeadline(time.Now().Add(time.Hour)))
		time.AfterFunc(20*time.Millisecond, func() { _ = near.SetReadDeadline(time.Now()) })
		_, err = near.Read(one)
		wantTimeout(t, err)

		check(t, near.SetDeadline(time.Time{}))
		must(io.WriteString(far, "x"))
		if must(near.Read(one)); one[0] != 'x' {
			t.Errorf("got %q", one)
		}
	})
	t.Run("timeouts lose and repeat nothing", func(t *testing.T) {
		near, far := tcp(t)
		sent := make([]byte, 32<<20)
		rand.Read(sent)
		var ends sync.WaitGroup
		stalled := make(chan struct{})
		ends.Go(func() { <-stalled; _, _ = io.Copy(far, far) })
		ends.Go(func() {
			stall := sync.OnceFunc(func() { close(stalled) })
			defer stall()
			for rest := sent; len(rest) > 0; {
				_ = near.SetWriteDeadline(time.Now().Add(time.Millisecond))
				n, err := near.Write(rest)
				if rest = rest[n:]; err != nil {
					wantTimeout(t, err)
					stall()
				}
			}
		})
		var got bytes.Buffer
		for got.Len() < len(sent) {
			check(t, near.SetReadDeadline(time.Now().Add(time.Millisecond)))
			if _, err := io.CopyN(&got, near, int64(len(sent)-got.Len())); err != nil && !os.IsTimeout(err) {
				t.Fatal(err)
			}
		}
		near.Close()
		if ends.Wait(); !bytes.Equal(got.Bytes(), sent) {
			t.Error("the echo differs")
		}
	})
	t.Run("Close frees concurrent calls", func(t *testing.T) {
		near, _ := tcp(t)
		var calls sync.WaitGroup
		for range 4 {
			for _, call := range []func([]byte) (int, error){near.Read, near.Write} {
				calls.Go(func() {
					_ = near.SetDeadline(time.Now().Add(time.Hour))
					if _, err := call(make([]byte, 32<<20)); !errors.Is(err, net.ErrClosed) {
						t.Errorf("got %v", err)
					}
				})
			}
		}
		time.AfterFunc(50*time.Millisecond, func() { near.Close() })
		calls.Wait()
	})
	t.Run("bad addresses", func(t *testing.T) {
		for _, tt := range [][4]string{
			{"udp", "db:53", "config//not-started", "udp"},
			{"tcp", "db", "config//not-started", "missing port"},
			{"tcp", "db:65536", "config//not-started", "65536"},
			{"unix", "/home/lab/absent", "unreachable/dial/not-started", "/home/lab/absent"},
		} {
			_, err := c.Tunnel(within(t, patience), tt[0], tt[1])
			wantError(t, err, tt[2], tt[3])
		}
	})
	t.Run("a cut link is not the end of the stream", func(t *testing.T) {
		near, _ := tcp(t)
		link.Cut()
		if _, err := near.Read(one); !errors.Is(err, transport.ErrLost) {
			t.Errorf("got %v", err)
		}
	})
}
