// Package fleet calls one function for many hosts. It is what runner.Each does.
//
//	run.go      waves, concurrency, and when a run stops
//	visit.go    the function for one host
//	journal.go  resuming a run: the rules, over the file of package journal
//	records.go  writing an outcome to the journal, and reading it back
//	tally.go    grouping failures by cause
package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/fleet/waves"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A Config holds the options of runner.Each, with their defaults filled in.
type Config struct {
	Concurrency  int
	Waves        []waves.Size
	BetweenWaves func(ctx context.Context, next Wave) error
	MaxFailures  int // negative for no threshold
	HostTimeout  time.Duration
	InOrder      bool
	Stop         <-chan struct{}
	Journal      *Journal // this and Tally may be nil
	Tally        *Tally

	Invalid error // the first bad option, which every host fails with
}

// An Outcome is a runner.Outcome.
type Outcome[T any] struct {
	Host               inventory.Host
	Index              int
	Value              T
	Err                error
	Duration           time.Duration
	Untouched, Resumed bool
}

// A Wave is a runner.Wave.
type Wave struct {
	Number, Total   int
	Hosts, Previous []inventory.Host
	Failures        int
}

// A run is the state of one call of Run.
type run[T any] struct {
	Config
	hosts    []inventory.Host
	fn       func(context.Context, inventory.Host) (T, error)
	watchdog watchdog.Watchdog
	cancel   context.CancelFunc

	halted   atomic.Pointer[transport.Error] // why no further host may begin
	failures atomic.Int64
}

// Run calls fn for each host, and yields one outcome for each from the calling
// goroutine. Once yield returns false the rest are canceled.
func Run[T any](ctx context.Context, hosts []inventory.Host, fn func(context.Context, inventory.Host) (T, error), config Config, yield func(Outcome[T]) bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &run[T]{Config: config, hosts: hosts, fn: fn, watchdog: watchdog.New(), cancel: cancel}
	if r.InOrder {
		yield = inOrder(yield)
	}
	if refusal := r.claimJournal(); refusal != nil {
		r.Journal, r.Waves = nil, nil
		r.halted.Store(refusal)
	} else if r.Journal != nil {
		defer r.Journal.release()
	}

	reading := true
	spans := waves.Split(len(hosts), r.Waves)
	for i, span := range spans {
		if i > 0 {
			r.beforeWave(ctx, spans, i)
		}
		r.wave(ctx, span, func(o Outcome[T]) {
			reading = reading && yield(o)
			if !reading {
				cancel()
			}
		})
	}
}

// claimJournal takes the journal, if there is one, or returns why no host may begin.
func (r *run[T]) claimJournal() *transport.Error {
	if r.Invalid != nil {
		return &transport.Error{Kind: transport.ErrConfig, Err: r.Invalid}
	}
	if r.Journal == nil {
		return nil
	}
	failures, refusal := r.Journal.claim(r.hosts)
	r.countFailures(failures)
	return refusal
}

// beforeWave calls the hook before wave i, if that has work to do.
func (r *run[T]) beforeWave(ctx context.Context, spans []waves.Span, i int) {
	hosts := func(s waves.Span) []inventory.Host { return r.hosts[s.Start:s.End:s.End] }
	pending := func(h inventory.Host) bool { _, begun := r.Journal.lookup(h); return !begun }
	if r.BetweenWaves == nil || r.haltReason(ctx) != nil || !slices.ContainsFunc(hosts(spans[i]), pending) {
		return
	}
	next := Wave{Number: i + 1, Total: len(spans), Hosts: hosts(spans[i]), Previous: hosts(spans[i-1]), Failures: int(r.failures.Load())}

	hookCtx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-r.Stop:
			cancel()
		case <-hookCtx.Done():
		}
	})
	err := call.NewScope(hookCtx, watchdog.Never).Run(r.watchdog, "between waves", func(ctx context.Context) error { return r.BetweenWaves(ctx, next) })
	cancel()
	watcher.Wait()
	if err != nil && r.haltReason(ctx) == nil {
		r.halt(fmt.Errorf("before wave %d: %w", next.Number, err), "")
	}
}

// wave runs the hosts of span, and calls deliver from this goroutine.
func (r *run[T]) wave(ctx context.Context, span waves.Span, deliver func(Outcome[T])) {
	outcomes := make(chan Outcome[T])
	go func() {
		defer close(outcomes)
		// Not WithContext: one host's error must not cancel its neighbours.
		var workers errgroup.Group
		workers.SetLimit(r.Concurrency)
		for i := span.Start; i < span.End; i++ {
			workers.Go(func() error {
				o := r.outcome(ctx, r.hosts[i])
				o.Host, o.Index = r.hosts[i], i
				r.Tally.add(i, o.Err, o.Untouched, o.Resumed)
				outcomes <- o
				return nil
			})
		}
		_ = workers.Wait()
	}()
	drained := false
	defer func() {
		if !drained { // the loop's body has panicked
			r.cancel()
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
func (r *run[T]) outcome(ctx context.Context, host inventory.Host) Outcome[T] {
	if entry, ok := r.Journal.lookup(host); ok {
		return replay[T](ctx, r.Journal, host, entry)
	}
	if why := r.haltReason(ctx); why != nil {
		e := *why
		e.Host, e.Effect = host.Name, transport.NotStarted
		return Outcome[T]{Err: &e, Untouched: true}
	}
	o := r.visit(ctx, host)
	if o.Err != nil && ctx.Err() == nil {
		r.countFailures(1)
	}
	return o
}

// haltReason returns why no further host may begin, or nil.
func (r *run[T]) haltReason(ctx context.Context) *transport.Error {
	select {
	case <-r.Stop:
		r.halt(errors.New("the run was stopped"), "")
	default:
	}
	if why := r.halted.Load(); why != nil {
		return why
	}
	if ctx.Err() != nil {
		return transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	}
	return r.Journal.broken()
}

func (r *run[T]) countFailures(n int) {
	if err := waves.Exceeded(int(r.failures.Add(int64(n))), r.MaxFailures); err != nil {
		r.halt(err, "WithMaxFailures")
	}
}

// halt skips the hosts that have not begun. The first reason stands.
func (r *run[T]) halt(why error, option string) {
	r.halted.CompareAndSwap(nil, &transport.Error{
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
