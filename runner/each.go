package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// An Outcome is what became of one host in [Each].
type Outcome[T any] struct {
	Host     inventory.Host
	Index    int // of Host in the list
	Value    T
	Err      error
	Duration time.Duration // from the start of the host's turn
}

// An EachOption configures [Each].
type EachOption func(*eachSettings)

type eachSettings struct {
	concurrency int
}

// WithConcurrency sets how many hosts are in flight at once. The default is 64.
// Either is lowered to fit the limit on file descriptors.
func WithConcurrency(n int) EachOption { return func(s *eachSettings) { s.concurrency = n } }

// Each calls fn for every host, many at a time, and yields the outcomes as they
// come. Nothing runs until the sequence is ranged over, and each range runs it all.
//
// Every host gets exactly one outcome. One host's error or panic touches no other.
// Once ctx ends, hosts that have not begun fail as not started, and an fn that
// does not return within the grace limit of its operations plus 2 seconds is
// abandoned. Leaving the loop early cancels the rest, and waits for them likewise.
func Each[T any](ctx context.Context, hosts []inventory.Host, fn func(context.Context, inventory.Host) (T, error), opts ...EachOption) iter.Seq[Outcome[T]] {
	var s eachSettings
	for _, opt := range opts {
		opt(&s)
	}
	if s.concurrency < 0 {
		err := fmt.Errorf("the concurrency is negative (%d)", s.concurrency)
		fn = func(_ context.Context, h inventory.Host) (zero T, _ error) {
			return zero, &transport.Error{Host: h.Name, Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
		}
		s.concurrency = 0
	}
	return func(yield func(Outcome[T]) bool) {
		ctx, cancel := context.WithCancel(ctx)
		outcomes := make(chan Outcome[T])
		left := make(chan struct{}) // the consumer has stopped reading
		defer func() {
			close(left)
			cancel()
			for range outcomes { //nolint:revive // waits for the workers
			}
		}()
		go func() {
			defer close(outcomes)
			// Not WithContext: one host's error must not cancel its neighbours.
			var workers errgroup.Group
			workers.SetLimit(min(cmp.Or(s.concurrency, 64), hostsThatFit(descriptorsPerHost)))
			dog := watchdog.New()
			for i, host := range hosts {
				if isClosed(left) {
					break
				}
				workers.Go(func() error {
					outcomes <- visit(ctx, dog, i, host, fn)
					return nil
				})
			}
			_ = workers.Wait()
		}()
		for o := range outcomes {
			if !yield(o) {
				return
			}
		}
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

// visit calls fn for one host, and comes back whatever fn does.
func visit[T any](ctx context.Context, dog watchdog.Watchdog, index int, host inventory.Host, fn func(context.Context, inventory.Host) (T, error)) Outcome[T] {
	start := time.Now()
	returned := make(chan Outcome[T], 1)
	err := dog.Do(ctx, host.Name, watchdog.Limits{Total: watchdog.Never, Grace: closeWithin}, func(ctx context.Context, p watchdog.Progress) error {
		var o Outcome[T]
		o.Value, o.Err = fn(context.WithValue(ctx, patienceKey{}, &patience{progress: p, outer: patienceOf(ctx)}), host)
		returned <- o
		return nil
	})
	var o Outcome[T]
	select {
	case o = <-returned:
	default:
		o.Err = unreturned(ctx, host, err)
	}
	o.Host, o.Index, o.Duration = host, index, time.Since(start)
	return o
}

// unreturned explains a function that panicked, was abandoned or was never called.
func unreturned(ctx context.Context, host inventory.Host, err error) error {
	e := transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	if p, ok := errors.AsType[*watchdog.PanicError](err); ok {
		e = &transport.Error{Kind: transport.ErrLocal, Err: p}
	} else if errors.Is(err, watchdog.ErrAbandoned) {
		e.Phase, e.Effect, e.Err = "", transport.Unknown, fmt.Errorf("%w; %w", e.Err, watchdog.ErrAbandoned)
	}
	e.Host = host.Name
	return e
}

// A patience is how long Each waits for one host's function once its context has
// ended. The function's operations raise it to what they may need.
type patience struct {
	progress watchdog.Progress
	outer    *patience // of the Each that this one runs within

	mu    sync.Mutex
	grace time.Duration
}

type patienceKey struct{}

func patienceOf(ctx context.Context) *patience {
	p, _ := ctx.Value(patienceKey{}).(*patience)
	return p
}

func extendPatience(ctx context.Context, grace time.Duration) {
	for p := patienceOf(ctx); p != nil; p = p.outer {
		p.mu.Lock()
		if grace > p.grace {
			p.grace = grace
			p.progress.Enter("", watchdog.Limits{Grace: grace + closeWithin})
		}
		p.mu.Unlock()
	}
}
