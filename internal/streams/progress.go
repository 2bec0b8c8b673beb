package streams

import (
	"context"
	"sync"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// reportEvery is the least time between calls of a progress function.
const reportEvery = 100 * time.Millisecond

// A Reporter hands a transfer's latest progress to the caller's function, which
// never holds the transfer up.
type Reporter struct {
	guard  *guard
	report func(transport.Progress)
	wake   chan struct{}

	mu      sync.Mutex
	latest  transport.Progress
	pending bool // latest has not been reported
}

// Reporter guards a progress function.
func (s *Set) Reporter(report func(transport.Progress)) *Reporter {
	return &Reporter{
		guard: s.newGuard("Progress function", writerAllowance), report: report,
		wake: make(chan struct{}, 1), latest: transport.Progress{Total: -1},
	}
}

// Update records p for the next report. It does not block.
func (r *Reporter) Update(p transport.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p != r.latest {
		r.latest, r.pending = p, true
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

// Start reports in the background until stop is called. stop makes a last report,
// and waits for that for lastWithin at most.
func (r *Reporter) Start(ctx context.Context, lastWithin time.Duration) (stop func()) {
	stopping, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		defer r.deliver(ctx)
		for {
			select {
			case <-r.wake:
				r.deliver(ctx)
			case <-stopping:
				return
			case <-ctx.Done(): // the driver may never return
				return
			}
			select {
			case <-time.After(reportEvery):
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		defer time.AfterFunc(lastWithin, r.guard.cutOff).Stop()
		<-done
	}
}

func (r *Reporter) deliver(ctx context.Context) {
	r.mu.Lock()
	p, pending := r.latest, r.pending
	r.pending = false
	r.mu.Unlock()
	if pending && ctx.Err() == nil {
		r.guard.lock()
		defer r.guard.unlock()
		_ = r.guard.use(func() error { r.report(p); return nil })
	}
}
