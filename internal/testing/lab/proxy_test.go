package lab_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// A rig is a proxy in front of a listener, so that a test holds both ends.
type rig struct {
	*lab.Proxy
	t      *testing.T
	target *net.TCPListener
}

func newRig(t *testing.T) rig {
	target, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { target.Close() })
	return rig{lab.StartProxy(t, target.Addr().String()), t, target}
}

func (r rig) own(conn net.Conn, err error) *net.TCPConn {
	r.t.Helper()
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn.(*net.TCPConn)
}

func (r rig) dial() *net.TCPConn   { return r.own(net.Dial("tcp", r.Addr())) }
func (r rig) accept() *net.TCPConn { return r.own(r.target.Accept()) }

// connect returns the ends of a connection that has carried a byte.
func (r rig) connect() (client, server *net.TCPConn) {
	client, server = r.dial(), r.accept()
	send(r.t, client, "!")
	expect(r.t, server, "!")
	return client, server
}

func send(t testing.TB, w io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(w, text)
	must(t, err)
}

func expect(t testing.TB, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r, got)
	must(t, err)
	equal(t, "received", string(got), want)
}

func expectError(t testing.TB, conn net.Conn, want error) {
	t.Helper()
	if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
		t.Errorf("Read = %d, %v; want %v", n, err, want)
	}
}

func expectSilence(t testing.TB, conn net.Conn) {
	t.Helper()
	must(t, conn.SetDeadline(time.Now().Add(moment)))
	expectError(t, conn, os.ErrDeadlineExceeded)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
}

// pour writes data and then closes that direction.
func pour(conn *net.TCPConn, data []byte) {
	_, _ = conn.Write(data) // The reader checks what arrived.
	_ = conn.CloseWrite()
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestFreezeHoldsBytesAndCloses(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.Freeze()
	send(t, client, "held")
	client.Close()
	expectSilence(t, server)
	r.connect()
	r.Thaw()
	expect(t, server, "held")
	expectError(t, server, io.EOF)
	server.Close()
	lab.Eventually(t, "the counts settle", func() bool {
		return r.Stats() == lab.ProxyStats{Total: 2, Open: 1, Peak: 2, ToServer: 6}
	})
}

func TestFreezeAllHoldsNewConnections(t *testing.T) {
	r := newRig(t)
	r.FreezeAll()
	client := r.dial()
	send(t, client, "early")
	must(t, r.target.SetDeadline(time.Now().Add(moment)))
	if _, err := r.target.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("Accept: %v, want a timeout", err)
	}
	must(t, r.target.SetDeadline(time.Time{}))
	r.Thaw()
	expect(t, r.accept(), "early")
}

func TestFrozenLinkPushesBack(t *testing.T) {
	r := newRig(t)
	client, _ := r.connect()
	r.Freeze()
	must(t, client.SetDeadline(time.Now().Add(3*moment)))
	if n, err := client.Write(make([]byte, 64<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("Write = %d, %v; want a timeout", n, err)
	}
}

func TestCuts(t *testing.T) {
	reset := syscall.ECONNRESET
	if runtime.GOOS == "windows" {
		reset = 10054 // WSAECONNRESET
	}
	r := newRig(t)
	client, server := r.connect()
	r.Cut()
	expectError(t, client, io.EOF)
	expectError(t, server, io.EOF)

	client, server = r.connect()
	r.Reset()
	expectError(t, client, reset)
	expectError(t, server, reset)

	client, server = r.connect()
	r.CutClient()
	expectError(t, client, io.EOF)
	send(t, server, "anyone?")
	expectSilence(t, server)
	equal(t, "open", r.Stats().Open, 0)
}

func TestFaultAfterExactlyNBytes(t *testing.T) {
	data := noise(300_000)
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t)
		defer r.Close()
		dir := rapid.SampledFrom([]lab.Direction{lab.ToServer, lab.ToClient}).Draw(rt, "direction")
		n := rapid.IntRange(0, len(data)).Draw(rt, "n")
		cut := rapid.Bool().Draw(rt, "cut")
		from, to := r.connect()
		defer from.Close()
		defer to.Close()
		if dir == lab.ToClient {
			from, to = to, from
		}
		fault, want := r.Freeze, data
		if cut {
			fault, want = r.Cut, data[:n]
		}
		fired := r.After(dir, int64(n), fault)
		go pour(from, data)
		head := make([]byte, n)
		_, headErr := io.ReadFull(to, head)
		<-fired
		if stats := r.Stats(); stats.ToServer+stats.ToClient != int64(n)+1 {
			rt.Fatalf("at the fault: %+v", stats)
		}
		r.Thaw()
		tail, err := io.ReadAll(to)
		if err := errors.Join(headErr, err); err != nil || !bytes.Equal(append(head, tail...), want) {
			rt.Fatalf("got %d bytes and %v, want the first %d", n+len(tail), err, len(want))
		}
	})
}

func TestRoundTripDelaysWithoutThrottling(t *testing.T) {
	const rtt = 400 * time.Millisecond
	r := newRig(t)
	client, server := r.connect()
	r.SetRoundTrip(rtt)
	// One chunk at a time, this would outlast the connection's deadline.
	data, start := noise(16<<20), time.Now()
	go pour(client, data)
	got, err := io.ReadAll(server)
	must(t, err)
	equal(t, "intact", bytes.Equal(got, data), true)
	send(t, server, "thanks")
	expect(t, client, "thanks")
	if took := time.Since(start); took < rtt {
		t.Errorf("a round trip took %v", took)
	}
}

func TestBandwidth(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.SetBandwidth(1_000_000)
	data, start := noise(300_000), time.Now()
	go pour(server, data)
	got, err := io.ReadAll(client)
	must(t, err)
	if took := time.Since(start); took < 280*time.Millisecond || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes in %v", len(got), took)
	}
}

func TestDropQuiet(t *testing.T) {
	r := newRig(t)
	quiet, quietServer := r.connect()
	busy, busyServer := r.connect()
	r.DropQuiet(time.Second)
	for range 24 {
		time.Sleep(50 * time.Millisecond)
		send(t, busy, ".")
		expect(t, busyServer, ".")
	}
	send(t, quiet, "too late")
	expectSilence(t, quietServer)
	quietServer.Close()
	expectSilence(t, quiet)
}

func TestRetarget(t *testing.T) {
	r, other := newRig(t), newRig(t)
	client, server := r.connect()
	r.Retarget(other.target.Addr().String())
	send(t, r.dial(), "new")
	expect(t, other.accept(), "new")
	send(t, client, "old")
	expect(t, server, "old")
}

func BenchmarkProxy(b *testing.B) {
	for _, rtt := range []time.Duration{0, 40 * time.Millisecond} {
		b.Run(rtt.String(), func(b *testing.B) {
			target, err := net.Listen("tcp", "127.0.0.1:0")
			must(b, err)
			defer target.Close()
			proxy := lab.StartProxy(b, target.Addr().String())
			proxy.SetRoundTrip(rtt)
			data := make([]byte, 256<<20)
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				client, err := net.Dial("tcp", proxy.Addr())
				must(b, err)
				go pour(client.(*net.TCPConn), data)
				server, err := target.Accept()
				must(b, err)
				_, err = io.Copy(io.Discard, server)
				must(b, errors.Join(err, client.Close(), server.Close()))
			}
		})
	}
}
