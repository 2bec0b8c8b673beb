package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// cleanupLimit is how long an interrupted dial may take to clean up and say what it
// saw. Only code that ignores its context uses all of it.
const cleanupLimit = 500 * time.Millisecond

var errClosed = errors.New("the transport is closed")

// Dial implements [transport.Transport]. The result is a [transport.Tunneler].
func (t *Transport) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	c, err := t.dial(ctx, host)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (t *Transport) dial(ctx context.Context, host inventory.Host) (*conn, *transport.Error) {
	return bounded(ctx, t, func(ctx context.Context) (*conn, *transport.Error) {
		r, err := t.route(ctx, host)
		if err != nil {
			return nil, err
		}
		if transport.Unshared(ctx) {
			for hop := r; hop != nil; hop = hop.jump {
				hop.owner = r
			}
		}
		t.jumps.applyResets(r)
		return t.connect(ctx, r)
	}, func(late *conn) { _ = late.Close() })
}

// bounded calls f, and returns soon after ctx ends or t closes, even if f is stuck in a
// callback or a file system. A result that comes too late goes to discard.
func bounded[T any](ctx context.Context, t *Transport, f func(context.Context) (T, *transport.Error), discard func(T)) (T, *transport.Error) {
	type result struct {
		value T
		err   *transport.Error
	}
	var zero T
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.ctx, func() { cancel(errClosed) })()
	if t.ctx.Err() != nil {
		cancel(errClosed)
	}
	phases := &progress{phase: transport.PhaseDial}
	if ctx.Err() != nil {
		return zero, phases.interrupted(ctx)
	}
	defer phases.subscribe(ctx)()

	done, abandoned := make(chan result), make(chan struct{})
	t.tasks.spawn(func() {
		var r result
		failure := errors.New("a callback ended its goroutine")
		defer func() {
			if failure != nil {
				r.err = phases.annotate(notStarted(transport.ErrLocal, "", failure))
			}
			select {
			case done <- r:
			case <-abandoned:
				if r.err == nil {
					discard(r.value)
				}
			}
		}()
		defer recovered(&failure)
		r.value, r.err = f(phases.trace(ctx))
		failure = nil
	})
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
	}
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(cleanupLimit):
		close(abandoned)
		return zero, phases.interrupted(ctx)
	}
}

// connect reaches the end of r and logs in.
func (t *Transport) connect(ctx context.Context, r *route) (*conn, *transport.Error) {
	c, err := t.tryRoute(ctx, r)
	if err != nil && err.Via == "" && (err.Kind != transport.ErrConfig || r.name != "") {
		err.Via = r.via()
		if r.name != "" {
			err.Err = jumpHostError(err.Err)
		}
	}
	return c, err
}

func (t *Transport) tryRoute(ctx context.Context, r *route) (*conn, *transport.Error) {
	for attempt := 1; ; attempt++ {
		login, err := t.newLogin(ctx, r)
		if err != nil {
			return nil, err
		}
		c, err := t.attempt(ctx, r, login)
		// As with ssh, only reaching the server is tried again, a second apart.
		again := err != nil && err.Phase == transport.PhaseDial && (err.Kind == transport.ErrUnreachable || err.Kind == transport.ErrTimeout)
		if !again || attempt >= r.settings.ConnectionAttempts || ctx.Err() != nil || err.Via != "" {
			return c, err
		}
		if !pause(ctx, time.Second) {
			return nil, withLastAttempt(abort.Error(ctx, transport.PhaseDial, transport.NotStarted), err.Err)
		}
	}
}

func (t *Transport) attempt(ctx context.Context, r *route, login *login) (*conn, *transport.Error) {
	trust, err := t.trust(ctx, r)
	if err != nil {
		return nil, err
	}
	h := &handshake{route: r, login: login, trust: trust, refusals: &t.refusals}
	if r.name != "" {
		h.credentials = login.digest()
		if err := t.refusals.recall(ctx, h); err != nil {
			return nil, err
		}
	}
	// ConnectTimeout covers everything up to the banner. The caller's own limit still holds.
	untilBanner, cancel := ctx, context.CancelFunc(func() {})
	if r.settings.ConnectTimeout > 0 {
		untilBanner, cancel = context.WithTimeoutCause(ctx, r.settings.ConnectTimeout, connectTimeout(r.settings.ConnectTimeout))
	}
	defer cancel()
	stream, err := t.openStream(untilBanner, r)
	if err != nil {
		return nil, err
	}
	if through, ok := stream.(*tunnel); ok {
		// If the jump host falls silent meanwhile, the error is to name it.
		defer through.conn.watch(jumpSilence, func(*transport.Error) {})()
	}
	h.wire = &wire{Conn: stream}
	c, err := h.run(ctx, untilBanner, t)
	if err != nil {
		t.refusals.record(h, err)
	}
	return c, err
}

