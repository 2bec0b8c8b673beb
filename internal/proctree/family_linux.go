package proctree

import (
	"os"
	"slices"
)

// A family tracks the members of one tree from one listing to the next, so that
// a process stays a member after the parent that linked it has died.
type family struct {
	root     process // the direct child, whose status belongs to os/exec
	lister   *lister
	marker   string         // empty for none
	known    map[int]uint64 // pid to birth
	sessions map[int]uint64 // session to its leader's birth
}

func (t *Tree) family() *family {
	return &family{
		root:     process{pid: t.pid, birth: t.birth},
		lister:   &t.reaper.lister,
		marker:   t.marker,
		known:    map[int]uint64{t.pid: t.birth},
		sessions: map[int]uint64{t.pid: t.birth},
	}
}

func (f *family) isRoot(p process) bool { return p.pid == f.root.pid && p.birth == f.root.birth }

// living lists the members that still run. It looks twice before it answers
// none: a listing misses a process that is between two programs, or whose
// parent forks and exits while the listing is made.
func (f *family) living() []process {
	for range 2 {
		l := f.lister.list()
		if l == nil {
			return f.lastSeen()
		}
		if members := slices.DeleteFunc(f.update(l), func(p process) bool { return p.dead }); len(members) > 0 {
			return members
		}
	}
	return nil
}

// lastSeen stands in for a listing that failed: none of these has been seen to die.
func (f *family) lastSeen() (members []process) {
	for pid, birth := range f.known {
		members = append(members, process{pid: pid, birth: birth})
	}
	return members
}

// update returns the members in l, dead ones included, and forgets all others.
func (f *family) update(l *listing) []process {
	self := l.byPid[os.Getpid()]
	known, sessions := map[int]uint64{}, map[int]uint64{}
	var members []process
	// Nothing older than the root, or in the caller's own session, can descend from the root.
	eligible := func(p process) bool {
		_, seen := known[p.pid]
		return !seen && p.pid > 1 && p.birth >= f.root.birth && p.session != self.session
	}
	add := func(candidates ...process) {
		for _, p := range candidates {
			if eligible(p) {
				known[p.pid] = p.birth
				members = append(members, p)
			}
		}
	}

	for _, p := range l.all {
		if eligible(p) && f.claims(l, p) {
			add(p)
		}
	}
	for i := 0; i < len(members); i++ {
		p := members[i]
		add(l.children[p.pid]...)
		if _, seen := sessions[p.session]; !seen && f.founded(l, p.session, known) {
			sessions[p.session] = l.byPid[p.session].birth
			add(l.bySession[p.session]...)
		}
	}
	f.known, f.sessions = known, sessions
	return members
}

// claims reports whether p is a member in its own right.
func (f *family) claims(l *listing, p process) bool {
	if birth, ok := f.known[p.pid]; ok && birth == p.birth {
		return true
	}
	if birth, ok := f.sessions[p.session]; ok {
		// A leader of another age means that the number has been reused.
		if leader, present := l.byPid[p.session]; !present || leader.birth == birth {
			return true
		}
	}
	return f.marker != "" && !p.dead && l.carries(p, f.marker)
}

// founded reports whether a session that holds a member was started by the tree.
// It need not be: a service such as at(1) runs a job with the submitter's environment.
func (f *family) founded(l *listing, session int, members map[int]uint64) bool {
	if _, ok := members[session]; ok {
		return true
	}
	if leader, present := l.byPid[session]; session <= 1 || present && !leader.dead {
		return false
	}
	return !slices.ContainsFunc(l.bySession[session], func(p process) bool { return p.birth < f.root.birth })
}
