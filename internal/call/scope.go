package call

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A Scope runs one function of the caller's, such as that of Each for one host, under
// a time limit. The function's calls find the scope in their context, through any
// wrapper. They tell it how much grace they need, when they only wait in the queue,
// and whether they reached the host.
type Scope struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	outer  *Scope // of the function that this one runs within
	expiry *scopeExpiry

	mu       sync.Mutex
	progress watchdog.Progress
	grace    time.Duration
	open     int  // calls in flight
	queued   int  // those of them in the queue
	touched  bool // a call that has ended may have had an effect

	timer *time.Timer // nil without a limit
	left  time.Duration
	since time.Time // when the timer last started; zero while it is paused
}

// A scopeExpiry is the cause with which a scope's context ends at its limit.
type scopeExpiry struct{ limit time.Duration }

func (e *scopeExpiry) Error() string        { return fmt.Sprintf("the host was not done within %v", e.limit) }
func (e *scopeExpiry) Is(target error) bool { return target == context.DeadlineExceeded }

type scopeKey struct{}

func scopeOf(ctx context.Context) *Scope {
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	return s
}

// NewScope returns a scope whose limit, which may be [watchdog.Never], starts now.
func NewScope(ctx context.Context, limit time.Duration) *Scope {
	s := &Scope{outer: scopeOf(ctx), expiry: &scopeExpiry{limit}, left: limit, since: time.Now()}
	s.ctx, s.cancel = context.WithCancelCause(context.WithValue(ctx, scopeKey{}, s))
	if limit != watchdog.Never {
		s.timer = time.AfterFunc(limit, func() { s.cancel(s.expiry) })
	}
	return s
}

// Run calls fn under w, and then ends the scope.
func (s *Scope) Run(w watchdog.Watchdog, name string, fn func(context.Context) error) error {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.timer != nil {
			s.timer.Stop()
			s.timer = nil
		}
		s.cancel(nil)
	}()
	limits := watchdog.Limits{Total: watchdog.Never, Grace: tasks.CloseWithin}
	return w.Do(s.ctx, name, limits, func(ctx context.Context, p watchdog.Progress) error {
		s.mu.Lock()
		s.progress = p
		s.mu.Unlock()
		return fn(ctx)
	})
}

// NoReturn returns the error for a function that panicked, was abandoned or was never
// called, from what Run returned.
func (s *Scope) NoReturn(runErr error) *transport.Error {
	e := transport.Interrupted(s.ctx, transport.PhaseQueue, transport.NotStarted)
	if p, ok := errors.AsType[*watchdog.PanicError](runErr); ok {
		e = &transport.Error{Kind: transport.ErrLocal, Err: p}
	} else if errors.Is(runErr, watchdog.ErrAbandoned) {
		e.Phase, e.Effect, e.Err = "", transport.Unknown, fmt.Errorf("%w; %w", e.Err, watchdog.ErrAbandoned)
	}
	return e
}

// Timeout returns the function's error as a timeout if the scope's limit caused it,
// and otherwise nil.
func (s *Scope) Timeout(err error) *transport.Error {
	if !errors.Is(context.Cause(s.ctx), s.expiry) || !errors.Is(err, s.expiry) && !errors.Is(err, context.Canceled) {
		return nil
	}
	e := transport.ErrorOf(err)
	if !errors.Is(err, s.expiry) { // the function returned ctx.Err, which reads as a cancel
		e.Err = errtext.New(strings.Replace(Reason(e), context.Canceled.Error(), s.expiry.Error(), 1), s.expiry)
	}
	e.Kind, e.Limit = transport.ErrTimeout, s.expiry.limit
	return e
}

// Touched reports whether any call may have had an effect.
func (s *Scope) Touched() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.touched || s.open > 0
}

// update applies change to s and the scopes around it. A scope's timer is paused while
// it has calls, and all of them are in the queue.
func (s *Scope) update(change func(*Scope)) {
	for ; s != nil; s = s.outer {
		s.mu.Lock()
		change(s)
		switch pause := s.open > 0 && s.queued == s.open; {
		case s.timer == nil:
		case pause && !s.since.IsZero():
			s.timer.Stop()
			s.left, s.since = s.left-time.Since(s.since), time.Time{}
		case !pause && s.since.IsZero():
			s.timer.Reset(s.left)
			s.since = time.Now()
		}
		s.mu.Unlock()
	}
}

// A member is one call's part in a scope. The call's lock guards it, and a nil member
// does nothing.
type member struct {
	scope  *Scope
	queued bool
}

// join adds a call to ctx's scope, if it has one.
func join(ctx context.Context, grace time.Duration) *member {
	s := scopeOf(ctx)
	if s == nil {
		return nil
	}
	s.update(func(s *Scope) {
		s.open++
		if grace > s.grace {
			s.grace = grace
			s.progress.Enter("", watchdog.Limits{Grace: grace + tasks.CloseWithin})
		}
	})
	return &member{scope: s}
}

func (m *member) setQueued(queued bool) {
	if m == nil || queued == m.queued {
		return
	}
	m.queued = queued
	m.scope.update(func(s *Scope) {
		if queued {
			s.queued++
		} else {
			s.queued--
		}
	})
}

func (m *member) leave(effect transport.Effect) {
	if m == nil {
		return
	}
	m.setQueued(false)
	m.scope.update(func(s *Scope) {
		s.open--
		s.touched = s.touched || effect != transport.NotStarted
	})
}
