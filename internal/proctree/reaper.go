package proctree

import "sync"

// A Reaper remembers the processes that outlive their trees, and reaps those
// that become children of the calling program, once they have died. That only
// happens on Linux, in a program that is PID 1 or a subreaper; in any other a
// Reaper holds nothing and never reads /proc.
//
// A zombie has no environment. An orphan that starts a session and dies before
// its tree is killed or released is therefore known only through [Tree.Adopt].
//
// The zero value is ready, and safe for concurrent use.
type Reaper struct {
	mu       sync.Mutex
	families []*family
}

// Sweep reaps the remembered orphans that have died. It waits for none.
// Kill and Release call it; the Reaper's owner calls it once more when closing.
func (r *Reaper) Sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.families) > 0 {
		r.families = sweep(r.families)
	}
}

// Adopt names descendants of the tree that it might not recognise once they are
// dead: a session (0 for none) and single processes. They are reaped by a later
// Kill, Release or Sweep, and never signalled on this account. A process older
// than the tree, or in the caller's own session, is ignored.
func (t *Tree) Adopt(session int, pids ...int) { t.adopt(session, pids) }
