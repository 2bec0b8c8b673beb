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
	lateReturn    counter = "late returns"
	falseSuccess  counter = "false successes"
	falseStop     counter = "false claims of stopped"
	lostOutput    counter = "losses of output"
	unlikeSh      counter = "results unlike plain sh's"
	doubleRun     counter = "double runs"
	damagedFile   counter = "damaged files and streams"
	leftover      counter = "leftover processes"
	leftoverFile  counter = "leftover temporary files"
	wrongIdentity counter = "runs on another identity's connection"
	twoHolders    counter = "locks with two holders"
	wrongDelete   counter = "files deleted outside a mirror"
	wrongError    counter = "wrong errors" // that no fault here accounts for
)

func allCounters() []counter {
	return []counter{
		lateReturn, falseSuccess, falseStop, lostOutput, unlikeSh, doubleRun, damagedFile, leftover, leftoverFile,
		wrongIdentity, twoHolders, wrongDelete, wrongError,
	}
}

// enoughToJudge is how many operations a share needs for too few completed ones to mean something.
const enoughToJudge = 30

// A share counts some of the operations.
type share struct {
	all       int
	finite    int // those that neither hang, nor are to be canceled or refused
	completed int // of these, those that reached their end
}

// shares are counted by name.
type shares map[string]share

func (s shares) add(name string, p plan, last report) {
	n := s[name]
	n.all++
	if !p.Mode.hangs() && p.cancel == 0 && p.Identity != outsider {
		n.finite++
		if last.Effect == transport.Exited {
			n.completed++
		}
	}
	s[name] = n
}

// A tally is all that a soak has found. It prints breaches as they come.
type tally struct {
	out     io.Writer
	verbose bool
	start   time.Time

	mu       sync.Mutex
	breaches map[counter]map[string]bool // by subject, so that an audit counts nothing twice
	faults   map[fault]int
	// Each operation is counted in kinds, routes and hosts, and under each of its features.
	kinds, routes, hosts, features shares
	hostFeatures                   shares // too many to print; they show a feature that never works on one host
	scripts, openScripts           int    // compared with plain sh; of those, with OutputOpen
	outcomes                       map[string]int
	calls                          int
	resumed                        int
	slowest                        time.Duration // from a limit or a cancel to the return
	rests                          []rest
}

func newTally(out io.Writer, verbose bool) *tally {
	t := &tally{
		out: out, verbose: verbose, start: time.Now(),
		breaches: map[counter]map[string]bool{}, faults: map[fault]int{}, outcomes: map[string]int{},
		kinds: shares{}, routes: shares{}, hosts: shares{}, features: shares{}, hostFeatures: shares{},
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
	t.faults[f]++
	if t.verbose {
		t.logf("%s: %s", f, victim)
	}
}

func (t *tally) called(p plan, v verb, r report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	outcome := fmt.Sprintf("%s, %v", string(r.Kind), r.Effect)
	switch {
	case r.succeeded():
		outcome = "success"
	case r.unanswered:
		outcome = r.Err
	}
	t.calls++
	t.outcomes[outcome]++
	if r.Resumed {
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

func (t *tally) finished(p plan, l *link, last report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kinds.add(string(p.Kind), p, last)
	t.routes.add(string(l.target.Route), p, last)
	t.hosts.add(l.host.name, p, last)
	for _, feature := range p.features() {
		t.features.add(feature, p, last)
		t.hostFeatures.add(feature+", on "+l.host.name, p, last)
	}
}

func (t *tally) compared(outputOpen bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scripts++
	if outputOpen {
		t.openScripts++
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
	fmt.Fprintf(t.out, "\nOperations, in %v: all; those that could reach their end; those that did\n", time.Since(t.start).Round(time.Second))
	for _, group := range []shares{t.kinds, t.routes, t.hosts, t.features} {
		for _, name := range slices.Sorted(maps.Keys(group)) {
			fmt.Fprintf(t.out, "%7d %7d %7d %s\n", group[name].all, group[name].finite, group[name].completed, name)
		}
		fmt.Fprintln(t.out)
	}
	fmt.Fprintf(t.out, "%7d scripts were compared with plain sh, %d of them with OutputOpen\n%7d transfers resumed\nFaults:\n", t.scripts, t.openScripts, t.resumed)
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
	// A library that refused everything, or all of one path, would break no promise.
	for _, group := range []shares{t.kinds, t.routes, t.hosts, t.features, t.hostFeatures} {
		for _, name := range slices.Sorted(maps.Keys(group)) {
			if n := group[name]; n.finite >= enoughToJudge && 5*n.completed < n.finite {
				found = append(found, fmt.Sprintf("only %d of %d operations ran to their end (%s)", n.completed, n.finite, name))
			}
		}
	}
	if len(found) > 0 {
		return errors.New(strings.Join(found, "; "))
	}
	return nil
}
