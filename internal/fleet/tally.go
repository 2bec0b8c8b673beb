package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Summary is a runner.Summary.
type Summary struct {
	Succeeded, Failed, Skipped, Resumed int
	Causes                              []Cause
	Retry, Untouched                    []inventory.Host
}

// A Cause is a runner.Cause.
type Cause struct {
	Hosts []string
	Err   *transport.Error
}

// A Tally builds a Summary from outcomes in any order. It keeps one error for each
// cause, and a few bytes for each host.
type Tally struct {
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

// NewTally returns an empty Tally for a run over hosts.
func NewTally(hosts []inventory.Host) *Tally {
	return &Tally{hosts: hosts, causes: map[causeKey]*causeTally{}}
}

// add counts the outcome of host number i. A nil tally counts nothing.
func (t *Tally) add(i int, err error, untouched, resumed bool) {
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
	if FromFunction(e) {
		key.message = withoutHost(call.Reason(e), t.hosts[i])
	}
	c := t.causes[key]
	if c == nil {
		c = &causeTally{first: i}
		t.causes[key] = c
	}
	c.hosts = append(c.hosts, i)
	if i <= c.first {
		e.Host = cmp.Or(e.Host, t.hosts[i].Name)
		c.first, c.err = i, e
	}
}

// Summary returns the outcomes so far.
func (t *Tally) Summary() Summary {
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

func (t *Tally) pick(indexes []int) []inventory.Host {
	slices.Sort(indexes)
	hosts := slices.Grow([]inventory.Host(nil), len(indexes))
	for _, i := range indexes {
		hosts = append(hosts, t.hosts[i])
	}
	return hosts
}

// FromFunction reports whether e is the error of the caller's function itself, and
// not that of an operation.
func FromFunction(e *transport.Error) bool {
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
