package lab

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"
)

// A Direction is one of the two ways through a [Proxy].
type Direction int

// The directions.
const (
	ToServer Direction = iota
	ToClient
)

// ProxyStats counts what a [Proxy] has carried.
type ProxyStats struct {
	// Total, Open and Peak count clients' connections. One whose close is
	// held or swallowed by a fault is still open.
	Total, Open, Peak int
	// ToServer and ToClient count the bytes passed on, or being passed on.
	ToServer, ToClient int64
}

// A Proxy forwards TCP connections from a loopback port, and breaks them on
// request. Its methods may be called concurrently.
type Proxy struct {
	listener *net.TCPListener
	ctx      context.Context
	cancel   context.CancelFunc
	wg       sync.WaitGroup

	mu        sync.Mutex // also guards the links' state
	target    string
	links     map[*link]bool
	freezeNew bool
	delay     time.Duration // one way
	rate      int           // bytes a second
	busyUntil [2]time.Time  // when the rate allows more, by Direction
	quiet     time.Duration
	triggers  [2]*trigger // by Direction
	bytes     [2]int64    // by Direction
	stats     ProxyStats
}

// A trigger is a fault that waits for a number of bytes.
type trigger struct {
	left  int64
	fault func()
	fired chan struct{}
}

// StartProxy starts a proxy that lasts as long as the test.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := NewProxy(target)
	Check(t, err)
	t.Cleanup(p.Close)
	return p
}

// NewProxy starts a proxy to target, an "address:port". While the target
// refuses connections, clients' connections are accepted and then reset.
func NewProxy(target string) (*Proxy, error) {
	listener, err := listenLoopback()
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, links: make(map[*link]bool)}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	acceptAll(&p.wg, listener, p.accept)
	return p, nil
}

func (p *Proxy) accept(client *net.TCPConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		client.Close()
		return
	}
	l := newLink(p, client)
	p.links[l] = true
	p.stats.Total++
	p.stats.Open++
	p.stats.Peak = max(p.stats.Peak, p.stats.Open)
	p.wg.Go(l.serve)
}

// Addr returns the "address:port" that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close closes the port and every connection. It may be called again.
func (p *Proxy) Close() {
	p.cancel()
	p.listener.Close()
	p.Reset()
	p.wg.Wait()
}

// Stats returns the counts so far.
func (p *Proxy) Stats() ProxyStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.stats
	stats.ToServer, stats.ToClient = p.bytes[ToServer], p.bytes[ToClient]
	return stats
}

// change applies f under the lock, and has every link look again.
func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	for l := range p.links {
		l.changed.Broadcast()
	}
}

func (p *Proxy) eachLink(f func(*link)) {
	p.change(func() {
		for l := range p.links {
			f(l)
		}
	})
}

// Freeze holds the bytes and the closes of the present connections until Thaw.
// New connections work.
func (p *Proxy) Freeze() { p.eachLink(func(l *link) { l.frozen = true }) }

// FreezeAll is like Freeze, but new connections are accepted and held too.
func (p *Proxy) FreezeAll() {
	p.change(func() { p.freezeNew = true })
	p.Freeze()
}

// Thaw delivers all that was held, and lets everything flow again.
func (p *Proxy) Thaw() {
	p.change(func() { p.freezeNew = false })
	p.eachLink(func(l *link) { l.frozen = false })
}

// Cut ends the present connections with a FIN to each side.
func (p *Proxy) Cut() { p.eachLink((*link).cut) }

// Reset ends the present connections with an RST to each side.
func (p *Proxy) Reset() { p.eachLink((*link).reset) }

// CutClient closes the clients' side of the present connections. The server's
// side stays open and silent, until Cut, Reset or Close.
func (p *Proxy) CutClient() { p.eachLink((*link).cutClient) }

// After calls fault, such as p.Freeze or p.Cut, when exactly n more bytes have
// gone in the given direction, over all connections. Nothing more goes that
// way until fault returns; then the channel is closed. It replaces an earlier
// fault that still waits in that direction.
func (p *Proxy) After(dir Direction, n int64, fault func()) <-chan struct{} {
	tr := &trigger{left: max(n, 0), fault: fault, fired: make(chan struct{})}
	p.change(func() { p.triggers[dir] = tr })
	if n <= 0 {
		p.fire(dir, tr)
	}
	return tr.fired
}

func (p *Proxy) fire(dir Direction, tr *trigger) {
	tr.fault()
	p.change(func() {
		if p.triggers[dir] == tr {
			p.triggers[dir] = nil
		}
	})
	close(tr.fired)
}

// SetRoundTrip delays bytes and closes by half of rtt each way, with up to
// 32 MiB in flight. TCP's own handshake is not delayed.
func (p *Proxy) SetRoundTrip(rtt time.Duration) { p.change(func() { p.delay = rtt / 2 }) }

// SetBandwidth limits each direction, over all connections. Zero lifts the limit.
func (p *Proxy) SetBandwidth(bytesPerSecond int) { p.change(func() { p.rate = bytesPerSecond }) }

// DropQuiet makes the proxy forget, like a NAT, a connection that carries
// nothing for d: nothing passes any more, and neither side is told. Zero
// turns that off.
func (p *Proxy) DropQuiet(d time.Duration) { p.change(func() { p.quiet = d }) }

// Retarget sends new connections to another "address:port".
func (p *Proxy) Retarget(target string) { p.change(func() { p.target = target }) }
