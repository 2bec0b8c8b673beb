package sshconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
)

// Algorithms is a list as written: names or patterns separated by commas, after
// an optional + (append), - (remove) or ^ (prepend). Empty means the defaults.
type Algorithms string

// Apply returns the algorithms that a selects, in order of preference.
// Only those in defaults or supported are ever returned, so the result may be
// empty; ssh.Config reads a nil list as its own defaults, so check for that.
func (a Algorithms) Apply(defaults, supported []string) []string {
	op, patterns := a.split()
	switch {
	case a == "":
		return slices.Clone(defaults)
	case op == '-':
		return slices.DeleteFunc(slices.Clone(defaults), func(name string) bool { return sshpattern.MatchAny(name, patterns) })
	case op == '+':
		patterns = slices.Concat(defaults, patterns)
	case op == '^':
		patterns = slices.Concat(patterns, defaults)
	}
	selected := []string{}
	available := slices.Concat(defaults, supported)
	for _, pattern := range patterns {
		for _, name := range available {
			// The second match applies the negations.
			if sshpattern.Match(name, pattern) && !slices.Contains(selected, name) && sshpattern.MatchAny(name, patterns) {
				selected = append(selected, name)
			}
		}
	}
	return selected
}

func (a Algorithms) split() (op byte, patterns []string) {
	list := string(a)
	if list != "" && strings.IndexByte("+-^", list[0]) >= 0 {
		op, list = list[0], list[1:]
	}
	return op, strings.Split(list, ",")
}

// check refuses a list in which nothing belongs to one of families.
func (a Algorithms) check(families string) error {
	op, patterns := a.split()
	plausible := func(pattern string) bool {
		// Only lists of key types take wildcards.
		return sshpattern.MatchList(pattern, families) && !strings.ContainsAny(pattern, "*?") ||
			families == keyNames && strings.ContainsAny(pattern, "*?")
	}
	if op == '-' || slices.ContainsFunc(patterns, plausible) {
		return nil
	}
	return fmt.Errorf("%q names no known algorithm", string(a))
}
