package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/inventory"
)

// A Folder groups hosts by what they answered: their output as a string, or a
// struct of output and exit code. It keeps each distinct answer once. The zero
// value is ready, and it is not safe for concurrent use.
type Folder[V comparable] struct {
	folds []Fold[V]
	index map[V]int
}

// A Fold is one answer, and the hosts that gave it.
type Fold[V comparable] struct {
	Value V
	Hosts []string // their names, sorted
}

// Add records that the named host answered value.
func (f *Folder[V]) Add(host string, value V) {
	i, ok := f.index[value]
	if !ok {
		if f.index == nil {
			f.index = map[V]int{}
		}
		i = len(f.folds)
		f.index[value] = i
		f.folds = append(f.folds, Fold[V]{Value: value})
	}
	f.folds[i].Hosts = append(f.folds[i].Hosts, host)
}

// Folds returns the answers so far, the most common first. The order in which
// they were added has no bearing on it.
func (f *Folder[V]) Folds() []Fold[V] {
	folds := slices.Clone(f.folds)
	for i := range folds {
		folds[i].Hosts = slices.Sorted(slices.Values(folds[i].Hosts))
	}
	slices.SortStableFunc(folds, func(a, b Fold[V]) int {
		return cmp.Or(len(b.Hosts)-len(a.Hosts), slices.Compare(a.Hosts, b.Hosts))
	})
	return folds
}

// String returns the hosts as [inventory.FoldNames] writes them, their number, and
// below them the answer, indented so that it cannot pass for another heading. It is
// safe to print.
func (f Fold[V]) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s (%d)", hosttext.Line(inventory.FoldNames(f.Hosts)), len(f.Hosts))
	for line := range strings.Lines(hosttext.Block(fmt.Sprint(f.Value))) {
		b.WriteString("\n  " + strings.TrimSuffix(line, "\n"))
	}
	return b.String()
}
