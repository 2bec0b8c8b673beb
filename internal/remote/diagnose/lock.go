package diagnose

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/transport"
)

// onLock explains a wait in flock or fcntl.
func (s *snapshot) onLock(p *process, t thread) finding {
	file := p.file(parseCall(t.call).descriptor())
	if file == "" {
		files := p.targets(func(d descriptor) bool { return d.number > 2 && path.IsAbs(d.target) })
		if locked := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return s.holderOf(file, p) == 0 }); len(locked) > 0 {
			files = locked
		}
		if len(files) == 1 {
			file = files[0]
		}
	}
	// /proc/locks names whoever took the lock, who may have left it to a child.
	holder := p.holder
	if s.names[holder] == "" {
		holder = cmp.Or(s.holderOf(file, p), holder)
	}
	return s.locked(hold{holder, file})
}

// holderOf returns a process other than waiter that has file locked, or zero.
func (s *snapshot) holderOf(file string, waiter *process) int {
	for _, h := range s.held {
		if h.file == file && h.pid != waiter.pid {
			return h.pid
		}
	}
	return 0
}

// onPackageLock explains a package manager that sleeps between tries at a lock,
// which the kernel does not see as waiting for it.
func (s *snapshot) onPackageLock(p *process) (finding, bool) {
	var places []string
	switch p.name {
	case "apt", "apt-get", "aptitude", "unattended-upgr":
		places = []string{"/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"}
	case "apk":
		places = []string{"/lib/apk/db/lock", "/usr/lib/apk/db/lock"}
	case "yum", "dnf", "dnf-3", "dnf-automatic":
		places = []string{"/run/yum.pid", "/var/lib/dnf/", "/var/cache/dnf/"}
	case "zypper":
		places = []string{"/run/zypp.pid"}
	}
	for _, place := range places {
		for _, h := range slices.Concat(s.held, s.pidFiles) {
			if strings.HasPrefix(h.file, place) && h.pid != p.pid && p.children == 0 {
				return s.locked(h), true
			}
		}
	}
	return finding{}, false
}

func (s *snapshot) locked(h hold) finding {
	says := "is waiting for a lock"
	if h.file != "" {
		says += " on " + h.file
	}
	if name := s.names[h.pid]; name != "" {
		says += ", held by " + who(name, h.pid)
	} else if h.pid != 0 {
		says += ", taken by pid " + strconv.Itoa(h.pid)
	}
	return finding{kind: transport.BlockedOnLock, rank: rankLock, says: says, target: h.file}
}
