// Package events carries events from calls to hooks. Each set of hooks has a bounded
// queue and a goroutine of its own, so a slow hook never stalls a call.
//
// A queue's lock is held with no other lock of this package, and never during a hook.
package events

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	// maxQueued is the room for Start and Phase events, which a Result repeats. The
	// other kinds have twice as much.
	maxQueued = 16 << 10
	// flushWithin is how long Close lets hooks catch up.
	flushWithin = time.Second
	// batchFor lets events gather, so that a busy client wakes its hooks seldom.
	batchFor = time.Millisecond
)

// A Kind is one of the hooks of runner.Hooks.
type Kind uint8

// The kinds.
const (
	Start Kind = iota
	Result
	Phase
	Retry
	Kill
	Quiet
	Closed
	kinds
)

// Hooks holds a function, or nil, for each kind.
type Hooks [kinds]func(Event)

// An Event is a runner.Event in the small form in which it is queued.
type Event struct {
	Source  *Source
	Kind    Kind
	Attempt int32
	Age     time.Duration
	Phase   transport.Phase
	Via     string
	Detail  *Detail // nil for Start and Phase
}

// A Source is what all the events of one call share. It must not point to the call,
// or a slow hook would keep the call's output in memory.
type Source struct {
	ID       uint64
	Host, Op string
	Address  string
	Start    time.Time
	Context  context.Context
	Cancel   context.CancelCauseFunc // ends the call if a hook panics
}

// A Detail is what only the rarer kinds carry.
type Detail struct {
	Err        error
	Quiet      time.Duration
	LastLine   string
	OutputOpen bool
	Phases     []PhaseTime
}

// A PhaseTime says when a phase began.
type PhaseTime struct {
	Phase transport.Phase
	Via   string
	Start time.Time
}

// A Bus delivers events to sets of hooks. It is safe for concurrent use.
type Bus struct {
	queues   []*queue
	dropped  atomic.Int64
	panicked atomic.Pointer[streams.Error] // the first panic of a hook
}

// A queue feeds one set of hooks.
type queue struct {
	bus   *Bus
	hooks Hooks
	wake  chan struct{}
	flush chan struct{} // closed to deliver the rest and end
	stop  context.CancelFunc
	done  chan struct{}

	mu     sync.Mutex
	events []Event
}

// NewBus starts a goroutine for each set of hooks, which [Bus.Close] ends.
func NewBus(sets []Hooks, tracker *tasks.Tracker) *Bus {
	b := &Bus{}
	for _, hooks := range sets {
		ctx, stop := context.WithCancel(context.Background())
		q := &queue{bus: b, hooks: hooks, stop: stop, wake: make(chan struct{}, 1), flush: make(chan struct{}), done: make(chan struct{})}
		b.queues = append(b.queues, q)
		go func() {
			defer close(q.done)
			err := tracker.Guard(ctx, tasks.Name{Op: "event hook"}, watchdog.Limits{Total: watchdog.Never, Grace: tasks.ReturnWithin}, q.run)
			if goexit, ok := errors.AsType[*watchdog.PanicError](err); ok {
				b.panicked.CompareAndSwap(nil, &streams.Error{Name: "event hook", Err: goexit})
			}
		}()
	}
	return b
}

// HasHooks reports whether there is any set of hooks.
func (b *Bus) HasHooks() bool { return len(b.queues) > 0 }

// Wants reports whether any set has a hook for kind.
func (b *Bus) Wants(kind Kind) bool {
	return slices.ContainsFunc(b.queues, func(q *queue) bool { return q.hooks[kind] != nil })
}

// Dropped returns how many events the hooks have been too slow for.
func (b *Bus) Dropped() int64 { return b.dropped.Load() }

// Send queues e for each set that wants it and has room. It never waits for a hook.
func (b *Bus) Send(e Event) {
	room := maxQueued
	if e.Kind != Start && e.Kind != Phase {
		room *= 2
	}
	for _, q := range b.queues {
		if q.hooks[e.Kind] == nil {
			continue
		}
		q.mu.Lock()
		length := len(q.events)
		if length < room {
			q.events = append(q.events, e)
		} else {
			b.dropped.Add(1)
		}
		q.mu.Unlock()
		if length == 0 {
			select {
			case q.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (q *queue) run(ctx context.Context, _ watchdog.Progress) error {
	var batch []Event
	for last := false; !last; {
		select {
		case <-q.wake:
			select {
			case <-time.After(batchFor):
			case <-q.flush:
			}
		case <-q.flush:
			last = true
		}
		q.mu.Lock()
		batch, q.events = q.events, batch[:0]
		q.mu.Unlock()
		for _, e := range batch {
			if ctx.Err() == nil {
				q.deliver(e)
			} else {
				q.bus.dropped.Add(1)
			}
		}
		clear(batch)
	}
	return nil
}

func (q *queue) deliver(e Event) {
	defer func() {
		if v := recover(); v != nil {
			failure := &streams.Error{Name: "event hook", Err: &watchdog.PanicError{Value: v, Stack: debug.Stack()}}
			q.bus.panicked.CompareAndSwap(nil, failure)
			e.Source.Cancel(failure)
		}
	}()
	q.hooks[e.Kind](e)
}

// Close delivers what it can within a second, and returns the first panic of a hook.
func (b *Bus) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, flushWithin)
	defer cancel()
	for _, q := range b.queues {
		close(q.flush)
	}
	for _, q := range b.queues {
		select {
		case <-q.done:
		case <-ctx.Done():
		}
		q.stop()
	}
	for _, q := range b.queues {
		<-q.done
		q.mu.Lock()
		b.dropped.Add(int64(len(q.events)))
		q.events = nil
		q.mu.Unlock()
	}
	if failure := b.panicked.Load(); failure != nil {
		return failure
	}
	return nil
}
