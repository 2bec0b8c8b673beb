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
	// maxGreeting is how much is kept of what a server says before its banner.
	maxGreeting = 1024
	// minBacklog tells an upload from keepalives and lease pings, which the
	// kernel of a frozen server acknowledges too.
	minBacklog = 2048
)

// A wire is the byte stream under one SSH connection. It records what x/crypto
// throws away: the text before the banner, the first error, and signs of life.
type wire struct {
	net.Conn

	received atomic.Int64
	sent     atomic.Int64
	sending  atomic.Int64 // the size of the Write in progress
	greeted  atomic.Bool  // the banner has arrived
	scanning atomic.Bool  // kex wants more bytes

	mu       sync.Mutex
	onBanner func()
	greeting greeting
	kex      kexScanner
	err      error
	closed   bool
	closing  sync.Once
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.received.Add(int64(n))
	packets := p[:n]
	if !w.greeted.Load() {
		packets = w.greet(packets)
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
	if err != nil && !w.greeted.Load() {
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

// greet looks for the banner, and returns what follows it in p.
func (w *wire) greet(p []byte) []byte {
	w.mu.Lock()
	rest, banner := w.greeting.scan(p)
	onBanner := w.onBanner
	if banner {
		w.onBanner = nil
	}
	w.mu.Unlock()
	if banner {
		w.greeted.Store(true)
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

// said returns what the server sent other than its banner, before it.
func (w *wire) said() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return string(w.greeting.text) + string(w.greeting.line)
}

// unusable returns why w should take no new work, or nil: a FIN or RST has arrived,
// read yet or not, or the connection to its jump host takes none.
func (w *wire) unusable() error {
	if t, ok := w.Conn.(*tunnel); ok {
		if why := t.conn.refusal(); why != nil {
			return w.linkError(why)
		}
		return nil
	}
	if w.failure() != nil || socketHungUp(w.Conn) {
		return io.EOF
	}
	return nil
}

// A greeting separates a server's banner from the lines before it.
type greeting struct{ text, line []byte }

// scan takes more bytes. If they complete the banner, it returns those after it.
func (g *greeting) scan(p []byte) (rest []byte, complete bool) {
	for i, b := range p {
		if len(g.line) < maxGreeting {
			g.line = append(g.line, b)
		}
		if b != '\n' {
			continue
		}
		if bytes.HasPrefix(g.line, []byte("SSH-")) {
			g.line = nil
			return p[i+1:], true
		}
		g.text = append(g.text, g.line[:min(len(g.line), maxGreeting-len(g.text))]...)
		g.line = g.line[:0]
	}
	return nil, false
}

// A reading is a wire's counters at one moment.
type reading struct{ received, delivered, backlog int64 }

func (w *wire) reading() reading {
	sent, queued := w.sent.Load(), socketBacklog(w.Conn)
	return reading{received: w.received.Load(), delivered: sent - queued, backlog: queued + w.sending.Load()}
}

// aliveSince reports whether the other end has sent anything, or taken more of
// an upload that a keepalive would have to queue behind.
func (r reading) aliveSince(before reading) bool {
	return r.received > before.received || before.backlog >= minBacklog && r.delivered > before.delivered
}
