package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A turn is one call of the caller's code by Each. The operations of that code
// find it in their context, through any wrapper, and tell it how long they may need
// to wind up, when they are only queueing, and whether they reached the host.
type turn struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	outer  *turn // of the Each that this one runs within
	over   *turnOver

	mu       sync.Mutex
	progress watchdog.Progress
	grace    time.Duration
	open     int  // operations under way
	queueing int  // those of them in the queue
	reached  bool // one that has ended may have had an effect

	timer *time.Timer // nil without a limit
	left  time.Duration
	since time.Time // when the clock last started; zero while it stands
}

// A turnOver is why a turn's context ends at its limit.
type turnOver struct{ limit time.Duration }

func (e *turnOver) Error() string        { return fmt.Sprintf("the host was not done within %v", e.limit) }
func (e *turnOver) Is(target error) bool { return target == context.DeadlineExceeded }

type turnKey struct{}

func turnOf(ctx context.Context) *turn {
	t, _ := ctx.Value(turnKey{}).(*turn)
	return t
}

func newTurn(ctx context.Context, limit time.Duration) *turn {
	t := &turn{outer: turnOf(ctx), over: &turnOver{limit}, left: limit, since: time.Now()}
	t.ctx, t.cancel = context.WithCancelCause(context.WithValue(ctx, turnKey{}, t))
	if limit != watchdog.Never {
		t.timer = time.AfterFunc(limit, func() { t.cancel(t.over) })
	}
	return t
}

// take calls fn under dog, and ends the turn.
func (t *turn) take(dog watchdog.Watchdog, name string, fn func(context.Context) error) error {
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.timer != nil {
			t.timer.Stop()
			t.timer = nil
		}
		t.cancel(nil)
	}()
	limits := watchdog.Limits{Total: watchdog.Never, Grace: closeWithin}
	return dog.Do(t.ctx, name, limits, func(ctx context.Context, p watchdog.Progress) error {
		t.mu.Lock()
		t.progress = p
		t.mu.Unlock()
		return fn(ctx)
	})
}

// expired reports whether err is owed to the turn's limit.
func (t *turn) expired(err error) bool {
	return errors.Is(context.Cause(t.ctx), t.over) && (errors.Is(err, t.over) || errors.Is(err, context.Canceled))
}

// touched reports whether any operation may have had an effect.
func (t *turn) touched() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reached || t.open > 0
}

// update applies change to t and the turns around it. A turn's clock stands while
// it has operations, and all of them are queueing.
func (t *turn) update(change func(*turn)) {
	for ; t != nil; t = t.outer {
		t.mu.Lock()
		change(t)
		switch waiting := t.open > 0 && t.queueing == t.open; {
		case t.timer == nil:
		case waiting && !t.since.IsZero():
			t.timer.Stop()
			t.left, t.since = t.left-time.Since(t.since), time.Time{}
		case !waiting && t.since.IsZero():
			t.timer.Reset(t.left)
			t.since = time.Now()
		}
		t.mu.Unlock()
	}
}

// A share is one operation's part in a turn. Nil is that of one outside Each.
type share struct {
	turn *turn

	mu           sync.Mutex
	queued, left bool
}

// joinTurn begins an operation that needs grace to wind up.
func joinTurn(ctx context.Context, grace time.Duration) *share {
	t := turnOf(ctx)
	if t == nil {
		return nil
	}
	t.update(func(t *turn) {
		t.open++
		if grace > t.grace {
			t.grace = grace
			t.progress.Enter("", watchdog.Limits{Grace: grace + closeWithin})
		}
	})
	return &share{turn: t}
}

// enter notes the operation's phase.
func (s *share) enter(phase transport.Phase) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if queued := phase == transport.PhaseQueue; queued != s.queued && !s.left {
		s.queued = queued
		s.turn.update(func(t *turn) {
			if queued {
				t.queueing++
			} else {
				t.queueing--
			}
		})
	}
}

// leave ends the operation, with the error that it returns.
func (s *share) leave(err *error) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left = true
	s.turn.update(func(t *turn) {
		t.open--
		if s.queued {
			t.queueing--
		}
		t.reached = t.reached || effectOf(*err) != transport.NotStarted
	})
}
