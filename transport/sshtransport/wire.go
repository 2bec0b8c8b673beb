package sshtransport

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/inhaul/inhaul/transport"
)

const (
	// maxPreamble is how much is kept of what a server says before its banner.
	maxPreamble = 1024
	// minBacklog tells an upload from keepalives and lease pings, which the
	// kernel of a frozen server acknowledges too.
	minBacklog = 2048
)

// A wire is the byte stream under one SSH connection. It records what x/crypto
// throws away: the text before the banner, the first error, and signs of life.
type wire struct {
	net.Conn

	received  atomic.Int64
	sent      atomic.Int64
	sending   atomic.Int64 // the size of the Write in progress
	hasBanner atomic.Bool  // the banner has arrived
	scanning  atomic.Bool  // kex wants more bytes

	mu       sync.Mutex
	onBanner func()
	banner   bannerScanner
	kex      kexScanner
	err      error
	closed   bool
	closing  sync.Once
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.received.Add(int64(n))
	packets := p[:n]
	if !w.hasBanner.Load() {
		packets = w.scanBanner(packets)
	}
	if w.scanning.Load() {
		w.mu.Lock()
		w.kex.scan(packets)
		w.scanning.Store(!w.kex.done)
		w.mu.Unlock()
	}
	return n, w.record(err)
}

func (w *wire) Write(p []byte) (int, error) {
	w.sending.Store(int64(len(p)))
	n, err := w.Conn.Write(p)
	w.sent.Add(int64(n))
	w.sending.Store(0)
	if err != nil && !w.hasBanner.Load() {
		// A server that has hung up may have said why. The next Read tells.
		return len(p), nil
	}
	return n, w.record(err)
}

func (w *wire) Close() error {
	w.closing.Do(func() {
		w.mu.Lock()
		w.closed = true
		w.mu.Unlock()
		_ = w.Conn.Close()
	})
	return nil
}

// scanBanner looks for the banner, and returns what follows it in p.
func (w *wire) scanBanner(p []byte) []byte {
	w.mu.Lock()
	rest, banner := w.banner.scan(p)
	onBanner := w.onBanner
	if banner {
		w.onBanner = nil
	}
	w.mu.Unlock()
	if banner {
		w.hasBanner.Store(true)
		onBanner()
	}
	return rest
}

// signature returns the server's signature in the first key exchange, if w was scanning.
func (w *wire) signature() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.kex.signature
}

// record keeps the stream's first error, and returns err as x/crypto is to see it.
func (w *wire) record(err error) error {
	if err == nil {
		return nil
	}
	if lost, ok := errors.AsType[*transport.Error](err); ok {
		err = w.linkError(lost)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil && !w.closed {
		w.err = err
	}
	return err
}

// linkError returns only the cause of e, which is about the connection that carries
// w. Its kind and its effect are not those of the calls on w.
func (w *wire) linkError(e *transport.Error) error {
	cause := cmp.Or[error](e.Err, e.Kind)
	if t, ok := w.Conn.(*tunnel); ok {
		return fmt.Errorf("jump host %s: %s", t.conn.host.Name, cause.Error())
	}
	return errors.New(cause.Error())
}

// failure returns the first error that was not caused by Close.
func (w *wire) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// down reports whether the wire has failed or been closed.
func (w *wire) down() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err != nil || w.closed
}

// preamble returns what the server sent before its banner.
func (w *wire) preamble() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return string(w.banner.text) + string(w.banner.line)
}

// unusable returns why w should take no new work, or nil: a FIN or RST has arrived,
// read yet or not, or the connection to its jump host takes none.
func (w *wire) unusable() error {
	if t, ok := w.Conn.(*tunnel); ok {
		if why := t.conn.unavailable(); why != nil {
			return w.linkError(why)
		}
		return nil
	}
	if w.failure() != nil || socketHungUp(w.Conn) {
		return io.EOF
	}
	return nil
}

// A bannerScanner separates a server's banner from the lines before it.
type bannerScanner struct{ text, line []byte }

// scan takes more bytes. If they complete the banner, it returns those after it.
func (g *bannerScanner) scan(p []byte) (rest []byte, complete bool) {
	for i, b := range p {
		if len(g.line) < maxPreamble {
			g.line = append(g.line, b)
		}
		if b != '\n' {
			continue
		}
		if bytes.HasPrefix(g.line, []byte("SSH-")) {
			g.line = nil
			return p[i+1:], true
		}
		g.text = append(g.text, g.line[:min(len(g.line), maxPreamble-len(g.text))]...)
		g.line = g.line[:0]
	}
	return nil, false
}

// counters are a wire's byte counts at one moment.
type counters struct{ received, delivered, backlog int64 }

func (w *wire) counters() counters {
	sent, queued := w.sent.Load(), socketBacklog(w.Conn)
	return counters{received: w.received.Load(), delivered: sent - queued, backlog: queued + w.sending.Load()}
}

// aliveSince reports whether the other end has sent anything, or taken more of
// an upload that a keepalive would have to queue behind.
func (c counters) aliveSince(before counters) bool {
	return c.received > before.received || before.backlog >= minBacklog && c.delivered > before.delivered
}
