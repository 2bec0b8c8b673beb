package raw

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

// A server sends the exit status ahead of output that it has yet to read or send, and
// with no supervisor nothing marks the end of that backlog. It comes in large packets
// and is bounded by the channel's window, which tells it from a daemon's output.
const (
	backlogPacket = 15_000
	maxBacklog    = 4 << 20
	// backlogWait is how long even a call that is not to wait, because it has DrainNone
	// or its context has ended, waits for output that is behind the status.
	backlogWait = 200 * time.Millisecond
	drainTick   = 50 * time.Millisecond
)

// A flow is how far a raw command's output has come.
type flow struct {
	bytes      int64
	largeReads int64
	writing    int  // calls on the caller's writers in progress
	cut        bool // a stream ended with the link, not with the server's EOF
}

// A flowMeter shares a flow between goroutines.
type flowMeter struct {
	mu   sync.Mutex
	flow flow
}

func (m *flowMeter) update(change func(*flow)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.flow)
}

func (m *flowMeter) read() flow {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.flow
}

func drainLimits(how transport.Drain) (quiet, total time.Duration) {
	switch how {
	case transport.DrainFully:
		return math.MaxInt64, math.MaxInt64
	case transport.DrainNone:
		return backlogWait, backlogWait
	default:
		return transport.DrainQuiet, transport.DrainLimit
	}
}

// drain reads on after the exit status, and reports whether the output was seen to
// end. The time that a backlog takes, on the link or in the caller's writer, does not count.
func (r *run) drain(ctx context.Context, how transport.Drain) (ended bool, _ *transport.Error) {
	quietLimit, totalLimit := drainLimits(how)
	ticker := time.NewTicker(drainTick)
	defer ticker.Stop()
	atExit := r.meter.read()
	last, inBacklog := atExit, false
	// Time is counted in ticks, so that a pause of this program does not use up the wait.
	var quiet, total, sinceCancel time.Duration
	for quiet < quietLimit && total < totalLimit && sinceCancel < backlogWait {
		select {
		case err := <-r.failed:
			return false, streamFailure(err, transport.Exited)
		case <-r.drained:
			if len(r.failed) == 0 {
				return !r.meter.read().cut, nil
			}
		case <-ticker.C:
			now := r.meter.read()
			large := now.largeReads > last.largeReads
			inBacklog = (large || now.writing > 0) && now.bytes-atExit.bytes < maxBacklog
			switch {
			case !inBacklog:
				total += drainTick
			case large:
				total = 0
			}
			quiet += drainTick
			if now != last || now.writing > 0 {
				quiet = 0
			}
			if ctx.Err() != nil {
				sinceCancel += drainTick
			}
			last = now
		}
	}
	if inBacklog { // which only the end of ctx interrupts
		return false, abort.Error(ctx, transport.PhaseCommand, transport.Exited)
	}
	return false, nil
}
