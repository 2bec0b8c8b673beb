// Package backoff makes the pauses between attempts.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff doubles its pause each time, with jitter. The zero value is ready.
type Backoff struct{ last time.Duration }

// Sleep pauses for at most longest, and the first time for at most first. It
// returns ctx's error if ctx ends during the pause.
func (b *Backoff) Sleep(ctx context.Context, first, longest time.Duration) error {
	b.last = min(max(2*b.last, first), longest)
	t := time.NewTimer(b.last/2 + rand.N(b.last/2+1))
	defer t.Stop()
	select {
	case <-t.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
