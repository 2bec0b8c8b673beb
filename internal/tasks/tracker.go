// Package tasks owns the goroutines of one runner.Client. Drivers, and the caller's
// readers, writers and hooks, all run through a [Tracker] under a watchdog, so none
// can hold up a call, and one that is abandoned can be named.
//
// No lock of this package is held while another is taken.
package tasks

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// Every call returns within its grace limit plus 2 s. A driver may use
// transport.Settle of that. Each layer above it gets a little more, so that the
// innermost one, which knows most, is the one that reports.
const (
	// AbandonAfter is how long after the grace limit a call waits for its driver.
	AbandonAfter = transport.Settle + 200*time.Millisecond
	// CloseWithin is how long after the grace limit Close and Each wait for a call.
	CloseWithin = transport.Settle + 400*time.Millisecond
	// ReturnWithin is the grace of a function that is not told to stop, such as a
	// Write. It only spares one that is about to return.
	ReturnWithin = 2 * time.Millisecond

	// minCleanup is the least time that a cleanup gets while the Client closes.
	minCleanup = 50 * time.Millisecond
)

// A Name says what a task is, such as "web1: run".
type Name struct{ Host, Op string }

func (n Name) String() string {
	if n.Host == "" {
		return n.Op
	}
	return n.Host + ": " + n.Op
}

// A Task is a function that has not returned.
type Task struct {
	Name
	Start     time.Time
	abandoned bool
}

// A Tracker runs functions, and lists them until they return.
type Tracker struct {
	custom, builtin watchdog.Watchdog

	bounded  counter // calls, dials and cleanups, which all end on time
	running  counter // the tasks, which may have been abandoned
	deadline atomic.Pointer[time.Time]

	mu    sync.Mutex
	tasks map[*Task]struct{}
}

// NewTracker returns a Tracker whose Watch uses custom, or the default watchdog if that is nil.
func NewTracker(custom watchdog.Watchdog) *Tracker {
	if custom == nil {
		custom = watchdog.New()
	}
	return &Tracker{custom: custom, builtin: watchdog.New(), tasks: map[*Task]struct{}{}}
}

// Watch runs a call or a dial under the user's watchdog.
func (t *Tracker) Watch(ctx context.Context, name Name, limits watchdog.Limits, fn watchdog.Func) error {
	return t.run(ctx, t.custom, name, limits, fn)
}

// Guard runs a small step, such as one Write, which the user's watchdog does not see.
func (t *Tracker) Guard(ctx context.Context, name Name, limits watchdog.Limits, fn watchdog.Func) error {
	return t.run(ctx, t.builtin, name, limits, fn)
}

func (t *Tracker) run(ctx context.Context, w watchdog.Watchdog, name Name, limits watchdog.Limits, fn watchdog.Func) error {
	task := &Task{Name: name, Start: time.Now()}
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		task.abandoned = true // matters only if it is still listed
	}()
	return w.Do(ctx, name.String(), limits, func(ctx context.Context, p watchdog.Progress) error {
		t.mu.Lock()
		t.tasks[task] = struct{}{}
		t.mu.Unlock()
		t.running.add(1)
		defer func() {
			t.mu.Lock()
			delete(t.tasks, task)
			t.mu.Unlock()
			t.running.add(-1)
		}()
		return fn(ctx, p)
	})
}

// Add counts work that [Tracker.Wait] waits for, as on a [sync.WaitGroup].
func (t *Tracker) Add(delta int) { t.bounded.add(delta) }

// Wait returns when all counted work has ended, or ctx has.
func (t *Tracker) Wait(ctx context.Context) { t.bounded.wait(ctx) }

// Go runs fn, which must end on time, in a goroutine that Wait waits for.
func (t *Tracker) Go(fn func()) {
	t.Add(1)
	go func() {
		defer t.Add(-1)
		fn()
	}()
}

// Cleanup runs fn in the background, for a limited time. It calls then, if that is
// not nil, once fn has returned or been abandoned.
func (t *Tracker) Cleanup(name Name, fn, then func()) {
	t.Go(func() {
		limits := watchdog.Limits{Total: transport.Settle, Grace: time.Nanosecond}
		if deadline := t.deadline.Load(); deadline != nil {
			limits.Total = min(max(time.Until(*deadline)-2*minCleanup, minCleanup), limits.Total)
		}
		_ = t.Guard(context.Background(), name, limits, func(context.Context, watchdog.Progress) error {
			fn()
			return nil
		})
		if then != nil {
			then()
		}
	})
}

// SetDeadline makes later cleanups end before deadline.
func (t *Tracker) SetDeadline(deadline time.Time) { t.deadline.Store(&deadline) }

// Stuck gives the tasks a moment more to return, and names those that do not.
func (t *Tracker) Stuck(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	t.running.wait(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	var names []string
	for task := range t.tasks {
		names = append(names, task.String())
	}
	slices.Sort(names)
	return names
}

// Abandoned lists the tasks that still run after their watchdog has returned.
func (t *Tracker) Abandoned() []Task {
	t.mu.Lock()
	defer t.mu.Unlock()
	var abandoned []Task
	for task := range t.tasks {
		if task.abandoned {
			abandoned = append(abandoned, *task)
		}
	}
	return abandoned
}

// FiredLimit returns the limit with which a watchdog ended watched, the child that
// it made of parent, or nil. A limit inherited from parent is another task's.
func FiredLimit(parent, watched context.Context) *watchdog.LimitError {
	if watched == nil {
		return nil
	}
	limit, ok := errors.AsType[*watchdog.LimitError](context.Cause(watched))
	if !ok || errors.Is(context.Cause(parent), limit) {
		return nil
	}
	return limit
}

// A counter is a WaitGroup whose wait can be canceled.
type counter struct {
	mu   sync.Mutex
	n    int
	zero chan struct{} // made by a waiter, and closed when n reaches zero
}

func (c *counter) add(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.n += delta; c.n == 0 && c.zero != nil {
		close(c.zero)
		c.zero = nil
	}
}

func (c *counter) wait(ctx context.Context) {
	c.mu.Lock()
	if c.n == 0 {
		c.mu.Unlock()
		return
	}
	if c.zero == nil {
		c.zero = make(chan struct{})
	}
	zero := c.zero
	c.mu.Unlock()
	select {
	case <-zero:
	case <-ctx.Done():
	}
}
