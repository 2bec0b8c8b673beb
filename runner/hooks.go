package runner

import (
	"context"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// Hooks is a set of optional functions that are told what a [Client] does.
//
// They are called one at a time, in order, from a goroutine of their own, so a
// slow one never stalls an operation. When 16,384 events are waiting, further
// starts and phases are dropped, and at twice that any event; [Stats] counts them.
// A hook that panics fails the event's operation if that is still under way, and
// [Client.Close] reports it. Close gives hooks a second to catch up.
type Hooks struct {
	// Start and Result are an operation's first and last events.
	Start, Result func(Event)
	// Phase is called as each phase begins. Each attempt to connect begins with
	// [transport.PhaseDial].
	Phase func(Event)
	// Retry says that an attempt has failed with Err, and that another will follow.
	Retry func(Event)
	// Kill says that the command is being ended, because of Err. If it turns out
	// to have exited already, nothing is ended, and the Result event follows as usual.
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
	// OutputOpen is [Result.OutputOpen], for the Result of a command.
	OutputOpen bool
	// Phases is the whole course of the operation, for Result, so that it can be
	// traced even if earlier events were dropped. Past 256, the middle is left out.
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

// A story is what events need of an operation. They do not point to the operation
// itself, or a slow hook would keep its output in memory.
type story struct {
	id         uint64
	host, name string
	start      time.Time
	caller     context.Context
	abort      context.CancelCauseFunc

	// The operation's mu guards these until its result is announced.
	phases []PhaseTime
	quiet  *time.Timer
	killed bool
	result remark
}

func (op *operation) announceStart() {
	events := &op.client.events
	if len(events.queues) == 0 {
		return
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	op.story = &story{
		id: op.id, host: hosttext.Line(op.host.Name), name: op.name, start: op.start, caller: op.caller, abort: op.abort,
		phases: make([]PhaseTime, 0, 8),
	}
	op.announce(startHook, 0, nil)
	if events.wantQuiet {
		op.story.quiet = time.AfterFunc(events.quietAfter, op.announceQuiet)
	}
}

func (op *operation) announceResult(err error) {
	if effect := effectOf(err); effect == transport.Stopped || effect == transport.Survivors {
		op.announceKill(err) // in case the host did it, or the call came back first
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	if s := op.story; s != nil {
		s.result = remark{err: err, phases: s.phases, outputOpen: op.outputOpen}
		op.announce(resultHook, time.Since(op.start), &s.result)
		if s.quiet != nil {
			s.quiet.Stop()
		}
	}
	op.over, op.story = true, nil
}

// announce queues an event. The caller holds mu, which keeps events in order.
func (op *operation) announce(hook hookName, age time.Duration, r *remark) {
	op.client.events.send(notice{story: op.story, hook: hook, attempt: int32(op.attempt), age: age, phase: op.shownPhase(), via: op.via, remark: r})
}

// shownPhase returns the phase that the operation is taken to be in. The caller holds mu.
func (op *operation) shownPhase() transport.Phase {
	if op.assumed {
		return op.phaseOfWork
	}
	return op.phase
}

// announcePhase is called with mu held.
func (op *operation) announcePhase(now time.Time) {
	s := op.story
	if s == nil {
		return
	}
	if len(s.phases) == maxHistory { // the first and the latest say most
		s.phases = slices.Delete(s.phases, maxHistory/2, maxHistory/2+1)
	}
	s.phases = append(s.phases, PhaseTime{op.phase, hosttext.Line(op.via), now})
	op.announce(phaseHook, now.Sub(op.start), nil)
}

// announceRetry is called with mu held.
func (op *operation) announceRetry(err error) {
	if op.story != nil {
		op.announce(retryHook, time.Since(op.start), &remark{err: op.attemptError(err)})
	}
}

func (op *operation) announceKill(why error) {
	op.mu.Lock()
	defer op.mu.Unlock()
	if s := op.story; s != nil && !s.killed && op.shownPhase() == transport.PhaseCommand && op.kills() {
		s.killed = true
		op.announce(killHook, time.Since(op.start), &remark{err: why})
	}
}

// kills reports whether to end the operation is to end a command. It is not for a
// job, which runs on, or for a Raw command, which nothing can end.
func (op *operation) kills() bool { return op.name == "run" && !op.command.Raw }

// announceQuiet reports the operation if that is due, and sets when to look again.
func (op *operation) announceQuiet() {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.story == nil {
		return
	}
	after, now := op.client.events.quietAfter, time.Now()
	if quiet := op.quiet(now); quiet < after {
		after -= quiet
	} else {
		op.announce(quietHook, now.Sub(op.start), &remark{err: op.attemptError(op.lastError), quiet: quiet, lastLine: op.lastLine()})
	}
	op.story.quiet.Reset(after)
}
