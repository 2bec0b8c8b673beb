package memtransport

import (
	"fmt"
	"slices"
)

// A Rule is one call of [Fleet.On] or [Fleet.Inject]. While it holds, it hides
// the earlier rules that match the same call.
type Rule struct {
	fleet   *Fleet
	command string
	steps   []Step
	fault   Fault

	times int            // negative for no limit
	used  map[string]int // by host name, while times is positive
}

// On makes the commands that match the pattern command, on the hosts that match
// the pattern hosts, take the given steps in order. After the last step the
// command exits with status 0.
func (f *Fleet) On(hosts, command string, steps ...Step) *Rule {
	r := &Rule{fleet: f, command: command, steps: slices.Clone(steps), times: -1}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.scripts.add(hosts, r)
	return r
}

// Inject makes the matching hosts show fault whenever a dial or a command
// reaches its phase. Faults at different phases add up.
func (f *Fleet) Inject(hosts string, fault Fault) *Rule {
	r := &Rule{fleet: f, fault: fault, times: -1}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults.add(hosts, r)
	return r
}

// Times limits r to its next n uses on each host. It panics if n is negative.
func (r *Rule) Times(n int) *Rule {
	if n < 0 {
		panic(fmt.Sprintf("memtransport: Times(%d): the count is negative", n))
	}
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	r.times, r.used = n, map[string]int{}
	return r
}

// Remove ends r. Calls that are already following it go on doing so.
func (r *Rule) Remove() { r.Times(0) }

// use spends one of host's uses of r, if it has any left. The caller holds the
// fleet's mu.
func (r *Rule) use(host string) bool {
	if r.times < 0 {
		return true
	}
	if r.used[host] >= r.times {
		return false
	}
	r.used[host]++
	return true
}
