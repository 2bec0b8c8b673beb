package runner

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const (
	// freshTries is how many new connections may fail before the work starts.
	freshTries = 3
	// staleAfter is the least time that a pooled connection gets to open a session
	// before it is taken to have died unnoticed.
	staleAfter = 3 * time.Second
)

var errStale = errors.New("a pooled connection did not answer")

// attempts does w, and again for as long as it has certainly not started and
// another try could help. The budgets bound the whole.
func (op *operation) attempts(ctx context.Context, w work) error {
	var waiting backoff
	for failures := 0; ; {
		slot, err := op.client.pool.acquire(ctx, op)
		if err != nil {
			if ctx.Err() != nil || !op.awaitsHost(err) {
				return err
			}
			op.failedAttempt(err)
			op.enter(transport.PhaseDial, "")
			if !waiting.sleep(ctx, 500*time.Millisecond, 10*time.Second) {
				return transport.Interrupted(ctx, transport.PhaseDial, transport.NotStarted)
			}
			continue
		}

		err = op.try(ctx, slot, w)
		verdict := verdictOn(err)
		relieved := exhausted(err) && op.client.pool.evictIdle()
		crowded := slot.release(verdict)
		if verdict == healthy && !relieved || ctx.Err() != nil || effectOf(err) != transport.NotStarted || !op.repeatable() {
			return err
		}
		// A connection that was full, or had died in the pool, says nothing of the host.
		counts := !relieved && !slot.reused && !crowded
		if counts {
			if failures++; failures >= freshTries && !op.awaitsHost(err) {
				return err
			}
		}
		op.failedAttempt(err)
		if crowded {
			op.crowdedOut()
		} else if counts || relieved {
			op.enter(op.phaseOfWaiting(err), "")
			waiting.sleep(ctx, 50*time.Millisecond, 10*time.Second)
		}
	}
}

// phaseOfWaiting returns the phase that pays for the pause after a session's failure.
func (op *operation) phaseOfWaiting(err error) transport.Phase {
	if op.awaitsHost(err) {
		return transport.PhaseDial
	}
	return transport.PhaseSession
}

// awaitsHost reports whether err is one that the wait for a host rides out.
func (op *operation) awaitsHost(err error) bool {
	return op.limits.WaitForHost > 0 &&
		(errors.Is(err, transport.ErrUnreachable) || errors.Is(err, transport.ErrTimeout) || errors.Is(err, transport.ErrLost))
}

// try does w once, on slot's connection.
func (op *operation) try(ctx context.Context, slot *slot, w work) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if !op.handOver(slot) {
		return transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	}
	if slot.reused {
		defer op.watchForStale(slot, cancel).Stop()
	}
	err := slot.conn.Err()
	if err != nil {
		err = &transport.Error{Kind: transport.ErrLost, Phase: transport.PhaseSession, Effect: transport.NotStarted, Err: &reworded{reason(err), []error{err}}}
	} else {
		err = driversError(ctx, w(transport.WithTrace(ctx, op.trace()), slot.conn.Conn))
	}
	if err != nil && errors.Is(context.Cause(ctx), errStale) {
		err = &transport.Error{Kind: transport.ErrLost, Phase: transport.PhaseSession, Effect: effectOf(err), Err: errStale}
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	op.slot, op.look, op.mayHaveRun = nil, nil, effectOf(err) != transport.NotStarted
	return err
}

// driversError returns err, which a driver returned under ctx. The cause of ctx may
// be another operation's error, as under errgroup; what that says of its own
// command must not be taken for news of this one.
func driversError(ctx context.Context, err error) error {
	if e, ok := errors.AsType[*transport.Error](err); ok && errors.Is(context.Cause(ctx), e) {
		return transport.Interrupted(ctx, "", transport.Unknown)
	}
	return err
}

func (op *operation) trace() *transport.Trace {
	return &transport.Trace{Phase: op.enter, Running: func(look transport.Look) {
		op.mu.Lock()
		defer op.mu.Unlock()
		if op.name == "run" { // any other command is a script of ours, such as asks about a job
			op.look = look
		}
	}, OutputOpen: func() {
		op.mu.Lock()
		defer op.mu.Unlock()
		op.outputOpen = op.name == "run"
	}}
}

// watchForStale gives up on a pooled connection that opens no session in good
// time. Under the lock, so that it cannot cross with the command's start.
func (op *operation) watchForStale(slot *slot, cancel context.CancelCauseFunc) *time.Timer {
	return time.AfterFunc(min(max(staleAfter, 3*slot.dialTime), op.limits.Start/2), func() {
		op.mu.Lock()
		defer op.mu.Unlock()
		if op.slot == slot && !op.assumed && op.phase == transport.PhaseSession {
			cancel(errStale)
		}
	})
}

// A verdict is what an attempt showed about its connection.
type verdict int

const (
	healthy verdict = iota
	full            // the server had no session to spare
	broken          // not to be used again
	dead            // and the host's other connections are suspect too
)

func verdictOn(err error) verdict {
	e, ok := errors.AsType[*transport.Error](err)
	switch {
	case err == nil:
		return healthy
	case !ok:
		return broken
	case e.Effect == transport.NotStarted && errors.Is(err, transport.ErrBusy):
		return full
	case e.Kind == transport.ErrLost:
		return dead
	case e.Effect == transport.Unknown, e.Kind == transport.ErrTimeout && e.Phase == transport.PhaseSession:
		return broken
	}
	return healthy
}

func effectOf(err error) transport.Effect {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		return e.Effect
	}
	return transport.Unknown
}

// A backoff sleeps for longer each time, with jitter.
type backoff struct{ last time.Duration }

// sleep reports whether ctx outlasted it.
func (b *backoff) sleep(ctx context.Context, first, longest time.Duration) bool {
	b.last = min(max(2*b.last, first), longest)
	t := time.NewTimer(b.last/2 + rand.N(b.last/2+1))
	defer t.Stop()
	select {
	case <-t.C:
		return true
	case <-ctx.Done():
		return false
	}
}
