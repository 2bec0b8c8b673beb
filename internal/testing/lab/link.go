package lab

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	chunkSize   = 64 << 10
	maxInFlight = 32 << 20 // each way, on a link with a delay
)

// A link is one connection through a proxy, whose lock guards it.
type link struct {
	proxy   *Proxy
	ctx     context.Context // done when the link has ended
	cancel  context.CancelFunc
	changed *sync.Cond

	client, server *net.TCPConn // server is nil until it is dialed
	frozen         bool
	silenced       bool // frozen for good
	uncounted      bool // no longer in ProxyStats.Open
	lastActive     time.Time
}

// A stream is one direction of a link.
type stream struct {
	dir      Direction
	from, to *net.TCPConn
	queue    []chunk
	queued   int // bytes read and not yet written
	broken   bool
}

// A chunk is the result of one read, on its way.
type chunk struct {
	data []byte
	err  error
	due  time.Time
}

func newLink(p *Proxy, client *net.TCPConn) *link {
	l := &link{proxy: p, changed: sync.NewCond(&p.mu), client: client, frozen: p.freezeNew, lastActive: time.Now()}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func (l *link) conns() []*net.TCPConn {
	if l.server == nil {
		return []*net.TCPConn{l.client}
	}
	return []*net.TCPConn{l.client, l.server}
}

func (l *link) uncount() {
	if !l.uncounted {
		l.uncounted = true
		l.proxy.stats.Open--
	}
}

func (l *link) end() {
	l.uncount()
	l.cancel()
	l.changed.Broadcast()
}

// The three faults ignore errors, because either peer may be gone already.

func (l *link) cut() {
	l.end()
	for _, conn := range l.conns() {
		_ = conn.CloseWrite()
		_ = conn.SetDeadline(time.Now())
	}
}

func (l *link) reset() {
	l.end()
	for _, conn := range l.conns() {
		_ = conn.SetLinger(0)
		conn.Close()
	}
}

func (l *link) cutClient() {
	l.silenced = true
	l.uncount()
	_ = l.client.CloseWrite()
	l.client.Close()
}

// await waits, with the lock held, until the link flows and ready returns
// true. It returns false if the link has ended.
func (l *link) await(ready func() bool) bool {
	for l.ctx.Err() == nil && (l.frozen || l.silenced || !ready()) {
		l.changed.Wait()
	}
	return l.ctx.Err() == nil
}

// unlocked runs f without the lock, which the caller holds.
func (l *link) unlocked(f func()) {
	l.proxy.mu.Unlock()
	defer l.proxy.mu.Lock()
	f()
}

func (l *link) sleepUntil(t time.Time) {
	if d := time.Until(t); d > 0 {
		l.unlocked(func() {
			select {
			case <-time.After(d):
			case <-l.ctx.Done():
			}
		})
	}
}

func (l *link) serve() {
	p := l.proxy
	var wg sync.WaitGroup
	if l.dial() {
		for _, s := range []*stream{{dir: ToServer, from: l.client, to: l.server}, {dir: ToClient, from: l.server, to: l.client}} {
			wg.Go(func() { l.receive(s) })
			wg.Go(func() { l.deliver(s) })
		}
		wg.Wait()
	}
	p.mu.Lock()
	l.end()
	p.mu.Unlock()

	// Closing with unread input would turn a FIN into an RST.
	for _, conn := range l.conns() {
		wg.Go(func() {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(time.Second))
			_, _ = io.Copy(io.Discard, conn)
		})
	}
	wg.Wait()
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (l *link) dial() bool {
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	if !l.await(func() bool { return true }) {
		return false
	}
	target := l.proxy.target
	var conn net.Conn
	var err error
	l.unlocked(func() { conn, err = new(net.Dialer).DialContext(l.ctx, "tcp", target) })
	if err != nil {
		l.reset()
		return false
	}
	l.server = conn.(*net.TCPConn)
	return l.ctx.Err() == nil
}

// receive queues what arrives. It reads little ahead of delivery, so that a
// frozen or slow link pushes back on the sender.
func (l *link) receive(s *stream) {
	p := l.proxy
	buf := make([]byte, chunkSize)
	p.mu.Lock()
	defer p.mu.Unlock()
	hasRoom := func() bool { return s.broken || s.queued < chunkSize || p.delay > 0 && s.queued < maxInFlight }
	for l.await(hasRoom) && !s.broken {
		var n int
		var err error
		l.unlocked(func() { n, err = s.from.Read(buf) })
		if p.quiet > 0 && time.Since(l.lastActive) > p.quiet {
			l.silenced = true
		}
		for data := buf[:n]; len(data) > 0 && l.ctx.Err() == nil; {
			size := l.pace(s.dir, len(data))
			l.enqueue(s, chunk{data: bytes.Clone(data[:size])})
			data = data[size:]
		}
		if err != nil {
			l.enqueue(s, chunk{err: err})
			return
		}
	}
}

// pace waits until the bandwidth allows some of n bytes, and returns how many.
func (l *link) pace(dir Direction, n int) int {
	p := l.proxy
	if p.rate <= 0 {
		return n
	}
	n = min(n, p.rate/50+1)
	// A little credit makes up for timers that fire late.
	if earliest := time.Now().Add(-5 * time.Millisecond); p.busyUntil[dir].Before(earliest) {
		p.busyUntil[dir] = earliest
	}
	p.busyUntil[dir] = p.busyUntil[dir].Add(time.Duration(n) * time.Second / time.Duration(p.rate))
	l.sleepUntil(p.busyUntil[dir])
	return n
}

func (l *link) enqueue(s *stream, c chunk) {
	l.lastActive = time.Now()
	c.due = l.lastActive.Add(l.proxy.delay)
	s.queue = append(s.queue, c)
	s.queued += len(c.data)
	l.changed.Broadcast()
}

// deliver passes on the queued chunks, each when it is due.
func (l *link) deliver(s *stream) {
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	for !s.broken && l.await(func() bool { return len(s.queue) > 0 }) {
		c := s.queue[0]
		s.queue[0], s.queue = chunk{}, s.queue[1:]
		l.sleepUntil(c.due)
		switch {
		case !l.await(func() bool { return true }):
			return
		case errors.Is(c.err, io.EOF):
			_ = s.to.CloseWrite() // The other direction sees any failure.
			return
		case c.err != nil:
			l.reset()
			return
		}
		l.write(s, c.data)
		s.queued -= len(c.data)
		l.changed.Broadcast()
	}
}

// write sends data, and stops at the byte where a trigger fires.
func (l *link) write(s *stream, data []byte) {
	p := l.proxy
	allowed := func() bool { return p.triggers[s.dir] == nil || p.triggers[s.dir].left > 0 }
	for len(data) > 0 && !s.broken && l.await(allowed) {
		n, tr, last := len(data), p.triggers[s.dir], false
		if tr != nil {
			n = int(min(int64(n), tr.left))
			tr.left -= int64(n)
			last = tr.left == 0
		}
		p.bytes[s.dir] += int64(n)
		var err error
		l.unlocked(func() {
			_, err = s.to.Write(data[:n])
			if last {
				p.fire(s.dir, tr)
			}
		})
		if data = data[n:]; err != nil && !l.silenced {
			s.broken = true
			_ = s.from.SetReadDeadline(time.Now()) // frees receive
		}
	}
}
