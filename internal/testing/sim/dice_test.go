package sim

import (
	"math/rand/v2"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/watchdog"
)

// dice makes an episode's choices, all of them before it begins.
type dice struct{ *rand.Rand }

func (d dice) percent(n int) bool { return d.IntN(100) < n }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// rarely returns one of choices so many times in a hundred, and otherwise zero.
func rarely[T any](d dice, percent int, choices ...T) (choice T) {
	if d.percent(percent) {
		return oneOf(d, choices...)
	}
	return choice
}

// span returns one of a few lengths of time. They are those of the runner's own
// timers, so that things often happen in the same instant.
func (d dice) span() time.Duration {
	return time.Millisecond * time.Duration(oneOf(d, 1, 200, 250, 1000, 1000, 1500, 1700, 2000, 3000, 5000, 6700, 15000, 30000, 60000))
}

// limits sets each limit so many times in a hundred.
func (d dice) limits(percent int) runner.Limits {
	limit := func() time.Duration {
		return rarely(d, percent, d.span(), d.span(), 4*d.span(), 20*d.span(), watchdog.Never)
	}
	return runner.Limits{
		Queue: limit(), Connect: limit(), Start: limit(), Command: limit(), Idle: limit(), Stall: limit(),
		WaitForHost: rarely(d, percent/2, 10*d.span()), LostAfter: rarely(d, percent, d.span()),
		Grace: rarely(d, percent, d.span()), Capture: rarely(d, percent, 1, 7, 64),
	}
}

// sum adds lengths of time, any of which may be Never.
func sum(spans ...time.Duration) (total time.Duration) {
	for _, span := range spans {
		total += min(span, watchdog.Never-total)
	}
	return total
}
