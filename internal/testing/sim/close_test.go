package sim

import (
	"runtime"
	"strings"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/runner"
)

// close closes the Client, and checks what holds the moment that this returns.
func (w *world) close() {
	var grace time.Duration
	w.locked(func() { w.closeBegin = w.now() })
	err := w.client.Close()
	end := w.now()
	synctest.Wait()
	snapshot, stats, strays := w.client.Snapshot(), w.client.Stats(), strayGoroutines()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.closeEnd = end + 1 // never zero
	for _, c := range w.calls {
		if c.called <= w.closeBegin && c.returned >= w.closeBegin && c.ended != nil {
			grace = max(grace, c.limits.Grace)
		}
	}
	w.expect(end <= w.closeBegin+grace+slack, everyCallReturns, "Close took %v, with a grace of %v", end-w.closeBegin, grace)
	w.expect(err != nil || w.inside == 0 && !w.hookPanicked, nothingLeft, "Close is silent on %d stuck goroutines, or a hook's panic", w.inside)
	w.expect(err == nil || w.inside > 0 || w.hookPanicked || w.lastLeft == end, errorSaysWhy, "nothing is stuck, but: %v", err)
	w.expect(w.conns == 0, nothingLeft, "%d connections are open after Close", w.conns)
	w.expect(stats.Conns+stats.Idle+stats.Dialing+stats.Active+stats.Waiting == 0, nothingLeft, "after Close: %+v", stats)
	w.expect(strays == "", nothingLeft, "goroutines after Close:\n%s", strays)
	w.checkSnapshot(snapshot)
	if err != nil {
		w.counts["reports from Close"]++
	}
}

// checkSnapshot checks that one taken after Close lists just what is stuck.
func (w *world) checkSnapshot(snapshot []runner.Activity) {
	w.expect(len(snapshot) == w.inside, nothingLeft, "%d goroutines are stuck in the caller's code, and Snapshot has %+v", w.inside, snapshot)
	for _, a := range snapshot {
		w.expect(a.Abandoned, nothingLeft, "still under way after Close: %+v", a)
	}
}

// checkLeftovers runs once the hosts have had time to end what they were to end.
func (w *world) checkLeftovers() {
	snapshot := w.client.Snapshot()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkSnapshot(snapshot)
	w.expect(w.conns == 0, nothingLeft, "%d connections that came late were left open", w.conns)
	for _, check := range w.lastWords {
		check()
	}
}

// strayGoroutines returns the stacks of the library's goroutines that are neither
// called from the simulation, nor in its code, nor those of a range over Each.
func strayGoroutines() string {
	buf := make([]byte, 1<<16)
	for {
		if n := runtime.Stack(buf, true); n < len(buf) {
			buf = buf[:n]
			break
		}
		buf = make([]byte, 4*len(buf))
	}
	var strays []string
	for stack := range strings.SplitSeq(string(buf), "\n\n") {
		ours := strings.Contains(stack, "/inhaul/")
		if ours && !strings.Contains(stack, "inhaul/internal/testing/sim.") && !strings.Contains(stack, "inhaul/internal/fleet.") {
			strays = append(strays, stack)
		}
	}
	return strings.Join(strays, "\n\n")
}
