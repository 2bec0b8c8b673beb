package runner

import (
	"context"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// Hooks is a set of optional functions that are told what a [Client] does.
//
// They are called one at a time, in order, from a goroutine of their own, so a
// slow one never stalls an operation. When 16,384 events are waiting, further ones
// are dropped and counted in [Stats]. A hook that panics fails the event's
// operation if that is still under way, and [Client.Close] reports it. Close
// delivers what is waiting, within its bound.
type Hooks struct {
	// Start and Result are an operation's first and last events.
	Start, Result func(Event)
	// Phase is called as each phase begins. Each attempt to connect begins with
	// [transport.PhaseDial].
	Phase func(Event)
	// Retry says that an attempt has failed with Err, and that another will follow.
	Retry func(Event)
	// Kill says that the command is being ended, because of Err.
	Kill func(Event)
	// Quiet reports an operation that has been silent: see [WithQuietAfter].
	Quiet func(Event)
}

// An Event is one moment of an operation. It holds no secret, and its text is safe
// to print.
type Event struct {
	Time     time.Time
	ID       uint64 // of the operation, as in [Activity]
	Host, Op string
	Phase    transport.Phase
	Via      string        // the jump host that the phase concerns, if any
	Attempt  int           // counted from 1
	Age      time.Duration // of the operation
	Err      error         // for Retry, Kill and Result; for Quiet, the last attempt's

	Quiet    time.Duration // for Quiet
	LastLine string        // for Quiet
	// Phases is the whole course of the operation, for Result, so that it can be
	// traced even if earlier events were dropped.
	Phases []PhaseTime

	// Context is the one that the operation was called with, for its values. It
	// may have ended.
	Context context.Context `json:"-"`
}

// A PhaseTime says when a phase began. It lasted until the next one, or the end.
type PhaseTime struct {
	Phase transport.Phase
	Via   string
	Start time.Time
}

// maxHistory bounds the phases kept for a host that is waited for all day.
const maxHistory = 256

type hookName uint8

const (
	startHook hookName = iota
	resultHook
	phaseHook
	retryHook
	killHook
	quietHook
	hookCount
)

func (h Hooks) table() [hookCount]func(Event) {
	return [...]func(Event){h.Start, h.Result, h.Phase, h.Retry, h.Kill, h.Quiet}
}

// observe announces the operation's start, and returns a function that announces
// its result.
func (op *operation) observe() func(*error) {
	events := &op.client.events
	if len(events.queues) == 0 {
		return func(*error) {}
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	op.history = make([]PhaseTime, 0, 8)
	op.announce(startHook, op.start, nil)
	var quiet *time.Timer
	if events.quietAfter > 0 {
		quiet = time.AfterFunc(events.quietAfter, func() {
			op.mu.Lock()
			defer op.mu.Unlock()
			if !op.over {
				quiet.Reset(op.announceQuiet())
			}
		})
	}
	return func(err *error) {
		if effect := effectOf(*err); effect == transport.Stopped || effect == transport.Survivors {
			op.announceKill() // in case the call came back before that had its turn
		}
		op.mu.Lock()
		defer op.mu.Unlock()
		op.announce(resultHook, time.Now(), &remark{err: *err, phases: op.history})
		if op.over = true; quiet != nil {
			quiet.Stop()
		}
	}
}

// announce queues an event. The caller holds mu, which keeps events in order.
func (op *operation) announce(hook hookName, now time.Time, r *remark) {
	if !op.over {
		op.client.events.send(notice{op: op, hook: hook, attempt: int32(op.attempt), age: now.Sub(op.start), phase: op.phase, via: op.via, remark: r})
	}
}

func (op *operation) announcePhase(now time.Time) {
	if op.history == nil {
		return
	}
	if len(op.history) < maxHistory && !op.over {
		op.history = append(op.history, PhaseTime{op.phase, op.via, now})
	}
	op.announce(phaseHook, now, nil)
}

func (op *operation) announceRetry(err error) {
	op.announce(retryHook, time.Now(), &remark{err: op.attemptError(err)})
}

func (op *operation) announceKill() {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.phase == transport.PhaseCommand && !op.killing && op.ctx.Err() != nil {
		op.killing = true
		op.announce(killHook, time.Now(), &remark{err: context.Cause(op.ctx)})
	}
}

// announceQuiet reports the operation if it is due, and returns when to look again.
func (op *operation) announceQuiet() time.Duration {
	after, now := op.client.events.quietAfter, time.Now()
	quiet := op.quiet(now)
	if quiet < after {
		return after - quiet
	}
	op.announce(quietHook, now, &remark{err: op.attemptError(op.lastError), quiet: quiet, lastLine: op.lastLine()})
	return after
}