type connectTimeout time.Duration

func (d connectTimeout) Error() string {
	return fmt.Sprintf("no answer within ssh_config's ConnectTimeout of %v", time.Duration(d))
}

func (connectTimeout) Is(target error) bool { return target == context.DeadlineExceeded }

// openStream returns a byte stream to r's server.
func (t *Transport) openStream(ctx context.Context, r *route) (net.Conn, *transport.Error) {
	if r.jump != nil {
		return t.jumps.through(ctx, r)
	}
	transport.Enter(ctx, transport.PhaseDial, r.via())
	if r.proxy != "" {
		return t.startProxy(ctx, r)
	}
	dial := t.dialer
	if dial == nil {
		// TCP's keepalives would end a silent link before LostAfter does.
		dial = (&net.Dialer{KeepAlive: -1, LocalAddr: r.bind}).DialContext
	}
	stream, err := dial(ctx, r.network(), r.hostPort())
	if deadline, ok := ctx.Deadline(); err != nil && ok && !time.Now().Before(deadline) {
		<-ctx.Done() // the socket's timer can fire just before the context's
	}
	switch {
	case err == nil && stream != nil:
		return stream, nil
	case ctx.Err() != nil:
		return nil, abort.Error(ctx, transport.PhaseDial, transport.NotStarted)
	case err == nil:
		return nil, notStarted(transport.ErrLocal, transport.PhaseDial, errors.New("the dialer returned neither a connection nor an error"))
	}
	return nil, notStarted(transport.ErrUnreachable, transport.PhaseDial, err)
}

// retryWhileBusy repeats a dial while the server has too many handshakes. It is for
// jump and secondary connections, which the runner does not pace.
func retryWhileBusy(ctx context.Context, dial func() *transport.Error) *transport.Error {
	const maxHangUps = 3
	hangUps := 0
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		err := dial()
		switch {
		case err == nil:
			return nil
		case errors.Is(err, transport.ErrBusy):
		case errors.Is(err, errNoBanner) && hangUps < maxHangUps:
			hangUps++ // a busy dropbear hangs up, but so does hosts.deny
		default:
			return err
		}
		if !pause(ctx, delay/2+rand.N(delay)) {
			stopped := withLastAttempt(abort.Error(ctx, err.Phase, transport.NotStarted), err.Err)
			stopped.Via = err.Via
			return stopped
		}
	}
}

// withLastAttempt adds to e the failure that was being retried when e occurred.
func withLastAttempt(e *transport.Error, last error) *transport.Error {
	e.Err = fmt.Errorf("%w; last attempt: %s", e.Err, last.Error())
	return e
}

// A progress remembers a dial's phase, and reports it to all who wait for it.
type progress struct {
	mu          sync.Mutex
	phase       transport.Phase
	via         string
	entered     bool
	retrying    error // the failure that is being tried again, if any
	subscribers map[*context.Context]struct{}
}

// trace returns a context whose phases go to p.
func (p *progress) trace(ctx context.Context) context.Context {
	return transport.WithTrace(ctx, &transport.Trace{Phase: func(phase transport.Phase, via string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.phase, p.via, p.entered = phase, via, true
		for subscriber := range p.subscribers {
			transport.Enter(*subscriber, phase, via)
		}
	}})
}

// subscribe reports the phases to ctx's trace, from the current one, until stop.
func (p *progress) subscribe(ctx context.Context) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.subscribers == nil {
		p.subscribers = map[*context.Context]struct{}{}
	}
	p.subscribers[&ctx] = struct{}{}
	if p.entered {
		transport.Enter(ctx, p.phase, p.via)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.subscribers, &ctx)
	}
}

// annotate gives e the current phase and hop.
func (p *progress) annotate(e *transport.Error) *transport.Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.Phase, e.Via = p.phase, p.via
	return e
}

func (p *progress) interrupted(ctx context.Context) *transport.Error {
	e := p.annotate(abort.Error(ctx, "", transport.NotStarted))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retrying != nil {
		return withLastAttempt(e, p.retrying)
	}
	return e
}

// failed records an attempt's failure, for the error of a waiter who gives up during the next.
func (p *progress) failed(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retrying = cause
}
