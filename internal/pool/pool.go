package runner

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Stats describes a [Client]'s pool at one moment.
type Stats struct {
	Conns   int // open connections
	Idle    int // those of them that are unused
	Dialing int // connections being made
	Active  int // operations that have a session
	Waiting int // operations that wait for one, or for a connection

	Dials  int64 // attempts to connect so far
	Reuses int64 // operations so far that were given a connection which was already open

	DroppedEvents int64 // events so far that hooks were too slow for
}

// A pool hands out slots on connections, in order of arrival for each host. It
// never calls a driver with its lock held.
type pool struct {
	transport transport.Transport
	policy    Multiplex
	work      *tracker
	gates     gates

	mu      sync.Mutex
	closed  bool
	hosts   map[inventory.Host]*hostPool // by their bare forms
	idle    list.List                    // of *conn, oldest first
	starved list.List                    // of *hostPool, waiting for room under MaxConns
	closing int                          // connections on their way out, which still count
	parked  int                          // slots whose work only waits
	counts  Stats

	ceiling int         // MaxConns, or less for a while after descriptors ran out
	lift    *time.Timer // restores it
}

// A hostPool is the part of the pool for one host. It has one dial at a time,
// which all its waiters share.
type hostPool struct {
	host     inventory.Host
	conns    []*conn
	sessions int // for each connection: the policy's, or what the server has shown
	parked   int
	waiters  list.List
	dial     *dial
	starved  *list.Element
	owed     bool // a connection has given way to it, since it was starved
}

type conn struct {
	transport.Conn
	host     *hostPool
	opened   time.Time
	dialTime time.Duration

	active  int  // slots
	grants  int  // slots so far
	pins    int  // tunnels, which keep it open but take no slot
	served  bool // an operation has finished on it
	retired bool // takes no more work, and closes when unused
	idle    *list.Element
	expiry  *time.Timer
}

func (c *conn) unused() bool { return c.active == 0 && c.pins == 0 }

func newPool(t transport.Transport, policy Multiplex, work *tracker) *pool {
	return &pool{transport: t, policy: policy, work: work, ceiling: policy.MaxConns, hosts: map[inventory.Host]*hostPool{}}
}

// dispatch does whatever h's state calls for: it gives slots to waiters, starts a
// dial, puts unused connections to rest, or forgets h.
func (p *pool) dispatch(h *hostPool) {
	for _, c := range h.conns {
		for !c.retired && c.active < h.sessions && h.waiters.Len() > 0 {
			if w := h.firstWaiter(); !p.giveWay(c, w) {
				p.grant(c, w)
			}
		}
	}
	if h.waiters.Len() > 0 && h.dial == nil && h.starved == nil && h.hasRoom(p.policy) {
		h.starved, h.owed = p.starved.PushBack(h), false
	} else if h.waiters.Len() == 0 && h.starved != nil {
		p.starved.Remove(h.starved)
		h.starved = nil
	}
	for _, c := range h.conns {
		if c.unused() && !c.retired && c.idle == nil {
			p.rest(c)
		}
	}
	if len(h.conns) == 0 && h.waiters.Len() == 0 && h.dial == nil && p.hosts[h.host.Bare()] == h {
		delete(p.hosts, h.host.Bare())
	}
	p.balance()
}

func (h *hostPool) firstWaiter() *waiter { return h.waiters.Front().Value.(*waiter) }

// giveWay retires c in place of giving it to w, if the pool is full and a host with
// no connection has waited longer. A busy host would otherwise keep it out for good.
func (p *pool) giveWay(c *conn, w *waiter) bool {
	if p.starved.Len() == 0 || p.closing > 0 {
		return false
	}
	next := p.starved.Front().Value.(*hostPool)
	if next.owed || len(next.conns) > 0 || !next.firstWaiter().since.Before(w.since) || !c.opened.Before(w.since) {
		return false
	}
	next.owed = true
	p.retire(c)
	return true
}

// hasRoom reports whether h may have another connection. One that was retired in
// mid-use does not count: its commands could hold the place for hours.
func (h *hostPool) hasRoom(policy Multiplex) bool {
	n := 0
	for _, c := range h.conns {
		if !c.retired || c.unused() || policy.NoReuse && c.pins == 0 {
			n++
		}
	}
	return n < policy.ConnsPerHost
}

// balance starts the dials that there is room for, and closes idle connections to
// make room for the rest.
func (p *pool) balance() {
	for !p.closed && p.starved.Len() > 0 && p.size() < p.ceiling {
		h := p.starved.Remove(p.starved.Front()).(*hostPool)
		h.starved = nil
		p.startDial(h)
	}
	for p.idle.Len() > p.policy.MaxIdle || p.idle.Len() > 0 && p.closing < p.starved.Len() {
		p.retire(p.idle.Front().Value.(*conn))
	}
}

// size counts the connections that hold descriptors.
func (p *pool) size() int { return p.counts.Conns + p.counts.Dialing }

// rest puts an unused connection on the idle list, until it expires.
func (p *pool) rest(c *conn) {
	if p.closed || p.policy.NoReuse {
		p.retire(c)
		return
	}
	place := p.idle.PushBack(c)
	c.idle = place
	c.expiry = time.AfterFunc(p.policy.KeepIdle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if c.idle == place {
			p.retire(c)
		}
	})
}

func (p *pool) wake(c *conn) {
	if c.idle != nil {
		p.idle.Remove(c.idle)
		c.expiry.Stop()
		c.idle, c.expiry = nil, nil
	}
}

// retire takes c out of service, and closes it as soon as it is unused.
func (p *pool) retire(c *conn) {
	if c.retired {
		return
	}
	c.retired = true
	p.wake(c)
	if c.unused() {
		p.discard(c)
	}
}

func (p *pool) discard(c *conn) {
	p.closing++
	p.work.spawn(task{host: c.host.host.Name, name: "close the connection"}, func() { _ = c.Close() }, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closing--
		p.counts.Conns--
		c.host.conns = slices.DeleteFunc(c.host.conns, func(other *conn) bool { return other == c })
		p.dispatch(c.host)
	})
}

func (p *pool) reset(hosts []inventory.Host) {
	names := make(map[string]bool, len(hosts))
	for _, h := range hosts {
		names[h.Name] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range p.hosts {
		if len(hosts) > 0 && !names[h.host.Name] {
			continue
		}
		for _, c := range h.conns {
			p.retire(c)
		}
		if h.dial != nil {
			h.dial.outdated = true
		}
		h.sessions = p.policy.SessionsPerConn
		p.dispatch(h)
	}
}

// close ends every dial, and retires every connection. Those in use close as their
// operations end.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.lift != nil {
		p.lift.Stop()
	}
	for _, h := range p.hosts {
		if h.dial != nil { // it may have no waiter left to end it
			h.dial.cancel(ErrClosed)
		}
		for _, c := range h.conns {
			p.retire(c)
		}
	}
}

func (p *pool) stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.counts
	s.Conns -= p.closing
	s.Idle = p.idle.Len()
	return s
}
