package call

import (
	"context"
	"errors"
	"time"

	"github.com/inhaul/inhaul/internal/backoff"
	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/transport"
)

const (
	// maxFailures is how many new connections may fail before the work starts.
	maxFailures = 3
	// staleAfter is the least time that a reused connection gets to open a session
	// before it is taken to have died unnoticed.
	staleAfter = 3 * time.Second
)

var errStale = errors.New("a pooled connection did not answer")

// An attempt is the state of a call's latest try.
type attempt struct {
	number      int            // counted from 1
	previousErr error          // why the one before failed, until the host answers
	slot        *pool.Slot     // while the driver has the work
	look        transport.Look // while a command runs, if the driver can diagnose it
	mayHaveRun  bool           // a driver got the work, and has not said that it never started
	exit        Exit
	err         error // of the last attempt, once that has returned
}

// effect returns what became of the work, where no error from the driver says so.
func (a *attempt) effect(succeeded bool) transport.Effect {
	switch {
	case succeeded && a.exit.Killed != nil:
		return *a.exit.Killed
	case succeeded:
		return transport.Exited
	case a.mayHaveRun:
		return transport.Unknown
	}
	return transport.NotStarted
}

// retry does the work, and does it again for as long as it has certainly not started
// and another attempt could help. The call's limits bound the whole.
func (c *Call) retry(ctx context.Context, p Plan) error {
	request := pool.Request{Host: c.host, ConnectLimit: c.Limits.Connect, FailWithDial: c.Limits.WaitForHost > 0, Observer: (*poolObserver)(c)}
	var pause backoff.Backoff
	for failures := 0; ; {
		slot, err := c.group.Pool.Acquire(ctx, request)
		if err != nil {
			err = dialError(err)
			if ctx.Err() != nil || !c.waitsForHost(err) {
				return err
			}
			c.nextAttempt(err)
			c.enter(transport.PhaseDial, "")
			if pause.Sleep(ctx, 500*time.Millisecond, 10*time.Second) != nil {
				return transport.Interrupted(ctx, transport.PhaseDial, transport.NotStarted)
			}
			continue
		}

		err = c.try(ctx, slot, p.Work)
		health := healthAfter(err)
		freedDescriptors := pool.OutOfDescriptors(err) && c.group.Pool.CloseIdle()
		crowded := slot.Release(health)
		couldHelp := health != pool.Healthy || freedDescriptors || c.waitsForHost(err) && c.failedToConnect(err)
		if !couldHelp || ctx.Err() != nil || EffectOf(err) != transport.NotStarted || p.Repeatable != nil && !p.Repeatable() {
			return err
		}
		// A connection that was full, or had died in the pool, says nothing about the host.
		hostFailed := !freedDescriptors && !crowded && (!slot.Reused || c.failedToConnect(err))
		if hostFailed {
			failures++
			if failures >= maxFailures && !c.waitsForHost(err) {
				return err
			}
		}
		c.nextAttempt(err)
		switch {
		case crowded: // the connection was good, so the next one gets a whole connect limit
			c.locked(func() { c.clock.spent[connectBudget] = 0 })
		case hostFailed || freedDescriptors:
			c.enter(c.pausePhase(err), "")
			_ = pause.Sleep(ctx, 50*time.Millisecond, 10*time.Second) // Acquire reports an ended ctx
		}
	}
}

// waitsForHost reports whether err is one that the WaitForHost limit retries.
func (c *Call) waitsForHost(err error) bool {
	return c.Limits.WaitForHost > 0 &&
		(errors.Is(err, transport.ErrUnreachable) || errors.Is(err, transport.ErrTimeout) || errors.Is(err, transport.ErrLost))
}

// failedToConnect reports whether err is that of a driver which connects only when it has
// work, as one that runs a program does, and could not.
func (c *Call) failedToConnect(err error) bool {
	return c.kind != Forward && errors.Is(err, transport.ErrUnreachable) && transport.ErrorOf(err).Phase == transport.PhaseDial
}

