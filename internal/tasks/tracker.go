package runner

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// The promise is grace + 2 s. A driver may use Settle of that; the layers above
// it each get a little more, so that the innermost, which knows most, reports.
const (
	abandonAfter = transport.Settle + 200*time.Millisecond
	closeWithin  = transport.Settle + 400*time.Millisecond

	// cleanupWithin bounds the closing of a connection or a transport.
	cleanupWithin = transport.Settle
	// lastMoment is what Close keeps back from its bound, and the least that a piece
	// of cleanup gets.
	lastMoment = 50 * time.Millisecond
)

// A tracker owns a Client's goroutines. All code that is not this package's runs
// through it, under a watchdog, so that none can hold up a caller or go unnoticed.
type tracker struct {
	watchdog watchdog.Watchdog // the user's, for calls and dials
	chores   watchdog.Watchdog // for single reads, writes and closes

	calls     counter // operations and background work, all bounded
	functions counter // what they ran, which may have been abandoned

	closeBy atomic.Pointer[time.Time] // when Close has to return, once it is called

	mu    sync.Mutex
	tasks map[*task]struct{} // those functions
}

func newTracker(w watchdog.Watchdog) *tracker {
	if w == nil {
		w = watchdog.New()
	}
	return &tracker{watchdog: w, chores: watchdog.New(), tasks: map[*task]struct{}{}}
}

// A task names a function for as long as it runs.
type task struct {
	host, name string
	start      time.Time
	abandoned  bool
}

func (k task) String() string {
	if k.host == "" {
		return k.name
	}
	return k.host + ": " + k.name
}

// do is w.Do, with fn on the books until it returns.
func (t *tracker) do(ctx context.Context, w watchdog.Watchdog, k task, limits watchdog.Limits, fn watchdog.Func) error {
	k.start = time.Now()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		k.abandoned = true // of no account unless it is still listed
	}()
	return w.Do(ctx, k.String(), limits, func(ctx context.Context, p watchdog.Progress) error {
		t.mu.Lock()
		t.tasks[&k] = struct{}{}
		t.mu.Unlock()
		t.functions.add(1)
		defer func() {
			t.mu.Lock()
			delete(t.tasks, &k)
			t.mu.Unlock()
			t.functions.add(-1)
		}()
		return fn(ctx, p)
	})
}

// background runs fn, which must be bounded, in a goroutine that Close waits for.
func (t *tracker) background(fn func()) {
	t.calls.add(1)
	go func() {
		defer t.calls.add(-1)
		fn()
	}()
}

// spawn runs a piece of cleanup in the background, and calls then, if it is not
// nil, once that has ended or been abandoned.
func (t *tracker) spawn(k task, fn, then func()) {
	t.background(func() {
		limits := watchdog.Limits{Total: cleanupWithin, Grace: time.Nanosecond}
		if by := t.closeBy.Load(); by != nil {
			limits.Total = min(max(time.Until(*by)-2*lastMoment, lastMoment), cleanupWithin)
		}
		_ = t.do(context.Background(), t.chores, k, limits, func(context.Context, watchdog.Progress) error {
			fn()
			return nil
		})
		if then != nil {
			then()
		}
	})
}

// stragglers gives abandoned functions a moment more, and names those that remain.
func (t *tracker) stragglers(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	t.functions.awaitZero(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	var names []string
	for k := range t.tasks {
		names = append(names, k.String())
	}
	slices.Sort(names)
	return names
}

// abandoned lists the functions that were given up on and still run.
func (t *tracker) abandoned() []task {
	t.mu.Lock()
	defer t.mu.Unlock()
	var tasks []task
	for k := range t.tasks {
		if k.abandoned {
			tasks = append(tasks, *k)
		}
	}
	return tasks
}

// A counter is a WaitGroup whose wait can be given up.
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

func (c *counter) awaitZero(ctx context.Context) {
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
