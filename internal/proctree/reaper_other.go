//go:build !linux

package proctree

// Only on Linux are orphans traced.
type (
	family struct{}
	lister struct{}
)

func (r *Reaper) sweep() {}

func birthOf(int) (uint64, bool) { return 0, false }

func (t *Tree) adopt(int, []int) {}

func (t *Tree) rememberOrphans() {}
