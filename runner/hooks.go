package runner

import (
	"context"
	"time"

	"github.com/inhaul/inhaul/internal/events"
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
	// Closed says that a tunnel or a listener has been closed, Age after it was asked for.
	// Its opening is an operation like any other.
	Closed func(Event)
}

// An Event is one moment of an operation. It holds no secret, and its text is safe
// to print.
type Event struct {
	Time     time.Time
	ID       uint64 // of the operation, as in [Activity]
	Host, Op string // Host is empty for [Client.Shutdown] and [Client.DropIdentity]
	Address  string `json:",omitempty"` // of a tunnel or a listener, such as "tcp db:5432"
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

func (h Hooks) forBus() events.Hooks {
	var set events.Hooks
	for kind, hook := range map[events.Kind]func(Event){
		events.Start: h.Start, events.Result: h.Result, events.Phase: h.Phase, events.Retry: h.Retry, events.Kill: h.Kill, events.Quiet: h.Quiet,
		events.Closed: h.Closed,
	} {
		if hook != nil {
			set[kind] = func(e events.Event) { hook(newEvent(e)) }
		}
	}
	return set
}

func newEvent(queued events.Event) Event {
	s := queued.Source
	e := Event{
		Time: s.Start.Add(queued.Age), ID: s.ID, Host: s.Host, Op: s.Op, Address: s.Address, Context: s.Context,
		Phase: queued.Phase, Via: hosttext.Line(queued.Via), Attempt: int(queued.Attempt), Age: queued.Age,
	}
	if d := queued.Detail; d != nil {
		e.Err, e.Quiet, e.LastLine, e.OutputOpen = d.Err, d.Quiet, d.LastLine, d.OutputOpen
		e.Phases = convertAll(d.Phases, func(p events.PhaseTime) PhaseTime { return PhaseTime(p) })
	}
	return e
}
