package proctree

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A listing is every process at roughly one moment. It is safe for concurrent use.
type listing struct {
	all       []process
	byPid     map[int]process
	children  map[int][]process
	bySession map[int][]process
	markers   map[int]func() []string // each reads an environment once, on demand
}

// listProcesses returns nil if /proc cannot be read, as when descriptors have run out.
func listProcesses() *listing {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil
	}
	l := &listing{
		byPid:     map[int]process{},
		children:  map[int][]process{},
		bySession: map[int][]process{},
		markers:   map[int]func() []string{},
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := procFile(pid, "stat")
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			return nil
		}
		if p, ok := parseStat(pid, stat); ok {
			l.all = append(l.all, p)
			l.byPid[pid] = p
			l.children[p.parent] = append(l.children[p.parent], p)
			l.bySession[p.session] = append(l.bySession[p.session], p)
			l.markers[pid] = sync.OnceValue(func() []string { return readMarkers(pid) })
		}
	}
	return l
}

func readMarkers(pid int) (markers []string) {
	environ, err := procFile(pid, "environ") // another user's is unreadable, and reads as unmarked
	if err == nil && len(environ) == 0 {
		awaitExec(pid)
		environ, _ = procFile(pid, "environ")
	}
	for variable := range strings.SplitSeq(string(environ), "\x00") {
		if strings.HasPrefix(variable, markerPrefix) {
			markers = append(markers, strings.Clone(variable))
		}
	}
	return markers
}

// awaitExec waits briefly for a process that is between two programs, and so shows
// neither arguments nor an environment.
func awaitExec(pid int) {
	for range 100 {
		if args, err := procFile(pid, "cmdline"); err != nil || len(args) > 0 {
			return
		}
		if p, ok := readProcess(pid); !ok || p.dead || p.session == 0 { // the last is a kernel thread
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func (l *listing) carries(p process, marker string) bool {
	return slices.Contains(l.markers[p.pid](), marker)
}

// A lister lets concurrent callers share a listing, so that killing n trees at
// once does not read every process n times.
type lister struct {
	turn turn
	last *listing
}

// list returns a listing that was begun after the call, or nil.
func (s *lister) list() *listing {
	if s.turn.take() {
		s.last = listProcesses()
	}
	defer s.turn.Unlock()
	return s.last
}
