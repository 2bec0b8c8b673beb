package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// A rank says how likely a wait is to be the cause of the others in its tree.
type rank int

const (
	rankParent   rank = iota // it waits for its children
	rankFollower             // it waits on a pipe to another of the tree
	rankSleep
	rankUnknown // above sleep: a "sleep &" must not answer for what is not understood
	rankNetwork
	rankBusy
	rankPipe
	rankInput
	rankLock // from here on, it is worth telling even if processes are missing
	rankSuspended
	rankMount
)

// A finding is what one thread waits for.
type finding struct {
	kind   transport.Blocker
	rank   rank
	says   string // follows the process's name
	target string
	thread thread
}

// Explain says what the tree that facts describe is waiting for, and which process
// is the cause. It returns nil if they show no process. The facts may be cut
// short, or be nonsense.
func Explain(facts []string) *transport.Diagnosis {
	s := parse(facts)
	d := &transport.Diagnosis{}
	var cause *process
	var best finding
	for _, p := range s.processes {
		if p.dead() {
			continue
		}
		f := s.examine(p)
		d.Processes = append(d.Processes, raw(p, f))
		if cause == nil || f.rank > best.rank || f.rank == best.rank && p.depth > cause.depth {
			cause, best = p, f
		}
	}
	switch {
	case cause == nil:
		return nil
	case !s.listed && best.rank < rankLock:
		d.Kind, d.Detail = transport.BlockedOnOther, "not all of its processes could be looked at"
	default:
		d.Kind, d.PID, d.Target = best.kind, cause.pid, hosttext.Line(best.target)
		d.Detail = hosttext.Line(who(cause.name, cause.pid) + " " + best.says)
	}
	return d
}

func who(name string, pid int) string { return fmt.Sprintf("%s (pid %d)", name, pid) }

func raw(p *process, f finding) transport.Process {
	t := f.thread
	return transport.Process{
		PID: p.pid, Parent: p.parent, Name: hosttext.Line(p.name), State: hosttext.Line(cmp.Or(t.state, p.state)),
		Wchan: hosttext.Line(t.wchan), Syscall: hosttext.Line(t.call), File: hosttext.Line(f.file(p)),
	}
}

// file returns what the finding's system call is about.
func (f finding) file(p *process) string {
	switch f.kind {
	case transport.BlockedOnMount:
		return cmp.Or(p.subject(f.thread), f.target)
	case transport.BlockedOnLock, transport.BlockedOnInput, transport.BlockedOnPipe:
		return f.target
	default:
		return ""
	}
}

// examine returns the most telling wait among p's threads.
func (s *snapshot) examine(p *process) finding {
	if len(p.threads) == 0 {
		return unknown(p, thread{state: p.state})
	}
	var all []finding
	for _, t := range p.threads {
		if !ended(t.state) {
			f := s.examineThread(p, t)
			f.thread = t
			all = append(all, f)
		}
	}
	if len(all) == 0 {
		return unknown(p, thread{})
	}
	best := slices.MaxFunc(all, func(a, b finding) int { return cmp.Compare(a.rank, b.rank) })
	if best.rank < rankBusy && p.busy() {
		return finding{kind: transport.BlockedBusy, rank: rankBusy, says: "is busy on the processor", thread: best.thread}
	}
	return best
}

// busy reports whether p ran through the pause between two samples, or wanted to:
// on a loaded host it may have had no turn.
func (p *process) busy() bool {
	const halfThePause = 5 // in ticks of 10 ms
	return p.later != nil && (p.state == "R" && p.later.state == "R" || p.later.ticks-p.ticks >= halfThePause)
}

func (s *snapshot) examineThread(p *process, t thread) finding {
	switch t.state {
	case "T":
		return finding{kind: transport.BlockedSuspended, rank: rankSuspended, says: "is suspended by a signal"}
	case "t":
		return finding{kind: transport.BlockedSuspended, rank: rankSuspended, says: "is suspended by a debugger"}
	case "R":
		return unknown(p, t)
	}
	var f finding
	var ok bool
	switch w := s.waitsIn(p, t); w {
	case timeWait:
		f, ok = s.asleep(p), true
	case lockWait:
		f, ok = s.onLock(p, t), true
	case fifoWait:
		f, ok = onFIFO(p, t), true
	case pipeRead, pipeWrite:
		f, ok = s.onPipe(p, parseCall(t.call).descriptor(), w == pipeRead)
	case streamWait:
		f, ok = s.onStream(p, t)
	case pollWait:
		f, ok = s.onPoll(p, parseCall(t.call))
	case eventWait:
		f, ok = s.onPoll(p, call{})
	case fileWait, unknownWait:
		f, ok = onMount(p, t)
	case childWait:
		f, ok = finding{kind: transport.BlockedOnOther, rank: rankParent, says: "is waiting for a child process"}, true
	}
	if !ok {
		return unknown(p, t)
	}
	return f
}

func (s *snapshot) asleep(p *process) finding {
	if f, ok := s.onPackageLock(p); ok {
		return f
	}
	f := finding{kind: transport.BlockedOnSleep, rank: rankSleep, says: "is sleeping"}
	if p.children > 0 { // between two checks on them
		f.rank = rankParent
	}
	return f
}

func unknown(p *process, t thread) finding {
	f := finding{kind: transport.BlockedOnOther, rank: rankUnknown, says: "is waiting", thread: t}
	switch {
	case t.state == "R":
		f.says = "was running"
	case t.state == "D":
		f.says = "is in an uninterruptible wait"
	case t.wchan == "":
		f.says = "is waiting, and the host does not show for what"
	}
	if t.wchan != "" {
		f.says += " in the kernel's " + t.wchan
	}
	if p.children > 0 && t.state != "D" {
		f.rank = rankParent
	}
	return f
}

// some lists the first few of names.
func some(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
