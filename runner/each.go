package runner

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/fleet/waves"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// An Outcome is what became of one host in [Each].
type Outcome[T any] struct {
	Host  inventory.Host
	Index int // of Host in the list
	// Value and Err are what the function returned. If it did not, or was cut
	// short, Err is a [*transport.Error]; [transport.ErrorOf] makes one of any.
	Value    T
	Err      error
	Duration time.Duration // from the start of the host's turn

	// Untouched says that the host failed or was skipped before any operation had
	// started on it, so that trying again is safe. The Effect of Err speaks of
	// the last operation alone.
	Untouched bool
	// Resumed says that the outcome comes from a [Journal]: nothing ran this time.
	Resumed bool
}

// Each calls fn for every host, many at a time, and yields the outcomes as they
// come. Nothing runs until the sequence is ranged over, and each range runs it all.
// An outcome holds its host's slot until it is read, so memory follows the
// concurrency and not the number of hosts.
//
// Every host gets exactly one outcome. One host's error or panic touches no other.
// Once ctx ends, hosts that have not begun fail as not started, and an fn that
// does not return within the grace limit of its operations plus 2 seconds is
// abandoned. Leaving the loop early cancels the rest, and waits for them likewise.
// A bad option is every host's error, of kind [transport.ErrConfig].
func Each[T any](ctx context.Context, hosts []inventory.Host, fn func(context.Context, inventory.Host) (T, error), opts ...EachOption) iter.Seq[Outcome[T]] {
	s := newEachSettings(opts)
	if fn == nil {
		s.reject(errors.New("the function for each host is nil"))
	}
	return func(yield func(Outcome[T]) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		f := &fanout[T]{eachSettings: s, hosts: hosts, fn: fn, dog: watchdog.New(), cancel: cancel}
		if s.inOrder {
			yield = inOrder(yield)
		}
		f.run(ctx, yield)
	}
}

// A fanout is one range over Each.
type fanout[T any] struct {
	eachSettings
	hosts  []inventory.Host
	fn     func(context.Context, inventory.Host) (T, error)
	dog    watchdog.Watchdog
	cancel context.CancelFunc

	refusal  *transport.Error                // why no host may begin, if so
	halted   atomic.Pointer[transport.Error] // why no more may
	failures atomic.Int64
	tally    *tally // nil without WithSummary
}

func (f *fanout[T]) run(ctx context.Context, yield func(Outcome[T]) bool) {
	if f.summary != nil {
		f.tally = newTally(f.hosts)
		defer func() { *f.summary = f.tally.summary() }()
	}
	if f.invalid != nil {
		f.refusal = &transport.Error{Kind: transport.ErrConfig, Err: f.invalid}
	} else if f.journal != nil {
		var failures int
		if failures, f.refusal = f.journal.claim(f.hosts); f.refusal == nil {
			defer f.journal.release()
			f.countFailures(failures)
		}
	}
	if f.refusal != nil {
		f.journal, f.waves = nil, nil
		f.halted.Store(f.refusal)
	}

	reading := true
	spans := waves.Split(len(f.hosts), f.waves)
	for i, span := range spans {
		if i > 0 {
			f.pause(ctx, spans, i)
		}
		f.wave(ctx, span, func(o Outcome[T]) {
			if reading = reading && yield(o); !reading {
				f.cancel()
			}
		})
	}
}

// wave gives each host of span its turn, and calls deliver from this goroutine.
func (f *fanout[T]) wave(ctx context.Context, span waves.Span, deliver func(Outcome[T])) {
	outcomes := make(chan Outcome[T])
	go func() {
		defer close(outcomes)
		// Not WithContext: one host's error must not cancel its neighbours.
		var workers errgroup.Group
		workers.SetLimit(f.concurrency)
		for i := span.Start; i < span.End; i++ {
			workers.Go(func() error {
				o := f.outcome(ctx, f.hosts[i])
				o.Host, o.Index = f.hosts[i], i
				f.tally.add(i, o.Err, o.Untouched, o.Resumed)
				outcomes <- o
				return nil
			})
		}
		_ = workers.Wait()
	}()
	drained := false
	defer func() {
		if !drained { // the loop's body has panicked
			f.cancel()
			for range outcomes { //nolint:revive // waits for the workers
			}
		}
	}()
	for o := range outcomes {
		deliver(o)
	}
	drained = true
}

// outcome decides one host. It counts a failure before the slot is free, so the
// next host cannot slip past the threshold.
func (f *fanout[T]) outcome(ctx context.Context, host inventory.Host) Outcome[T] {
	if entry, ok := f.journal.lookup(host); ok {
		return replay[T](ctx, f.journal, host, entry)
	}
	if why := f.obstacle(ctx); why != nil {
		e := *why
		e.Host, e.Effect = host.Name, transport.NotStarted
		return Outcome[T]{Err: &e, Untouched: true}
	}
	o := f.visit(ctx, host)
	if o.Err != nil && ctx.Err() == nil {
		f.countFailures(1)
	}
	return o
}

// obstacle returns why no further host may begin, or nil.
func (f *fanout[T]) obstacle(ctx context.Context) *transport.Error {
	if isClosed(f.stop) {
		f.halt(errors.New("the run was stopped"), "")
	}
	if why := f.halted.Load(); why != nil {
		return why
	}
	if ctx.Err() != nil {
		return transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	}
	return f.journal.broken()
}

func (f *fanout[T]) countFailures(n int) {
	if err := waves.Exceeded(int(f.failures.Add(int64(n))), f.maxFailures); err != nil {
		f.halt(err, "WithMaxFailures")
	}
}

// halt skips the hosts that have not begun. The first reason stands.
func (f *fanout[T]) halt(why error, option string) {
	f.halted.CompareAndSwap(nil, &transport.Error{
		Kind: transport.ErrSkipped, Phase: transport.PhaseQueue, Option: option, Err: fmt.Errorf("skipped: %w", why),
	})
}

// inOrder holds outcomes back until all before them have been yielded.
func inOrder[T any](yield func(Outcome[T]) bool) func(Outcome[T]) bool {
	early, next := map[int]Outcome[T]{}, 0
	return func(o Outcome[T]) bool {
		early[o.Index] = o
		for o, ok := early[next]; ok; o, ok = early[next] {
			delete(early, next)
			next++
			if !yield(o) {
				return false
			}
		}
		return true
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
