package proctree

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// inheritsOrphans is asked each time, since a program can become a subreaper at any point.
func inheritsOrphans() bool {
	if os.Getpid() == 1 {
		return true
	}
	var subreaper int32
	// unix.Prctl takes a uintptr, which would not follow the variable if the stack moved.
	_, _, errno := unix.RawSyscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0)
	return errno == 0 && subreaper != 0
}

func (r *Reaper) remember(f *family) {
	if !inheritsOrphans() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.families = append(r.families, f)
}

func (t *Tree) rememberOrphans() {
	if t.listed && inheritsOrphans() {
		f := t.family()
		f.living() // while the child still reserves its session's number
		t.reaper.remember(f)
	}
}

func (t *Tree) adopt(session int, pids []int) {
	if !t.listed || !inheritsOrphans() {
		return
	}
	f := &family{root: process{pid: t.pid, birth: t.birth}, known: map[int]uint64{}, sessions: map[int]uint64{}}
	if session > 1 {
		leader, _ := readProcess(session)
		f.sessions[session] = leader.birth
	}
	for _, pid := range pids {
		if p, ok := readProcess(pid); ok {
			f.known[pid] = p.birth
		}
	}
	t.reaper.remember(f)
	// An orphan in a session of its own may be dead, and so unknown, by the time of Release.
	t.adopted.Do(t.rememberOrphans)
	t.reaper.Sweep()
}

// sweep reaps the dead members of each family, and forgets those with none left.
func (r *Reaper) sweep() {
	l := r.lister.list()
	if l == nil {
		return
	}
	r.families = slices.DeleteFunc(r.families, func(f *family) bool {
		left := slices.DeleteFunc(f.update(l), func(p process) bool {
			if f.isRoot(p) {
				return p.dead
			}
			return reap(p)
		})
		return len(left) == 0
	})
}

// reap collects p if it is a dead child of this program, and reports whether p is gone.
func reap(p process) bool {
	if !p.dead {
		return false
	}
	if now, ok := p.current(); !ok || now.parent != os.Getpid() {
		return !ok
	}
	pid, err := unix.Wait4(p.pid, nil, unix.WNOHANG, nil)
	return err == nil && pid == p.pid
}
