package transfer

import (
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestPaceFillsALinkWithoutQueueing(t *testing.T) {
	const limit, chunk, roundTrip = 12 << 20, 32 << 10, 40 * time.Millisecond
	for _, rate := range []int64{100_000, 1_000_000, 10_000_000, 1_000_000_000} {
		// The link sends one chunk after another, and each is confirmed a round trip later.
		type flight struct{ sent, confirmed time.Duration }
		var (
			p                  Window
			flying             []flight
			now, free, slowest time.Duration
			moved              int64
		)
		for now < 20*time.Second {
			for int64(len(flying)+1)*chunk <= p.Size(limit) {
				free = max(free, now) + time.Duration(chunk*int64(time.Second)/rate)
				flying = append(flying, flight{now, free + roundTrip})
			}
			f := flying[0]
			now, flying, moved = f.confirmed, flying[1:], moved+chunk
			slowest = max(slowest, now-f.sent)
			p.Done(chunk, now-f.sent)
		}
		possible := min(rate, limit*int64(time.Second/roundTrip)) * 20
		if moved < possible*9/10 || slowest > 2500*time.Millisecond {
			t.Errorf("at %d bytes a second it moved %d of %d, and queued for %v", rate, moved, possible, slowest)
		}
	}
}
