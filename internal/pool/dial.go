package pool

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/backoff"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// dialSlack lets the waiters' own limits fire before that of their dial.
const dialSlack = 250 * time.Millisecond

// A DialError is the facts of a failed dial. Its receiver decides what kind of error that is.
type DialError struct {
	Driver   error // what the driver returned, or nil if it did not return
	Watchdog error // what the watchdog returned
	Canceled error // the cause, if the last waiter or Close canceled the dial

	Fired *watchdog.LimitError // set if the dial ran into Limit
	Limit time.Duration
}

func (e *DialError) Error() string { return cmp.Or(e.Driver, e.Watchdog).Error() }

// A dial makes one connection for a host's waiters. It belongs to none of them: it
// ends when the last one leaves, or at the first one's limit.
type dial struct {
	pool   *Pool
	host   *hostPool
	limit  time.Duration
	alone  bool // the pool had no other connection when it began
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{} // closed by finish

	// The pool's lock guards these.
	phases    []dialEvent     // of the current attempt, for a waiter that joins late
	watched   context.Context // the watchdog's child of ctx
	driverErr error
	outdated  bool // it began before a Reset
	finished  bool
	err       *DialError
}

// A dialEvent is a new phase, a failed attempt, or else a connection.
type dialEvent struct {
	phase    transport.Phase
	via      string
	failed   error
	dialTime time.Duration
}

func (e dialEvent) report(o Observer, granted bool) {
	switch {
	case e.phase != "":
		o.Enter(e.phase, e.via)
	case e.failed != nil:
		o.Retrying(e.failed)
	default:
		o.Connected(e.dialTime, granted)
	}
}

func (p *Pool) startDial(h *hostPool) {
	d := &dial{pool: p, host: h, limit: h.nextWaiter().connectLimit, alone: p.size() == 0, done: make(chan struct{})}
	values := transport.WithViaRunner(context.WithoutCancel(h.nextWaiter().ctx), p.via)
	if p.policy.NoReuse {
		values = transport.WithoutSharing(values)
	}
	d.ctx, d.cancel = context.WithCancelCause(values)
	h.dial = d
	d.broadcast(dialEvent{phase: transport.PhaseDial})
	p.stats.Dialing++
	if h.onVia {
		p.onVia++
	}
	p.tasks.Go(func() {
		defer d.cancel(nil)
		limits := watchdog.Limits{Total: watchdog.Never, Grace: transport.Settle}
		err := p.tasks.Watch(d.ctx, tasks.Name{Host: h.host.Name, Op: "connect"}, limits, func(ctx context.Context, progress watchdog.Progress) error {
			d.locked(func() { d.watched = ctx })
			err := d.connect(ctx, progress)
			d.locked(func() { d.driverErr = err })
			return err
		})
		d.locked(func() { d.finish(nil, 0, err) })
	})
}

// locked calls fn with the pool's lock held.
func (d *dial) locked(fn func()) {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	fn()
}

// broadcast passes e to the host's waiters, unless the host has dropped this dial.
func (d *dial) broadcast(e dialEvent) {
	if d.host.dial != d {
		return
	}
	if e.phase != "" {
		d.phases = append(d.phases, e)
	} else { // a waiter that joins now needs a phase, which selects its limit
		d.phases = []dialEvent{{phase: transport.PhaseDial}}
	}
	for place := d.host.waiters.Front(); place != nil; place = place.Next() {
		w := place.Value.(*waiter)
		w.events = append(w.events, e)
		w.notify()
	}
}

// connect dials, and dials again for as long as the server says that it is busy and
// somebody waits. It runs without the lock.
func (d *dial) connect(ctx context.Context, progress watchdog.Progress) error {
	enter := d.phaseFunc(progress)
	ctx = transport.WithTrace(ctx, &transport.Trace{Phase: enter})
	enter(transport.PhaseDial, "")
	endpoint, err := Endpoint(ctx, d.pool.transport, d.host.host)
	if err != nil {
		return err
	}
	limit := d.pool.handshakes.open(endpoint)
	defer limit.close()
	for pause := (backoff.Backoff{}); ; {
		if err := limit.acquire(ctx, d.host.key.Identity); err != nil {
			return err
		}
		again, err := d.attempt(ctx, limit)
		if again {
			d.locked(func() { again = d.continueAfter(err) })
		}
		if !again {
			return err
		}
		if pause.Sleep(ctx, 50*time.Millisecond, time.Second) != nil {
			return transport.Interrupted(ctx, transport.PhaseDial, transport.NotStarted)
		}
	}
}