// pausePhase returns the phase whose limit covers the pause after a session failed with err.
func (c *Call) pausePhase(err error) transport.Phase {
	if c.waitsForHost(err) {
		return transport.PhaseDial
	}
	return transport.PhaseSession
}

// nextAttempt records why the call is about to try again.
func (c *Call) nextAttempt(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempt.previousErr = err
	c.logEvent(events.Retry, &events.Detail{Err: c.named(err)})
	c.attempt.number++
}

// healthAfter returns what an attempt's error shows about its connection.
func healthAfter(err error) pool.Health {
	e, ok := errors.AsType[*transport.Error](err)
	switch {
	case err == nil:
		return pool.Healthy
	case !ok:
		return pool.Broken
	case e.Effect == transport.NotStarted && errors.Is(err, transport.ErrBusy):
		return pool.Full
	case e.Kind == transport.ErrLost:
		return pool.Dead
	case e.Effect == transport.Unknown, e.Kind == transport.ErrTimeout && e.Phase == transport.PhaseSession:
		return pool.Broken
	}
	return pool.Healthy
}

// try does the work once, on slot's connection.
func (c *Call) try(ctx context.Context, slot *pool.Slot, work Work) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if began := c.beginAttempt(slot); !began {
		return transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	}
	if slot.Reused {
		defer c.cancelIfStale(slot, cancel).Stop()
	}
	err := slot.Conn.Err()
	if err != nil {
		err = lostBeforeStart(transport.NotStarted, errtext.New(Reason(err), err))
	} else {
		err = work(transport.WithTrace(ctx, c.trace()), slot)
	}
	switch cause := context.Cause(ctx); {
	case err != nil && errors.Is(cause, errStale):
		err = lostBeforeStart(EffectOf(err), errStale)
	case belongsToCause(err, cause):
		err = transport.Interrupted(ctx, "", transport.Unknown)
	}
	c.locked(func() {
		c.attempt.slot, c.attempt.look, c.attempt.mayHaveRun = nil, nil, EffectOf(err) != transport.NotStarted
	})
	return err
}

// beginAttempt records that the driver gets the work, unless the call has ended.
func (c *Call) beginAttempt(slot *pool.Slot) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enterLocked(transport.PhaseSession, "")
	if c.clock.ctx.Err() != nil {
		return false
	}
	c.attempt.slot, c.attempt.mayHaveRun = slot, true
	c.clock.assumeWork()
	return true
}

// cancelIfStale ends an attempt whose reused connection is slow to open a session.
// It decides under the lock, so that it cannot cross with the command's start.
func (c *Call) cancelIfStale(slot *pool.Slot, cancel context.CancelCauseFunc) *time.Timer {
	return time.AfterFunc(min(max(staleAfter, 3*slot.DialTime), c.Limits.Start/2), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.attempt.slot == slot && !c.clock.silent && c.clock.phase == transport.PhaseSession {
			cancel(errStale)
		}
	})
}

// trace returns the hooks for the driver. Other kinds of call run commands too, but
// those are the library's own scripts, of which the caller is told nothing.
func (c *Call) trace() *transport.Trace {
	t := &transport.Trace{Phase: c.enter}
	if c.kind == Command {
		t.Running = func(look transport.Look) { c.locked(func() { c.attempt.look = look }) }
		t.OutputOpen = func() { c.locked(func() { c.attempt.exit.OutputOpen = true }) }
		t.Signaled = func() { c.locked(func() { c.attempt.exit.Signaled = true }) }
	}
	return t
}

// A poolObserver makes a call follow the phases of the dial that it waits for, so that
// its own limits apply.
type poolObserver Call

func (o *poolObserver) Enter(phase transport.Phase, via string) { (*Call)(o).enter(phase, via) }

func (o *poolObserver) Retrying(err error) { (*Call)(o).nextAttempt(dialError(err)) }

func (o *poolObserver) Connected(dialTime time.Duration, granted bool) {
	c := (*Call)(o)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempt.previousErr = nil
	if granted {
		return
	}
	if spent := c.clock.countAsQueue(dialTime); spent {
		c.enterLocked(transport.PhaseQueue, "")
	}
}
