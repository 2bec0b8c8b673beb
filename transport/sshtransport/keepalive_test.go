package sshtransport

import (
	"bytes"
	"context"
	"io"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A fakeLink joins a client to a server in memory, for tests in fake time. The
// server's commands never end.
type fakeLink struct {
	mu         sync.Mutex
	thawed     chan struct{} // nil unless frozen
	keepalives int
}

func (l *fakeLink) freeze() (thaw func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	thawed := make(chan struct{})
	l.thawed = thawed
	return sync.OnceFunc(func() { close(thawed) })
}

// carry copies through a queue: with net.Pipe alone, both ends would wait to write.
func (l *fakeLink) carry(to, from net.Conn) {
	queue := make(chan []byte, 1000)
	go func() {
		defer to.Close()
		for data := range queue {
			l.mu.Lock()
			thawed := l.thawed
			l.mu.Unlock()
			if thawed != nil {
				<-thawed
			}
			_, _ = to.Write(data)
		}
	}()
	defer close(queue)
	_, _ = io.Copy(writerFunc(func(p []byte) (int, error) { queue <- bytes.Clone(p); return len(p), nil }), from)
}

func (l *fakeLink) serve(c net.Conn) {
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(newKey())
	_, channels, requests, err := ssh.NewServerConn(c, config)
	if err != nil {
		return
	}
	go func() {
		for req := range requests {
			l.mu.Lock()
			l.keepalives++
			l.mu.Unlock()
			_ = req.Reply(false, nil)
		}
	}()
	for offer := range channels {
		if _, requests, err := offer.Accept(); err == nil {
			go func() {
				for req := range requests {
					_ = req.Reply(true, nil)
				}
			}()
		}
	}
}

func (l *fakeLink) probesIn(d time.Duration) int {
	time.Sleep(d)
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.keepalives
	l.keepalives = 0
	return n
}

func (l *fakeLink) transport(t *testing.T) *Transport {
	return newTransport(t, WithInsecureIgnoreHostKeys(), WithDialer(func(context.Context, string, string) (net.Conn, error) {
		client, near := net.Pipe()
		far, server := net.Pipe()
		go l.carry(near, far)
		go l.carry(far, near)
		go l.serve(server)
		return client, nil
	}))
}

func connectFake(t *testing.T, sshArgs string) (*conn, *fakeLink) {
	l := new(fakeLink)
	return connect(t, l.transport(t), inventory.Host{Name: "web", SSHArgs: sshArgs}), l
}

func lostAfter(line string, limit time.Duration) transport.Command {
	return transport.Command{Shell: line, Raw: true, Limits: transport.Limits{LostAfter: limit}}
}

func TestEachCommandIsLostAtItsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, link := connectFake(t, "")
		strict, usual := start(t.Context(), t, c, lostAfter("a", 8*time.Second)), start(t.Context(), t, c, rawCommand("b"))
		never := start(t.Context(), t, c, lostAfter("c", watchdog.Never))
		if n := link.probesIn(time.Minute); n != 30 {
			t.Errorf("%d keepalives in a minute", n)
		}
		defer link.freeze()()
		firstUnanswered := time.Now().Add(2 * time.Second)
		for _, tt := range []struct {
			done  <-chan outcome
			limit time.Duration
		}{{strict, 8 * time.Second}, {usual, 3 * time.Minute}} {
			e := wantError(t, (<-tt.done).err, "lost/command/unknown", "link silent for "+tt.limit.String())
			if took := time.Since(firstUnanswered); took != tt.limit || e.Limit != tt.limit || c.Err() == nil {
				t.Errorf("lost after %v with limit %v, want %v; the connection has %v", took, e.Limit, tt.limit, c.Err())
			}
		}
		if time.Sleep(time.Hour); len(never) > 0 {
			t.Errorf("no limit gave %v", <-never)
		}
	})
}

func TestAnyShorterPauseIsSurvived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, link := connectFake(t, "")
		done := start(t.Context(), t, c, lostAfter("a", time.Minute))
		for offset := time.Duration(0); offset < 30*time.Second; offset += 700 * time.Millisecond {
			time.Sleep(offset)
			synctest.Wait()
			thaw := link.freeze()
			time.Sleep(time.Minute - time.Millisecond)
			thaw()
			synctest.Wait()
		}
		if len(done) > 0 || c.Err() != nil {
			t.Errorf("gave up: %v", c.Err())
		}
	})
}

func TestAnIdleConnectionIsWatched(t *testing.T) {
	for args, want := range map[string]int{"": 4, "-o ServerAliveInterval=5": 12, "-o ServerAliveInterval=600": 4} {
		synctest.Test(t, func(t *testing.T) {
			c, link := connectFake(t, args)
			if n := link.probesIn(time.Minute); n != want || c.Err() != nil {
				t.Errorf("%q: %d keepalives, want %d; error %v", args, n, want, c.Err())
			}
			thaw := link.freeze()
			time.Sleep(maxInterval + idleLostAfter + time.Millisecond)
			wantError(t, c.Err(), "lost/session/not-started", "link silent")
			if thaw(); link.probesIn(0) != 1 {
				t.Error("more than one keepalive was outstanding")
			}
		})
	}
}

func TestATunnelOnASilentLinkIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, link := connectFake(t, "")
		tunnel := must(c.Tunnel(t.Context(), "tcp", "db:5432"))
		defer link.freeze()()
		_, err := tunnel.Read(make([]byte, 1))
		wantError(t, err, "lost//unknown", "link silent for 3m0s")
	})
}

func TestKeepalivesOnEachServer(t *testing.T) {
	t.Parallel()
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		t.Parallel()
		link := lab.StartProxy(t, s.Addr())
		c := connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
		link.DropQuiet(2 * time.Second)
		_, err := c.Run(within(t, patience), lostAfter("sleep 3", 2*time.Second))
		check(t, err)

		cmd := lostAfter("sleep 100", 2*time.Second)
		cmd.Raw = false
		done := start(t.Context(), t, c, cmd)
		s.WaitProcess(t, "sleep 100")
		link.Freeze()
		wantError(t, (<-done).err, "lost/command/unknown", "link silent for 2s")
	})
}

func TestASlowUploadIsNotSilence(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	// Unlike a lab.Proxy, and like a slow wire, this acknowledges little more than it has carried.
	slow := serve(t, "tcp", func(client net.Conn) {
		_ = client.(*net.TCPConn).SetReadBuffer(64 << 10)
		server := must(net.Dial("tcp", s.Addr()))
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			time.Sleep(time.Duration(len(p)) * time.Second / (200 << 10))
			return server.Write(p)
		}), client)
	})
	c := connect(t, trusting(t, &s.Endpoint, slow), s.HostAt("web", slow))
	// With nothing reading, the server widens no window, and so says nothing.
	cmd := lostAfter("sleep 7; cat >/dev/null", 3*time.Second)
	cmd.Stdin = bytes.NewReader(make([]byte, 1400<<10))
	_, err := c.Run(within(t, patience), cmd)
	check(t, err)
}

func TestAnUnreadEndIsNoticed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there it is noticed when read")
	}
	hangUp := make(chan struct{})
	w := &wire{Conn: must(net.Dial("tcp", serve(t, "tcp", func(net.Conn) { <-hangUp })))}
	defer w.Close()
	if w.unusable() != nil {
		t.Error("hung up too soon")
	}
	close(hangUp)
	lab.Eventually(t, "the FIN is seen", func() bool { return w.unusable() != nil })
}
