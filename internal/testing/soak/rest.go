package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// heapSlack is how far the live heap may rise above the first round's. Maps and the
// runtime's caches keep the size that they had at their fullest.
const heapSlack = 256 << 10

// A rest is what the steady controller held after so many operations.
type rest struct {
	usage
	ops int
}

func (w *world) measure() usage {
	r := w.steady.ask(order{Verb: doMeasure})
	if !r.succeeded() {
		w.check(errors.New("measuring the steady controller: " + r.Err))
	}
	return r.Usage
}

// awaitRest gives the steady controller time to drop its idle connections.
func (w *world) awaitRest(ctx context.Context) usage {
	deadline, start, peak := time.Now().Add(keepIdle+endWithin+w.slack), w.tally.rests[0], 0
	for ; ; pause(ctx, 250*time.Millisecond) {
		u := w.measure()
		peak = max(peak, u.PeakGoroutines)
		if u.Goroutines <= start.Goroutines && u.Descriptors <= start.Descriptors || time.Now().After(deadline) || ctx.Err() != nil {
			u.PeakGoroutines = peak
			return u
		}
	}
}

// growth says which curves are not flat. rests[0] is from before any operation.
func growth(rests []rest) (grown []string) {
	var most usage
	for _, r := range rests {
		most.Goroutines, most.Descriptors, most.Heap = max(most.Goroutines, r.Goroutines), max(most.Descriptors, r.Descriptors), max(most.Heap, r.Heap)
	}
	if start := rests[0].Goroutines; most.Goroutines > start {
		grown = append(grown, fmt.Sprintf("goroutines grew from %d to %d", start, most.Goroutines))
	}
	if start := rests[0].Descriptors; most.Descriptors > start {
		grown = append(grown, fmt.Sprintf("descriptors grew from %d to %d", start, most.Descriptors))
	}
	if warm := rests[1].Heap; most.Heap > warm+heapSlack {
		grown = append(grown, fmt.Sprintf("the heap grew from %d to %d KiB", warm>>10, most.Heap>>10))
	}
	return grown
}
