package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// A counter is one way to break a promise.
type counter string

const (
	lateReturn   counter = "late returns"
	falseSuccess counter = "false successes"
	doubleRun    counter = "double runs"
	damagedFile  counter = "damaged files and streams"
	leftover     counter = "leftover processes"
	litter       counter = "leftover temporary files"
	wrongError   counter = "wrong errors" // that no fault here accounts for
)

func allCounters() []counter {
	return []counter{lateReturn, falseSuccess, doubleRun, damagedFile, leftover, litter, wrongError}
}

// A tally is all that a soak has found. It prints breaches as they come.
type tally struct {
	out     io.Writer
	verbose bool
	start   time.Time

	mu        sync.Mutex
	breaches  map[counter]map[string]bool // by subject, so that an audit counts nothing twice
	faults    map[fault]int
	ops       map[sort]int
	finite    int // operations that can reach their end
	completed int // those that did
	outcomes  map[string]int
	calls     int
	resumed   int
	slowest   time.Duration // from a limit or a cancel to the return
	rests     []rest
}

func newTally(out io.Writer, verbose bool) *tally {
	t := &tally{
		out: out, verbose: verbose, start: time.Now(),
		breaches: map[counter]map[string]bool{}, faults: map[fault]int{}, ops: map[sort]int{}, outcomes: map[string]int{},
	}
	for _, c := range allCounters() {
		t.breaches[c] = map[string]bool{}
	}
	return t
}

// logf needs mu.
func (t *tally) logf(format string, args ...any) {
	fmt.Fprintf(t.out, "%7.2fs %s\n", time.Since(t.start).Seconds(), fmt.Sprintf(format, args...))
}

func (t *tally) breach(c counter, subject, format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.breaches[c][subject] {
		t.breaches[c][subject] = true
		t.logf("%s: %s: %s", strings.ToUpper(string(c)), subject, fmt.Sprintf(format, args...))
	}
}

func (t *tally) fault(f fault, victim string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.faults[f]++; t.verbose {
		t.logf("%s: %s", f, victim)
	}
}

func (t *tally) called(p plan, v verb, r report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	outcome := fmt.Sprintf("%s, %v", r.Kind, r.Effect)
	switch {
	case r.succeeded():
		outcome = "success"
	case r.unanswered:
		outcome = r.Err
	}
	t.calls++
	if t.outcomes[outcome]++; r.Resumed {
		t.resumed++
	}
	if t.verbose && !r.succeeded() {
		t.logf("%v %s, after %v: %s", p, v, r.Took.Round(time.Millisecond), r.Err)
	}
}

func (t *tally) returned(afterDue time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slowest = max(t.slowest, afterDue)
}

func (t *tally) finished(p plan, last report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ops[p.Sort]++; !p.Mode.hangs() {
		t.finite++
	}
	if last.Effect == transport.Exited {
		t.completed++
	}
}

func (t *tally) rested(ops int, u usage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rests = append(t.rests, rest{u, ops})
	t.logf("at rest after %5d operations: %d goroutines (%d at the peak), %d descriptors, %d KiB of heap",
		ops, u.Goroutines, u.PeakGoroutines, u.Descriptors, u.Heap>>10)
}

// The methods below are for a soak that is over.

func (t *tally) print() {
	fmt.Fprintf(t.out, "\nOperations, in %v:\n", time.Since(t.start).Round(time.Second))
	printCounts(t.out, t.ops)
	fmt.Fprintf(t.out, "%7d ran to their end, of %d that could; %d transfers resumed\nFaults:\n", t.completed, t.finite, t.resumed)
	printCounts(t.out, t.faults)
	fmt.Fprintf(t.out, "Outcomes of %d calls:\n", t.calls)
	printCounts(t.out, t.outcomes)
	fmt.Fprintf(t.out, "The slowest return came %v after its limit or cancel; the bound is %v.\nBreaches:\n", t.slowest.Round(time.Millisecond), returnWithin)
	for _, c := range allCounters() {
		fmt.Fprintf(t.out, "%7d %s\n", len(t.breaches[c]), c)
	}
}

func printCounts[K ~string](out io.Writer, counts map[K]int) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(out, "%7d %s\n", counts[name], name)
	}
}

func (t *tally) verdict() error {
	var found []string
	for _, c := range allCounters() {
		if n := len(t.breaches[c]); n > 0 {
			found = append(found, fmt.Sprint(n, " ", c))
		}
	}
	found = append(found, growth(t.rests)...)
	// A library that refused everything would break no promise.
	if 4*t.completed < t.finite {
		found = append(found, fmt.Sprintf("only %d of %d operations ran to their end", t.completed, t.finite))
	}
	if len(found) > 0 {
		return errors.New(strings.Join(found, "; "))
	}
	return nil
}
