package pool

import (
	"container/list"
	"context"
	"slices"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Request asks for a slot.
type Request struct {
	Host inventory.Host
	// ConnectLimit bounds a dial that is started for this request.
	ConnectLimit time.Duration
	// FailWithDial ends the request when a dial runs into its limit. Otherwise the
	// request stays in the queue, for it may have joined the dial late.
	FailWithDial bool
	Observer     Observer
}

// An Observer is told, in the goroutine of [Pool.Acquire], what a request waits for.
type Observer interface {
	// Enter reports the queue phase, or a phase of the host's dial.
	Enter(phase transport.Phase, via string)
	// Retrying reports a failed attempt to connect, after which the request waits on.
	Retrying(err error)
	// Connected reports a new connection, and whether the request has a slot.
	Connected(dialTime time.Duration, granted bool)
}

// A waiter is a request in its host's queue.
type waiter struct {
	ctx          context.Context // for its values, which a dial on its behalf gets
	place        *list.Element
	since        time.Time
	connectLimit time.Duration
	failWithDial bool

	changed chan struct{} // signalled when a field below, or the host's dial, changes
	events  []dialEvent   // not yet given to the observer
	slot    *Slot
	err     error
}

func (w *waiter) notify() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// Acquire waits for a slot on a connection to the request's host. Its error is a
// [*DialError], or else [transport.Interrupted].
func (p *Pool) Acquire(ctx context.Context, req Request) (*Slot, error) {
	if ctx.Err() != nil {
		return nil, transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	}
	w := &waiter{ctx: ctx, since: time.Now(), connectLimit: req.ConnectLimit, failWithDial: req.FailWithDial, changed: make(chan struct{}, 1)}
	p.mu.Lock()
	h := p.enqueue(req.Host, w)
	for {
		events, slot, err, dialing := w.events, w.slot, w.err, h.dial != nil
		w.events = nil
		p.mu.Unlock()
		for _, e := range events {
			e.report(req.Observer, slot != nil)
		}
		if slot != nil || err != nil {
			return slot, err
		}
		if !dialing {
			req.Observer.Enter(transport.PhaseQueue, "")
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
			return nil, p.cancelWait(ctx, h, w)
		}
		p.mu.Lock()
	}
}

func (p *Pool) enqueue(host inventory.Host, w *waiter) *hostPool {
	key := host.Bare()
	h := p.hosts[key]
	if h == nil {
		h = &hostPool{key: key, host: host, sessions: p.policy.SessionsPerConn}
		_, h.onVia = host.Via()
		p.hosts[key] = h
	}
	w.place = h.waiters.PushBack(w)
	p.stats.Waiting++
	joined := h.dial
	p.update(h)
	if joined != nil && w.slot == nil {
		w.events = slices.Clone(joined.phases)
	}
	return h
}

func (p *Pool) dequeue(h *hostPool, w *waiter) {
	h.waiters.Remove(w.place)
	p.stats.Waiting--
	w.notify()
}

// nextWaiter returns the waiter whom h serves next. It has to have one.
func (h *hostPool) nextWaiter() *waiter { return h.waiters.Front().Value.(*waiter) }

// serveWaiters gives c's free slots to its host's waiters.
func (p *Pool) serveWaiters(c *conn) {
	for h := c.host; !c.retired && c.active < h.sessions && h.waiters.Len() > 0; {
		w := h.nextWaiter()
		if starved := p.starvedHost(c, w); starved != nil {
			starved.roomMade = true
			p.retire(c)
		} else {
			p.grant(c, w)
		}
	}
}

// starvedHost returns the host, if there is one, for which c should be closed and not
// given to w: the pool is full, and that host has no connection and has waited
// longer. A busy host would otherwise keep it out for good.
func (p *Pool) starvedHost(c *conn, w *waiter) *hostPool {
	if p.dialQueue.Len() == 0 || p.closing > 0 || c.pins > 0 { // a pinned one would stay open
		return nil
	}
	next := p.dialQueue.next()
	if next.roomMade || len(next.conns) > 0 || !next.nextWaiter().since.Before(w.since) || !c.opened.Before(w.since) {
		return nil
	}
	return next
}

func (p *Pool) grant(c *conn, w *waiter) {
	p.dequeue(c.host, w)
	p.unmarkIdle(c)
	c.active++
	c.grants++
	p.stats.Active++
	w.slot = &Slot{
		Conn: c.Conn, DialTime: c.dialTime, Reused: c.served || c.opened.Before(w.since),
		pool: p, conn: c, alone: c.active == 1, serial: c.grants,
	}
	if w.slot.Reused {
		p.stats.Reuses++
	}
	if p.policy.NoReuse {
		p.retire(c)
	}
}

// cancelWait takes the lock, and takes w out of the queue because ctx has ended. The
// last waiter to leave cancels the host's dial, and returns that dial's error.
func (p *Pool) cancelWait(ctx context.Context, h *hostPool, w *waiter) error {
	p.mu.Lock()
	var canceled *dial
	if w.slot == nil && w.err == nil {
		p.dequeue(h, w)
		if h.waiters.Len() == 0 && h.dial != nil {
			canceled, h.dial = h.dial, nil
			canceled.cancel(context.Cause(ctx))
		}
		p.update(h)
	}
	slot := w.slot
	p.mu.Unlock()
	if slot != nil {
		slot.Release(Healthy)
	}
	if canceled != nil {
		<-canceled.done
		if canceled.err != nil {
			return canceled.err
		}
	}
	return transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
}