// phaseFunc returns the function that begins a phase of the dial. The dial's limit
// runs from its first phase, and afresh after a wait in the queue.
func (d *dial) phaseFunc(progress watchdog.Progress) func(transport.Phase, string) {
	var (
		mu       sync.Mutex
		deadline time.Time
	)
	return func(phase transport.Phase, via string) {
		mu.Lock()
		defer mu.Unlock()
		limits := watchdog.Limits{}
		if phase == transport.PhaseQueue {
			deadline = time.Time{}
		} else if d.limit < watchdog.Never-dialSlack {
			deadline = cmp.Or(deadline, time.Now().Add(d.limit+dialSlack))
			limits.Total = max(time.Until(deadline), time.Nanosecond)
		}
		progress.Enter(string(phase), limits)
		d.locked(func() { d.broadcast(dialEvent{phase: phase, via: via}) })
	}
}

// continueAfter tells the waiters of a failed attempt, and reports whether there are
// any. If there are none, the host drops the dial.
func (d *dial) continueAfter(err error) bool {
	if d.host.dial == d && d.host.waiters.Len() == 0 {
		d.host.dial = nil
	}
	d.broadcast(dialEvent{failed: err})
	return d.host.dial == d
}

// attempt calls the driver once, and gives back its place under limit. busy says
// that the server refused it as one handshake too many. It runs without the lock.
func (d *dial) attempt(ctx context.Context, limit *handshakeLimit) (busy bool, err error) {
	concurrent := limit.inFlight()
	release := sync.OnceFunc(limit.release)
	defer release()
	defer context.AfterFunc(ctx, release)() // a driver that ignores ctx must not keep the place
	d.locked(func() { d.pool.stats.Dials++ })

	start := time.Now()
	conn, err := d.pool.transport.Dial(ctx, d.host.host)
	if err == nil && conn == nil {
		err = &transport.Error{Kind: transport.ErrProtocol, Err: errors.New("the transport returned no connection and no error")}
	}
	if err == nil {
		limit.succeeded()
		release()
		var late bool
		d.locked(func() {
			late = d.finished
			d.finish(conn, time.Since(start), nil)
		})
		if late {
			_ = conn.Close()
		}
		return false, nil
	}
	// Dropbear refuses a handshake too many by closing before its banner.
	concurrent = max(concurrent, limit.inFlight())
	e, _ := errors.AsType[*transport.Error](err)
	dropped := concurrent > 1 && e != nil && e.Kind == transport.ErrUnreachable && e.Phase == transport.PhaseBanner
	if ctx.Err() != nil || !dropped && !errors.Is(err, transport.ErrBusy) {
		return false, err
	}
	limit.lower(concurrent)
	return true, err
}

// finish gives the connection, or else the failure, to the host's waiters. A second
// call does nothing.
func (d *dial) finish(made transport.Conn, dialTime time.Duration, watchdogErr error) {
	if d.finished {
		return
	}
	d.finished = true
	defer close(d.done)
	p, h := d.pool, d.host
	p.stats.Dialing--
	current := h.dial == d
	if made != nil {
		c := &conn{Conn: made, host: h, opened: time.Now(), dialTime: dialTime}
		h.conns = append(h.conns, c)
		p.stats.Conns++
		d.broadcast(dialEvent{dialTime: dialTime})
		if d.outdated || !current {
			p.retire(c)
		}
	} else {
		d.err = &DialError{
			Driver: d.driverErr, Watchdog: watchdogErr, Canceled: context.Cause(d.ctx),
			Fired: tasks.FiredLimit(d.ctx, d.watched), Limit: d.limit,
		}
		if h.onVia {
			p.onVia--
		}
		if current {
			d.failWaiters()
		}
	}
	if current {
		h.dial = nil
	}
	p.update(h)
}

// failWaiters gives the dial's error to the waiters for whom another dial would not help.
func (d *dial) failWaiters() {
	expired := d.err.Fired != nil
	if !expired && OutOfDescriptors(d.driverErr) && (!d.alone || d.pool.size() > 0) {
		d.pool.shrink()
		d.broadcast(dialEvent{failed: d.err})
		return
	}
	for place := d.host.waiters.Front(); place != nil; {
		w := place.Value.(*waiter)
		place = place.Next()
		if !expired || w.failWithDial {
			w.err = d.err
			d.pool.dequeue(d.host, w)
		}
		w.notify()
	}
}

// Endpoint names the server that would answer t's handshake for host.
func Endpoint(ctx context.Context, t transport.Transport, host inventory.Host) (string, error) {
	if r, ok := t.(transport.Resolver); ok {
		return r.Endpoint(ctx, host)
	}
	return net.JoinHostPort(cmp.Or(host.Address, host.Name), strconv.Itoa(host.Port)), nil
}
