package runner

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// dialSlack lets the waiters' own limits fire before that of their dial.
const dialSlack = 250 * time.Millisecond

// A dial makes one connection for a host's waiters. It belongs to none of them:
// it ends when the last one leaves, or at the first one's limit, so that those who
// came later get an attempt of their own.
type dial struct {
	pool   *pool
	host   *hostPool
	limit  time.Duration
	alone  bool // the pool had no other connection when it began
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}

	// Under the pool's lock.
	phases   []step          // of the attempt under way, for a waiter that joins it
	watched  context.Context // the watchdog's child of ctx
	result   error           // the driver's, once that has returned
	outdated bool            // it began before a Reset
	finished bool            // a connection that arrives now is too late
	err      error           // for whoever waits on done
}

func (p *pool) startDial(h *hostPool) {
	ctx, cancel := context.WithCancelCause(context.Background())
	d := &dial{
		pool: p, host: h, limit: h.waiters.Front().Value.(*waiter).connect, alone: p.size() == 0,
		ctx: ctx, cancel: cancel, done: make(chan struct{}),
	}
	h.dial = d
	d.tell(step{phase: transport.PhaseDial})
	p.counts.Dialing++
	p.work.background(func() {
		defer cancel(nil)
		limits := watchdog.Limits{Total: watchdog.Never, Grace: transport.Settle}
		d.finish(nil, 0, p.work.do(ctx, p.work.watchdog, task{host: h.host.Name, name: "connect"}, limits, d.watch))
	})
}

// watch is run, with a record of what the watchdog's own error would blur.
func (d *dial) watch(ctx context.Context, progress watchdog.Progress) error {
	d.pool.mu.Lock()
	d.watched = ctx
	d.pool.mu.Unlock()
	err := driversError(ctx, d.run(ctx, progress))
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	d.result = err
	return err
}

// wanted reports whether anyone still waits for the dial, and disowns it if not.
func (d *dial) wanted() bool {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	if d.host.dial == d && d.host.waiters.Len() == 0 {
		d.host.dial = nil
	}
	return d.host.dial == d
}

// run connects, and tries again only while the server says that it is busy.
func (d *dial) run(ctx context.Context, progress watchdog.Progress) error {
	var (
		mu       sync.Mutex
		deadline time.Time
	)
	enter := func(phase transport.Phase, via string) {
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
		d.announce(step{phase: phase, via: via})
	}
	ctx = transport.WithTrace(ctx, &transport.Trace{Phase: enter})

	enter(transport.PhaseDial, "")
	endpoint, err := endpointOf(ctx, d.pool.transport, d.host.host)
	if err != nil {
		return err
	}
	gate := d.pool.gates.open(endpoint)
	defer gate.close()
	for waiting := (backoff{}); ; {
		queued := false
		if !gate.acquire(ctx, func() { queued = true; enter(transport.PhaseQueue, "") }) {
			return transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
		}
		if queued {
			enter(transport.PhaseDial, "")
		}
		again, err := d.handshake(ctx, gate)
		if !again || !d.wanted() {
			return err
		}
		d.announce(step{failed: err})
		if !waiting.sleep(ctx, 50*time.Millisecond, time.Second) {
			return transport.Interrupted(ctx, transport.PhaseDial, transport.NotStarted)
		}
	}
}

// handshake makes one attempt, in the place that it holds at the gate.
func (d *dial) handshake(ctx context.Context, gate *gate) (again bool, err error) {
	company := gate.inFlight()
	release := sync.OnceFunc(gate.release)
	defer release()
	defer context.AfterFunc(ctx, release)() // a driver that ignores ctx must not keep the place
	d.pool.mu.Lock()
	d.pool.counts.Dials++
	d.pool.mu.Unlock()

	start := time.Now()
	conn, err := d.pool.transport.Dial(ctx, d.host.host)
	if err == nil && conn == nil {
		err = &transport.Error{Kind: transport.ErrProtocol, Err: errors.New("the transport returned no connection and no error")}
	}
	if err == nil {
		gate.passed()
		release()
		if !d.finish(conn, time.Since(start), nil) {
			_ = conn.Close()
		}
		return false, nil
	}
	// Dropbear turns away a handshake too many by closing without a word.
	company = max(company, gate.inFlight())
	e, _ := errors.AsType[*transport.Error](err)
	shed := company > 1 && e != nil && e.Kind == transport.ErrUnreachable && e.Phase == transport.PhaseBanner
	if ctx.Err() != nil || !shed && !errors.Is(err, transport.ErrBusy) {
		return false, err
	}
	gate.narrow(company)
	return true, err
}

// finish hands the connection, or the error, to the host's waiters. It reports
// false if the dial was over already.
func (d *dial) finish(made transport.Conn, took time.Duration, err error) bool {
	p, h := d.pool, d.host
	p.mu.Lock()
	defer p.mu.Unlock()
	if d.finished {
		return false
	}
	d.finished = true
	defer close(d.done)
	p.counts.Dialing--
	current := h.dial == d
	if made != nil {
		c := &conn{Conn: made, host: h, opened: time.Now(), dialTime: took}
		h.conns = append(h.conns, c)
		p.counts.Conns++
		d.tell(step{connected: true, took: took})
		if d.outdated || !current {
			p.retire(c)
		}
	} else {
		var expired bool
		d.err, expired = d.explain(err)
		switch {
		case !current:
		case exhausted(d.err) && (!d.alone || p.size() > 0):
			p.shrink()
			d.tell(step{failed: d.err})
		default:
			d.fail(expired)
		}
	}
	if current {
		h.dial = nil
	}
	p.dispatch(h)
	return true
}

// fail gives the dial's error to its waiters. If it merely ran out of time, those
// who have some left stay in the queue.
func (d *dial) fail(expired bool) {
	for e := d.host.waiters.Front(); e != nil; {
		w := e.Value.(*waiter)
		if e = e.Next(); !expired || w.patient {
			w.err = d.err
			d.pool.dequeue(d.host, w)
		}
		w.notify()
	}
}

// explain turns what the dial's watchdog returned into a driver's sort of error.
func (d *dial) explain(err error) (_ *transport.Error, expired bool) {
	var e transport.Error
	switch known, ok := errors.AsType[*transport.Error](d.result); {
	case ok:
		e = *known
	case d.ctx.Err() != nil: // the kind is for its waiter to say
		e.Err = cmp.Or(d.result, context.Cause(d.ctx))
		if errors.Is(err, watchdog.ErrAbandoned) {
			e.Err = watchdog.ErrAbandoned
		}
	case d.result == nil, exhausted(d.result):
		e.Kind, e.Err = transport.ErrLocal, cmp.Or(d.result, unwrapWatchdog(err))
	default:
		e.Kind, e.Err = transport.ErrUnreachable, d.result
	}
	e.Effect = transport.NotStarted
	limit := firedLimit(d.ctx, d.watched)
	if limit != nil {
		e.Kind, e.Phase = transport.ErrTimeout, transport.Phase(limit.Phase)
		var added string // by the driver, such as what a proxy had said
		if e.Err != nil {
			_, added, _ = strings.Cut(e.Err.Error(), limit.Error())
		}
		e.Err = errors.New(overdue(e.Phase, d.limit) + added)
	}
	return &e, limit != nil
}

func endpointOf(ctx context.Context, t transport.Transport, h inventory.Host) (string, error) {
	if r, ok := t.(transport.Resolver); ok {
		return r.Endpoint(ctx, h)
	}
	return net.JoinHostPort(cmp.Or(h.Address, h.Name), strconv.Itoa(h.Port)), nil
}
