package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Summary is how a run of [Each] went. [WithSummary] asks for one.
type Summary struct {
	// Every host is counted in one of these. Skipped is for [transport.ErrSkipped].
	Succeeded, Failed, Skipped int
	// Resumed is how many of the outcomes came from a [Journal].
	Resumed int
	// Causes groups the hosts that did not succeed, the largest group first.
	Causes []Cause
	// Retry lists the hosts that did not succeed, in their order: those to try
	// again if the work can be repeated.
	Retry []inventory.Host
	// Untouched lists those of them on which nothing started: they are safe to
	// try again whatever the work.
	Untouched []inventory.Host
}

// A Cause is the hosts that failed in the same way: with one kind, phase, effect,
// jump host, limit and exit code, and blocked on the same thing. Errors of the
// caller's own function are the same if their text is, but for the host's name and address.
type Cause struct {
	// Hosts holds their names, in their order.
	Hosts []string
	// Err is the error of the first of them, as [transport.ErrorOf] gives it.
	Err *transport.Error
}

// OK reports whether every host succeeded.
func (s Summary) OK() bool { return s.Failed+s.Skipped == 0 }

const maxCausesShown = 50

// String returns the counts on one line, and each of the first 50 causes on two. It
// is safe to print.
func (s Summary) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d succeeded, %d failed", s.Succeeded, s.Failed)
	if s.Skipped > 0 {
		fmt.Fprintf(&b, ", %d skipped", s.Skipped)
	}
	if s.Resumed > 0 {
		fmt.Fprintf(&b, " (%d from the journal)", s.Resumed)
	}
	shown := s.Causes[:min(len(s.Causes), maxCausesShown)]
	for _, c := range shown {
		message := c.Err.Error()
		if fromFunction(c.Err) { // which concerns no command, so it has no effect to state
			message = hosttext.Line(c.Err.Host + ": " + reason(c.Err))
		}
		fmt.Fprintf(&b, "\n  %d %s: %s\n    %s", len(c.Hosts), string(c.Err.Kind), abridge(inventory.FoldNames(c.Hosts)), message)
	}
	if more := len(s.Causes) - len(shown); more > 0 {
		fmt.Fprintf(&b, "\n  and %d more causes", more)
	}
	return b.String()
}

// abridge keeps the start of a host list that would fill the screen.
func abridge(list string) string {
	if cut := strings.LastIndex(list[:min(len(list), maxLine)], ","); len(list) > maxLine && cut > 0 {
		list = list[:cut] + ",…"
	}
	return hosttext.Line(list)
}

// A tally builds a Summary from outcomes in any order. It keeps one error for each
// cause, and a few bytes for each host.
type tally struct {
	hosts []inventory.Host

	mu        sync.Mutex
	counts    Summary
	causes    map[causeKey]*causeTally
	untouched []int
}

type causeKey struct {
	kind                transport.Kind
	phase               transport.Phase
	effect              transport.Effect
	via, option, target string
	message             string // of an error that no operation made
	exitCode            int
	blocker             transport.Blocker
}

type causeTally struct {
	hosts []int
	first int
	err   *transport.Error // that of host number first
}

func newTally(hosts []inventory.Host) *tally {
	return &tally{hosts: hosts, causes: map[causeKey]*causeTally{}}
}

// add counts the outcome of host number i. A nil tally counts nothing.
func (t *tally) add(i int, err error, untouched, resumed bool) {
	if t == nil {
		return
	}
	e := transport.ErrorOf(err)
	t.mu.Lock()
	defer t.mu.Unlock()
	if resumed {
		t.counts.Resumed++
	}
	switch {
	case e == nil:
		t.counts.Succeeded++
		return
	case e.Kind == transport.ErrSkipped:
		t.counts.Skipped++
	default:
		t.counts.Failed++
	}
	if untouched {
		t.untouched = append(t.untouched, i)
	}
	key := causeKey{kind: e.Kind, phase: e.Phase, effect: e.Effect, via: e.Via, option: e.Option, exitCode: e.ExitCode}
	if d := e.Diagnosis; d != nil {
		key.blocker, key.target = d.Kind, d.Target
	}
	if fromFunction(e) {
		key.message = withoutHost(reason(e), t.hosts[i])
	}
	c := t.causes[key]
	if c == nil {
		c = &causeTally{first: i}
		t.causes[key] = c
	}
	if c.hosts = append(c.hosts, i); i <= c.first {
		e.Host = cmp.Or(e.Host, t.hosts[i].Name)
		c.first, c.err = i, e
	}
}

func (t *tally) summary() Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.counts
	var retry []int
	for _, c := range slices.SortedFunc(maps.Values(t.causes), func(a, b *causeTally) int {
		return cmp.Or(len(b.hosts)-len(a.hosts), a.first-b.first)
	}) {
		slices.Sort(c.hosts)
		names := make([]string, len(c.hosts))
		for n, i := range c.hosts {
			names[n] = t.hosts[i].Name
		}
		s.Causes = append(s.Causes, Cause{Hosts: names, Err: c.err})
		retry = append(retry, c.hosts...)
	}
	s.Retry, s.Untouched = t.pick(retry), t.pick(t.untouched)
	return s
}

func (t *tally) pick(indexes []int) []inventory.Host {
	slices.Sort(indexes)
	hosts := slices.Grow([]inventory.Host(nil), len(indexes))
	for _, i := range indexes {
		hosts = append(hosts, t.hosts[i])
	}
	return hosts
}

// fromFunction reports whether e is the error of the caller's function itself, and
// not that of an operation.
func fromFunction(e *transport.Error) bool {
	return e.Op == "" && e.Phase == "" && e.Option == "" && e.Effect == transport.Unknown
}

// withoutHost returns message without the words that are host's name or address.
func withoutHost(message string, host inventory.Host) string {
	words := strings.FieldsFunc(message, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`:,;/@="'()[]`, r) })
	return strings.Join(slices.DeleteFunc(words, func(word string) bool {
		word = strings.TrimSuffix(word, ".")
		return word == host.Name || word == host.Address
	}), " ")
}
