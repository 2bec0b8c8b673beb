package diagnose

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxFact is the length of the longest line that the script prints.
	MaxFact = 400
	// maxProcesses is the script's own limit, which a host need not respect.
	maxProcesses = 200
)

// A snapshot is all that the facts show.
type snapshot struct {
	arch      string
	listed    bool       // no process is missing
	processes []*process // parents first
	byPID     map[int]*process
	sockets   map[string]socket // by the target of a descriptor
	held      []hold            // locks of the kernel's
	pidFiles  []hold
	names     map[int]string // of holders
}

// A hold is a lock that a process has on a file.
type hold struct {
	pid  int
	file string
}

type process struct {
	sample
	pid      int
	later    *sample
	threads  []thread
	files    []descriptor
	cwd      string
	args     []string // only to tell mounts apart: they are never shown
	mounts   []mount
	holder   int // of the lock that it waits for
	depth    int
	children int // that are alive
}

// A sample is one reading of /proc/PID/stat.
type sample struct {
	name, state string
	parent      int
	ticks       int // processor time, with that of children that have ended
}

type thread struct {
	id                 int
	state, wchan, call string
	path               string
}

type descriptor struct {
	number         int
	target         string
	reads, written bool
}

// parse reads facts. What it does not understand, it ignores.
func parse(facts []string) *snapshot {
	s := &snapshot{byPID: map[int]*process{}, sockets: map[string]socket{}, names: map[int]string{}}
	var lines []string // of sockets, which cannot be read without the byte order
	for _, fact := range facts {
		switch verb, rest, _ := strings.Cut(fact[:min(len(fact), MaxFact)], " "); verb {
		case "arch":
			s.arch = rest
		case "listed":
			s.listed = true
		case "socket":
			lines = append(lines, rest)
		default:
			if pid, rest, ok := cutNumber(rest); ok {
				s.note(verb, pid, rest)
			}
		}
	}
	for _, line := range lines {
		if inode, k, ok := parseSocket(line, s.arch); ok {
			s.sockets["socket:["+inode+"]"] = k
		}
	}
	s.link()
	return s
}

func (s *snapshot) note(verb string, pid int, rest string) {
	p := s.byPID[pid]
	switch {
	case verb == "held":
		s.held = append(s.held, hold{pid, rest})
	case verb == "pidfile":
		s.pidFiles = append(s.pidFiles, hold{pid, rest})
	case verb == "name":
		s.names[pid] = rest
	case p != nil:
		p.note(verb, rest)
	case verb == "ps" && len(s.processes) < maxProcesses:
		if first, t, ok := parsePS(rest); ok {
			s.byPID[pid] = &process{pid: pid, sample: first, threads: []thread{t}}
			s.processes = append(s.processes, s.byPID[pid])
		}
	case verb == "proc" && len(s.processes) < maxProcesses:
		if first, ok := parseStat(rest); ok {
			s.byPID[pid] = &process{pid: pid, sample: first}
			s.processes = append(s.processes, s.byPID[pid])
		}
	}
}

func (p *process) note(verb, rest string) {
	switch verb {
	case "task":
		id, rest, ok := cutNumber(rest)
		if f := append(strings.SplitN(rest, " ", 3), ""); ok && len(f) > 2 {
			p.threads = append(p.threads, thread{id: id, state: f[0], wchan: strings.TrimPrefix(f[1], "0"), call: f[2]})
		}
	case "path":
		id, path, _ := cutNumber(rest)
		if i := slices.IndexFunc(p.threads, func(t thread) bool { return t.id == id }); i >= 0 {
			p.threads[i].path = path
		}
	case "fd":
		if d, ok := parseDescriptor(rest); ok {
			p.files = append(p.files, d)
		}
	case "cwd":
		p.cwd = rest
	case "arg":
		p.args = append(p.args, rest)
	case "mount":
		if kind, point, ok := strings.Cut(rest, " "); ok {
			p.mounts = append(p.mounts, newMount(kind, point))
		}
	case "blocked":
		p.holder, _, _ = cutNumber(rest)
	case "ps-later":
		if later, _, ok := parsePS(rest); ok {
			p.later = &later
		}
	case "later":
		if later, ok := parseStat(rest); ok {
			p.later = &later
		}
	}
}

// link counts children, and puts parents first.
func (s *snapshot) link() {
	for _, p := range s.processes {
		if parent := s.byPID[p.parent]; parent != nil && !p.dead() {
			parent.children++
		}
		for above := s.byPID[p.parent]; above != nil && p.depth < maxProcesses; above = s.byPID[above.parent] {
			p.depth++
		}
	}
	slices.SortStableFunc(s.processes, func(a, b *process) int { return cmp.Compare(a.depth, b.depth) })
}

func cutNumber(s string) (n int, rest string, ok bool) {
	word, rest, _ := strings.Cut(s, " ")
	if n, err := strconv.Atoi(word); err == nil && n > 0 {
		return n, rest, true
	}
	return 0, "", false
}

// parseStat reads "PID (NAME) STATE PARENT …". The name may hold anything.
func parseStat(line string) (sample, bool) {
	const firstTime, afterTimes = 11, 15
	start, end := strings.IndexByte(line, '('), strings.LastIndexByte(line, ')')
	fields := strings.Fields(line[end+1:])
	if start < 0 || end < start || len(fields) < afterTimes {
		return sample{}, false
	}
	s := sample{name: line[start+1 : end], state: fields[0]}
	s.parent, _, _ = cutNumber(fields[1])
	for _, field := range fields[firstTime:afterTimes] {
		ticks, _, _ := cutNumber(field)
		s.ticks += ticks
	}
	return s, true
}

// parsePS reads "PARENT STAT WCHAN NAME", and gives the state in Linux's letters.
func parsePS(line string) (sample, thread, bool) {
	fields := strings.Fields(line)
	if len(fields) < 4 {
		return sample{}, thread{}, false
	}
	s := sample{name: path.Base(strings.Join(fields[3:], " ")), state: fields[1][:1]}
	s.parent, _, _ = cutNumber(fields[0])
	switch s.state {
	case "I": // asleep for over 20 seconds
		s.state = "S"
	case "U": // macOS
		s.state = "D"
	}
	return s, thread{state: s.state, wchan: strings.Trim(fields[2], "-?*")}, true
}

// parseDescriptor reads "lr-x------ 1 0 0 64 Jan 1 00:00 3 -> TARGET".
func parseDescriptor(line string) (descriptor, bool) {
	link, target, ok := strings.Cut(line, " -> ")
	number, err := strconv.Atoi(link[strings.LastIndexByte(link, ' ')+1:])
	if !ok || err != nil || len(link) < 3 || link[0] != 'l' {
		return descriptor{}, false
	}
	return descriptor{number: number, target: target, reads: link[1] == 'r', written: link[2] == 'w'}, true
}

// dead reports whether p is a zombie, with no thread that lives on.
func (p *process) dead() bool {
	return ended(p.state) && !slices.ContainsFunc(p.threads, func(t thread) bool { return !ended(t.state) })
}

func ended(state string) bool { return state == "Z" || state == "X" }

// file returns what p has open as the descriptor number, if that is known.
func (p *process) file(number int) string {
	for _, d := range p.files {
		if d.number == number {
			return d.target
		}
	}
	return ""
}

// targets returns what p has open, of the descriptors that suit, each once.
func (p *process) targets(suits func(descriptor) bool) []string {
	var all []string
	for _, d := range p.files {
		if suits(d) && !slices.Contains(all, d.target) {
			all = append(all, d.target)
		}
	}
	return all
}
