package supervisor

import (
	"context"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

// closeWithin is how long the end of the output may take to follow the exit status
// when nothing holds it. Even a call that is not to wait waits for this long.
const closeWithin = 100 * time.Millisecond

// drain reads on after the exit status, as [transport.Drain] describes, and
// reports an output that it did not see end. It fails only if a writer has.
func (r *run) drain(ctx context.Context) error {
	if !r.awaitOutputEnd(ctx) {
		transport.OutputOpen(ctx)
	}
	if reason := abort.Reason(ctx); reason != nil && reason.Kind == transport.ErrLocal {
		return abort.Error(ctx, transport.PhaseCommand, transport.Exited)
	}
	return nil
}

// awaitOutputEnd reports whether all of the output has arrived.
func (r *run) awaitOutputEnd(ctx context.Context) bool {
	exited, done := time.Now(), ctx.Done()
	for {
		out, changed := r.output.snapshot()
		// After a cancel, the output may have closed because its writers were killed.
		// The supervisor says "ready" only if they were not.
		if out.outputClosed() && (!r.canceled || out.ready || r.control != r.output) {
			return !out.dropped && !out.garbled
		}
		left := r.drainLeft(ctx, time.Since(exited))
		if left <= 0 || out.ended() {
			return false
		}
		select {
		case <-changed:
		case <-time.After(left):
		case <-r.renewal.C:
			r.renew()
		case <-done:
			done = nil
		}
	}
}

// drainLeft returns how much longer a drain that has lasted for elapsed may go on,
// if no more output comes.
func (r *run) drainLeft(ctx context.Context, elapsed time.Duration) time.Duration {
	left := time.Until(r.lease.deadline)
	switch {
	case ctx.Err() != nil, r.cmd.Drain == transport.DrainNone:
		left = 0
	case r.cmd.Drain == transport.DrainBriefly:
		left = min(left, transport.DrainLimit-elapsed, transport.DrainQuiet-min(elapsed, r.output.silence()))
	}
	return max(left, closeWithin-elapsed)
}
