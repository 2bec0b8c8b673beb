package proctree

import (
	"sync"
	"sync/atomic"
)

// A Reaper remembers the processes that outlive their trees, and reaps those
// that become children of the calling program, once they have died. That only
// happens on Linux, in a program that is PID 1 or a subreaper; in any other a
// Reaper remembers nothing, and Release and Sweep never read /proc.
// Trees with the same Reaper also share their readings of /proc when they are killed together.
//
// A zombie has no environment. An orphan that starts a session and dies before
// its tree is killed or released is therefore known only through [Tree.Adopt].
//
// The zero value is ready, and safe for concurrent use.
type Reaper struct {
	lister   lister
	mu       turn
	families []*family
}

// Sweep reaps the remembered orphans that have died. It waits for none.
// Kill and Release call it; the Reaper's owner calls it once more when closing.
func (r *Reaper) Sweep() {
	due := r.mu.take()
	defer r.mu.Unlock()
	if due && len(r.families) > 0 {
		r.sweep()
	}
}

// A turn is a lock around work that, once done, serves everyone who was waiting when it began.
type turn struct {
	sync.Mutex
	begun atomic.Uint64
}

// take locks, and reports whether the work falls to the caller.
func (t *turn) take() bool {
	before := t.begun.Load()
	t.Lock()
	return t.begun.CompareAndSwap(before, before+1)
}

// Adopt names descendants of the tree that it might not recognise once they are
// dead: a session (0 for none) and single processes. They are reaped by a later
// Kill, Release or Sweep, and never signalled on this account. A process older
// than the tree, or in the caller's own session, is ignored.
func (t *Tree) Adopt(session int, pids ...int) { t.adopt(session, pids) }
