package diagnose

import (
	"path"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/transport"
)

func isPipe(target string) bool   { return strings.HasPrefix(target, "pipe:") }
func isSocket(target string) bool { return strings.HasPrefix(target, "socket:") }

func isTerminal(target string) bool {
	return strings.HasPrefix(target, "/dev/pts/") || strings.HasPrefix(target, "/dev/tty") || target == "/dev/console"
}

// mayBePipe reports whether target can be a pipe, or a FIFO, which looks like any file.
func mayBePipe(target string) bool {
	return isPipe(target) || path.IsAbs(target) && !strings.HasPrefix(target, "/dev/")
}

func onFIFO(p *process, t thread) finding {
	f := finding{kind: transport.BlockedOnPipe, rank: rankPipe, says: "is opening a FIFO that has no other end"}
	if t.path != "" {
		f.target = p.subject(t)
		f.says = "is opening the FIFO " + f.target + ", which has no other end"
	}
	return f
}

// onPipe explains a read or a write of a pipe, whose descriptor is -1 if unknown.
func (s *snapshot) onPipe(p *process, number int, reading bool) (finding, bool) {
	pipes := p.targets(func(d descriptor) bool {
		return d.number == number || number < 0 && mayBePipe(d.target) && (reading && d.reads || !reading && d.written)
	})
	if len(pipes) == 0 {
		return finding{}, false
	}
	f := finding{kind: transport.BlockedOnPipe, rank: rankPipe, says: "is waiting to write to "}
	if reading {
		f.says = "is waiting to read from "
	}
	for _, pipe := range pipes {
		if other := s.otherEnd(p, pipe, reading); other != nil {
			f.rank, f.target = rankFollower, pipe
			f.says += pipeName(pipe) + " that it shares with " + who(other.name, other.pid)
			return f, true
		}
	}
	switch {
	case reading && isPipe(pipes[0]) && len(pipes) == 1 && pipes[0] == s.processes[0].file(0):
		return finding{kind: transport.BlockedOnInput, rank: rankInput, says: "is waiting for input on stdin", target: pipes[0]}, true
	case len(pipes) == 1:
		f.target = pipes[0]
	}
	f.says += pipeName(f.target)
	// The other end may be with a process whose descriptors are hidden, as sudo's are.
	if slices.ContainsFunc(s.processes, func(p *process) bool { return len(p.files) == 0 && !p.dead() }) {
		f.rank = rankFollower
	}
	return f, true
}

func pipeName(target string) string {
	if path.IsAbs(target) {
		return "the FIFO " + target
	}
	return "a pipe"
}

// otherEnd returns the process of the tree that p waits for on pipe, if there is one.
func (s *snapshot) otherEnd(p *process, pipe string, reading bool) *process {
	for _, other := range slices.Backward(s.processes) {
		if other != p && slices.ContainsFunc(other.files, func(d descriptor) bool {
			return d.target == pipe && (reading && d.written || !reading && d.reads)
		}) {
			return other
		}
	}
	return nil
}

// onStream explains a call on one terminal or socket.
func (s *snapshot) onStream(p *process, t thread) (finding, bool) {
	c := parseCall(t.call)
	files := p.targets(func(d descriptor) bool {
		return d.number == c.descriptor() || !c.known && (isSocket(d.target) || isTerminal(d.target))
	})
	terminals := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !isTerminal(file) })
	switch {
	case len(terminals) == 0:
		return s.onSockets(files, true)
	case len(terminals) < len(files), c.wide && callName(s.arch, c.number) == "write":
		return finding{}, false
	}
	return onTerminal(terminals[0]), true
}

func onTerminal(name string) finding {
	return finding{kind: transport.BlockedOnInput, rank: rankInput, says: "is waiting for input on its terminal", target: name}
}

// onPoll explains a wait on a set of descriptors, by c if that is known. Which
// they are seldom shows, so it answers only where there is one likely choice.
func (s *snapshot) onPoll(p *process, c call) (finding, bool) {
	count := c.polled()
	others := p.targets(func(d descriptor) bool { return d.number > 2 && d.reads && !path.IsAbs(d.target) })
	onlyStdin := c.descriptor() == 1 || count == 1 && len(others) == 0 // a select that reaches no further, or a poll of one
	switch stdin := p.file(0); {
	case count == 0:
		return s.asleep(p), true
	case p.children > 0:
		return finding{}, false
	case onlyStdin && isTerminal(stdin):
		return onTerminal(stdin), true
	case onlyStdin && isPipe(stdin):
		return s.onPipe(p, 0, true)
	}
	return s.onSockets(p.targets(func(d descriptor) bool { return isSocket(d.target) }), false)
}
