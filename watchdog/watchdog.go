package watchdog

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// Never spells out "no limit". Zero means the default.
const Never time.Duration = math.MaxInt64

const (
	defaultTotal = 30 * time.Minute
	defaultGrace = 5 * time.Second
)

// Limits bounds an operation, or one phase of it. No field may be negative.
type Limits struct {
	// Total is the longest that it may take. The default is 30 minutes.
	Total time.Duration
	// Idle is the longest that it may go without a [Progress.Beat]. The
	// default is no limit.
	Idle time.Duration
	// Grace is how long the function has to return once its context has ended,
	// before it is abandoned. The default is 5 seconds.
	Grace time.Duration
}

func (l Limits) validate() error {
	if min(l.Total, l.Idle, l.Grace) < 0 {
		return fmt.Errorf("watchdog: negative limit in %+v; use Never for no limit", l)
	}
	return nil
}

// A Func is the work of an operation. Its context ends when a limit fires, with
// a [*LimitError] as the [context.Cause], and when Do returns.
type Func func(ctx context.Context, p Progress) error

// Progress is how a [Func] tells its watchdog what it is doing. Its methods
// never block, and are safe for concurrent use.
type Progress interface {
	// Enter ends the current phase and begins the named one, which counts as a
	// beat. The phase's Total runs beside the operation's; its Idle and Grace
	// replace the operation's until the next phase. Zero fields add nothing,
	// and a negative Total has already run out.
	Enter(phase string, limits Limits)
	// Beat restarts the idle limit. It is cheap enough to call for every read.
	Beat()
}

// A Watchdog runs functions under limits. It is safe for concurrent use.
type Watchdog interface {
	// Do calls fn in a new goroutine and returns fn's error, or a
	// [*PanicError] if it panicked.
	//
	// When a limit fires or ctx ends, fn's context ends and fn has the grace
	// period to return. If it then returns nil, so does Do: the work is done.
	// Otherwise the error matches both the cause (a [*LimitError], or ctx's
	// error and cause) and what fn returned, or [ErrAbandoned] if it did not
	// return. If ctx has ended already, fn is not called.
	Do(ctx context.Context, name string, limits Limits, fn Func) error
	// Snapshot lists the functions that have not returned, oldest first.
	Snapshot() []Op
}

// An Op describes a function that has not returned.
type Op struct {
	Name      string
	Phase     string        // the last one entered
	Age       time.Duration // since Do was called
	Quiet     time.Duration // since the last beat
	Cause     error         // why it was told to stop, or nil
	Abandoned bool          // Do has returned without it
}

// New returns a Watchdog. It holds no goroutine of its own, and needs no closing.
func New() Watchdog { return &registry{ops: map[*operation]uint64{}} }

type registry struct {
	mu     sync.Mutex
	ops    map[*operation]uint64 // to the order of arrival
	serial uint64
}

func (r *registry) Do(ctx context.Context, name string, limits Limits, fn Func) error {
	if err := limits.validate(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return stopped(ctx, name, nil)
	}
	limits.Total = cmp.Or(limits.Total, defaultTotal)
	limits.Idle = cmp.Or(limits.Idle, Never)
	limits.Grace = cmp.Or(limits.Grace, defaultGrace)

	op := begin(ctx, name, limits)
	defer op.finish()
	r.mu.Lock()
	r.serial++
	r.ops[op] = r.serial
	r.mu.Unlock()

	result := make(chan error, 1)
	go call(op, fn, func(err error) {
		r.mu.Lock()
		delete(r.ops, op)
		r.mu.Unlock()
		result <- err
	})
	return op.wait(result)
}

func (r *registry) Snapshot() []Op {
	type entry struct {
		op     *operation
		serial uint64
	}
	r.mu.Lock()
	entries := make([]entry, 0, len(r.ops))
	for op, serial := range r.ops {
		entries = append(entries, entry{op, serial})
	}
	r.mu.Unlock()

	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.serial, b.serial) })
	ops := make([]Op, len(entries))
	for i, e := range entries {
		ops[i] = e.op.describe()
	}
	return ops
}
