package sim

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/runner"
)

var (
	operations = flag.Int("sim.ops", 3000, "simulate whole episodes until so many operations are done")
	firstSeed  = flag.Uint64("sim.seed", 1, "the seed of the first episode")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPromises(t *testing.T) {
	var (
		counts = map[string]int{}
		failed int
		faked  time.Duration
		seed   = *firstSeed
	)
	for ; counts[countOperations] < *operations; seed++ {
		w := episode(t, seed, func(r runner.Runner) runner.Runner { return r })
		for _, b := range w.breaches[:min(len(w.breaches), 3)] {
			t.Errorf("seed %d: promise %d, at %v: %s", seed, b.promise, b.at, b.what)
		}
		if len(w.breaches) > 0 {
			if failed++; failed == 1 {
				t.Logf("to replay: go test ./internal/testing/sim -run Promises -sim.seed=%d -sim.ops=1 -count=100", seed)
			} else if failed == 10 {
				t.FailNow()
			}
		}
		for name, n := range w.counts {
			counts[name] += n
		}
		faked += w.closeEnd
	}
	var report strings.Builder
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&report, "\n%9d %s", counts[name], name)
	}
	t.Logf("seeds %d to %d, %.0f hours of fake time:%s", *firstSeed, seed-1, faked.Hours(), &report)
}

// episode plays one seed, with the operations going through wrap.
func episode(t *testing.T, seed uint64, wrap func(runner.Runner) runner.Runner) (w *world) {
	defer func() {
		if v := recover(); v != nil { // synctest's word that goroutines remain
			w.breaches = append(w.breaches, breach{nothingLeft, w.closeEnd, fmt.Sprint(v)})
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed, wrap)
		w.play()
	})
	return w
}
