package pool

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Policy holds the pool's limits, which runner.Multiplex describes. None may be zero.
type Policy struct {
	NoReuse                                          bool
	SessionsPerConn, ConnsPerHost, MaxIdle, MaxConns int
	KeepIdle                                         time.Duration
}

// Stats holds the pool's counts, which runner.Stats describes.
type Stats struct {
	Conns, Idle, Dialing, Active, Waiting int
	Dials, Reuses                         int64
}

// A Pool holds the connections of one transport. It is safe for concurrent use.
type Pool struct {
	transport  transport.Transport
	policy     Policy
	tasks      *tasks.Tracker
	via        transport.ViaRunner
	handshakes handshakeLimits

	mu        sync.Mutex
	closed    bool
	hosts     map[inventory.Host]*hostPool
	idle      list.List            // of *conn, oldest first
	dialQueue fairQueue[*hostPool] // waiting for room under maxConns
	closing   int                  // connections being closed, which still count
	onVia     int                  // connections and dials on a via host, which do not count
	parked    int                  // slots, as by [Slot.TryPark]
	stats     Stats

	maxConns int         // the policy's, or less for a while after descriptors ran out
	restore  *time.Timer // sets maxConns back
}

// A hostPool is the part of the pool for one host.
type hostPool struct {
	key      inventory.Host // hosts with the same key share connections
	host     inventory.Host
	onVia    bool // it is reached by a program on another host
	conns    []*conn
	sessions int // for each connection: the policy's, or fewer if the server refused that many
	parked   int
	waiters  list.List // of *waiter
	dial     *dial     // nil unless one is under way

	inDialQueue *ticket
	roomMade    bool // another host's connection was retired for it, since it joined the dialQueue
}

type conn struct {
	transport.Conn
	host     *hostPool
	opened   time.Time
	dialTime time.Duration

	active   int  // slots in use
	grants   int  // slots so far
	pins     int  // as by [Slot.Pin]
	detached int  // slots, as by [Slot.Detach]
	served   bool // a slot on it was released as Healthy
	retired  bool // it gives no more slots, and is closed once unused
	idle     *list.Element
	expiry   *time.Timer // set while it is idle
}

func (c *conn) unused() bool { return c.active == 0 && c.pins == 0 }

// New returns an empty pool, whose dials and closes run in tracker. Each dial is given via.
func New(t transport.Transport, policy Policy, tracker *tasks.Tracker, via transport.ViaRunner) *Pool {
	return &Pool{transport: t, policy: policy, tasks: tracker, via: via, maxConns: policy.MaxConns, hosts: map[inventory.Host]*hostPool{}}
}

// Stats returns the counts at this moment.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.stats
	s.Conns -= p.closing
	s.Idle = p.idle.Len()
	return s
}

// Reset retires the connections, made or being made, of the hosts that match accepts.
func (p *Pool) Reset(match func(inventory.Host) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range p.hosts {
		if !match(h.host) {
			continue
		}
		for _, c := range h.conns {
			p.retire(c)
		}
		if h.dial != nil {
			h.dial.outdated = true
		}
		h.sessions = p.policy.SessionsPerConn
		p.update(h)
	}
}

// Close cancels every dial with cause, and retires every connection. Those in use
// are closed as their slots are released.
func (p *Pool) Close(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.restore != nil {
		p.restore.Stop()
	}
	for _, h := range p.hosts {
		if h.dial != nil {
			h.dial.cancel(cause)
		}
		for _, c := range h.conns {
			p.retire(c)
		}
	}
}

// CloseDetached closes the connections that have detached slots, though they are in use.
func (p *Pool) CloseDetached() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range p.hosts {
		for _, c := range h.conns {
			if c.detached > 0 {
				p.tasks.Cleanup(tasks.Name{Host: h.host.Name, Op: "close the connection"}, func() { _ = c.Close() }, nil)
			}
		}
	}
}

// update follows every change to h. It gives free slots to waiters, asks for a dial
// for those who remain, marks unused connections idle, and forgets h if it is empty.
func (p *Pool) update(h *hostPool) {
	for _, c := range h.conns {
		p.serveWaiters(c)
	}
	waiting := h.waiters.Len() > 0
	needsDial := waiting && h.dial == nil && h.inDialQueue == nil && h.hasRoom(p.policy)
	switch {
	case needsDial && h.onVia && !p.closed:
		p.startDial(h)
	case needsDial:
		h.inDialQueue, h.roomMade = p.dialQueue.push(h.key.Identity, h), false
	case !waiting && h.inDialQueue != nil:
		p.dialQueue.remove(h.inDialQueue)
		h.inDialQueue = nil
	}
	for _, c := range h.conns {
		if c.unused() && !c.retired && c.idle == nil {
			p.markIdle(c)
		}
	}
	if len(h.conns) == 0 && !waiting && h.dial == nil && p.hosts[h.key] == h {
		delete(p.hosts, h.key)
	}
	p.startDials()
}

// hasRoom reports whether h may have another connection. One that was retired while
// in use does not count, since its sessions could hold the place for hours. Nor does one
// that is full and has detached slots.
func (h *hostPool) hasRoom(policy Policy) bool {
	n := 0
	for _, c := range h.conns {
		if c.detached > 0 && (c.active >= h.sessions || c.retired) {
			continue
		}
		if !c.retired || c.unused() || policy.NoReuse && c.pins == 0 {
			n++
		}
	}
	return n < policy.ConnsPerHost
}

// startDials starts the dials that there is room for, and closes idle connections to
// make room for the rest.
func (p *Pool) startDials() {
	for !p.closed && p.dialQueue.Len() > 0 && p.size() < p.maxConns {
		h := p.dialQueue.pop()
		h.inDialQueue = nil
		p.startDial(h)
	}
	for p.idle.Len() > p.policy.MaxIdle || p.idle.Len() > 0 && p.closing < p.dialQueue.Len() {
		p.retire(p.idle.Front().Value.(*conn))
	}
}

// size counts the connections that hold descriptors. Those on a via host hold none, and
// if they counted, they could leave no room for the via host's own.
func (p *Pool) size() int { return p.stats.Conns + p.stats.Dialing - p.onVia }

// markIdle keeps an unused connection for KeepIdle.
func (p *Pool) markIdle(c *conn) {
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

func (p *Pool) unmarkIdle(c *conn) {
	if c.idle != nil {
		p.idle.Remove(c.idle)
		c.expiry.Stop()
		c.idle, c.expiry = nil, nil
	}
}

// retire takes c out of service, and closes it as soon as it is unused.
func (p *Pool) retire(c *conn) {
	if !c.retired {
		c.retired = true
		p.unmarkIdle(c)
		p.closeIfDone(c)
	}
}

func (p *Pool) closeIfDone(c *conn) {
	if !c.retired || !c.unused() {
		return
	}
	p.closing++
	p.tasks.Cleanup(tasks.Name{Host: c.host.host.Name, Op: "close the connection"}, func() { _ = c.Close() }, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closing--
		p.stats.Conns--
		if c.host.onVia {
			p.onVia--
		}
		c.host.conns = slices.DeleteFunc(c.host.conns, func(other *conn) bool { return other == c })
		p.update(c.host)
	})
}
