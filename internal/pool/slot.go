package runner

import (
	"container/list"
	"context"
	"slices"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// A slot is the right to one session on a connection.
type slot struct {
	pool     *pool
	conn     *conn
	dialTime time.Duration
	reused   bool // the connection is not known to be alive
	alone    bool // it was the only one on its connection, when granted
	serial   int  // among the connection's grants
	released bool
	parked   bool
}

// A waiter is an operation in a host's queue.
type waiter struct {
	place   *list.Element
	since   time.Time
	connect time.Duration // its limit for one attempt to connect
	patient bool          // it waits for the host, and wants to hear of each attempt
	wake    chan struct{} // signalled when anything below, or its dial, changes

	news []step // not yet acted on
	slot *slot
	err  error
}

func (w *waiter) notify() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// acquire waits for a slot on a connection to op's host. Meanwhile op follows the
// phases of the host's dial, so that its own limits apply.
func (p *pool) acquire(ctx context.Context, op *operation) (*slot, error) {
	if ctx.Err() != nil {
		return nil, transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	}
	w := &waiter{since: time.Now(), connect: op.limits.Connect, patient: op.limits.WaitForHost > 0, wake: make(chan struct{}, 1)}
	p.mu.Lock()
	h := p.hosts[op.host.Bare()]
	if h == nil {
		h = &hostPool{host: op.host, sessions: p.policy.SessionsPerConn}
		p.hosts[op.host.Bare()] = h
	}
	w.place = h.waiters.PushBack(w)
	p.counts.Waiting++
	joined := h.dial
	if p.dispatch(h); joined != nil && w.slot == nil {
		w.news = slices.Clone(joined.phases)
	}
	for {
		news, slot, err, dialing := w.news, w.slot, w.err, h.dial != nil
		w.news = nil
		p.mu.Unlock()
		op.follow(news, slot != nil)
		if slot != nil || err != nil {
			return slot, err
		}
		if !dialing {
			op.enter(transport.PhaseQueue, "")
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
			return nil, p.leave(ctx, h, w)
		}
		p.mu.Lock()
	}
}

func (p *pool) dequeue(h *hostPool, w *waiter) {
	h.waiters.Remove(w.place)
	p.counts.Waiting--
	w.notify()
}

func (p *pool) grant(c *conn, w *waiter) {
	p.dequeue(c.host, w)
	p.wake(c)
	c.active++
	p.counts.Active++
	c.grants++
	w.slot = &slot{
		pool: p, conn: c, dialTime: c.dialTime, reused: c.served || c.opened.Before(w.since),
		alone: c.active == 1, serial: c.grants,
	}
	if w.slot.reused {
		p.counts.Reuses++
	}
	if p.policy.NoReuse {
		p.retire(c)
	}
}

// leave takes w out of the queue because ctx has ended. The last to leave ends the
// host's dial, and gets to hear what it had to say.
func (p *pool) leave(ctx context.Context, h *hostPool, w *waiter) error {
	err := error(transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted))
	p.mu.Lock()
	var ending *dial
	if w.slot == nil && w.err == nil {
		p.dequeue(h, w)
		if h.waiters.Len() == 0 && h.dial != nil {
			ending, h.dial = h.dial, nil
			ending.cancel(context.Cause(ctx))
		}
		p.dispatch(h)
	}
	slot := w.slot
	p.mu.Unlock()
	if slot != nil {
		slot.release(healthy)
	}
	if ending != nil {
		<-ending.done
		if ending.err != nil {
			err = ending.err
		}
	}
	return err
}

// release gives the slot back, and acts on what its use has shown. It reports
// whether the server was full because of our other sessions, which is no fault.
func (s *slot) release(v verdict) (crowded bool) {
	p, c, h := s.pool, s.conn, s.conn.host
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.released {
		return false
	}
	s.released = true
	if s.parked {
		h.parked--
		p.parked--
	}
	switch crowded = v == full && (!s.alone || s.serial != c.grants); {
	case v == healthy:
		c.served = true
	case crowded:
		if c.active > 1 { // or else the others have finished since, and left no count
			h.sessions = min(h.sessions, c.active-1)
		}
	case v == dead:
		for _, other := range h.conns {
			if other.unused() || other == c {
				p.retire(other)
			}
		}
	default: // also when it is full of sessions that we have closed, whose processes live on
		p.retire(c)
	}
	p.counts.Active--
	c.active--
	p.freed(c)
	return crowded
}

// pin keeps the slot's connection open, until the function that it returns is called.
func (s *slot) pin() func() {
	p, c := s.pool, s.conn
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.released { // the work was abandoned
		return func() {}
	}
	c.pins++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.pins--
		p.freed(c)
	}
}

func (p *pool) freed(c *conn) {
	if c.unused() && c.retired {
		p.discard(c)
	}
	p.dispatch(c.host)
}

// tryPark asks to keep the slot for work that only waits. Such work may have half
// of a host's sessions and half of the pool's connections, so that other work finds room.
func (s *slot) tryPark() bool {
	p, h := s.pool, s.conn.host
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.released || h.parked >= h.sessions*p.policy.ConnsPerHost/2 || p.parked >= p.ceiling/2 {
		return false
	}
	s.parked = true
	h.parked++
	p.parked++
	return true
}
