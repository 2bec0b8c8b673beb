package supervisor

import (
	"strconv"
	"strings"
)

// maxPids bounds what a host can make the client remember.
const maxPids = 1 << 16

// A report is what a session's host has said so far.
type report struct {
	hellos int  // one for each step of the start-up that has succeeded
	eofs   int  // streams of the channel that have ended
	closed bool // the client has closed the channel

	prompts      int  // sudo's, for the password
	noise        int  // bytes printed outside any command
	endsInPrompt bool // the last of them may be another become method's prompt

	progress
}

// progress is the part of a report that starts afresh with each command.
type progress struct {
	pid      int  // of the command, once it is being launched
	started  bool // nothing but exec is left of its launch
	refused  bool // the supervisor gave up before any launch
	noDir    string
	noCgroup bool

	exits    int // exit markers; at two, all that the command itself wrote has arrived
	status   int
	signaled string // "yes" or "no", for a status above 128
	closes   int    // closed markers; at two, so has all that its children wrote
	kept     bool   // they came through kept relays, so the supervisor does not know of them
	dropped  bool   // a relay has discarded output
	garbled  bool   // part of a marker was passed on as output
	ready    bool   // the supervisor has finished with the command
	spent    bool   // ready, but the session cannot be used again

	feeding  bool // the host is ready for input lines
	feeder   int  // pid of the process that holds the command's stdin; 0 on a host without /proc
	taken    int  // input lines passed on
	terminal terminal
	answer   answer

	stopped   string // why the host ended the tree, once it has
	sure      bool   // the host would have seen any survivor
	complaint string // the shell's last, if the supervisor failed
	killed    []int
	survivors []int

	inspection inspection
}

// An answer is the outcome of the session's latest "ask" line.
type answer struct {
	number int
	ok     bool
}

// A terminal is the pseudo-terminal of a session, and the shell that is on it.
type terminal struct {
	shell int
	linux bool
	path  string
}

func (r report) exited() bool       { return r.exits >= 2 }
func (r report) outputClosed() bool { return r.closes >= 2 }
func (r report) isReady() bool      { return r.ready }

// ended reports whether the host can say nothing more.
func (r report) ended() bool { return r.eofs >= 2 || r.closed }

// note takes in one marker. What it does not understand, it ignores.
func (p *progress) note(body string) {
	verb, rest, _ := strings.Cut(body, " ")
	first, others, _ := strings.Cut(rest, " ")
	n, err := strconv.Atoi(first)
	if err == nil && n >= 0 {
		p.noteNumber(verb, n, others)
		return
	}
	switch verb {
	case "refused":
		p.refused = true
	case "nodir":
		p.noDir = rest
	case "closed":
		p.closes++
		p.kept = rest == "kept"
	case "dropped":
		p.dropped = true
	case "ready", "spent":
		p.ready, p.spent = true, verb == "spent"
	case "taken":
		p.taken++
	case "nocgroup":
		p.noCgroup = true
	case "signaled":
		p.signaled = rest
	case "complaint":
		p.complaint = rest
	case "stopped":
		p.stopped, p.sure = first, others == "yes"
	}
}

// noteNumber takes in a marker whose second word is the number n.
func (p *progress) noteNumber(verb string, n int, rest string) {
	switch verb {
	case "pid":
		p.pid = n
	case "started":
		p.pid, p.started = n, true
	case "exit":
		p.exits++
		p.status = n
	case "feeder":
		p.feeding, p.feeder = true, n
	case "terminal":
		hasProc, path, _ := strings.Cut(rest, " ")
		p.terminal = terminal{shell: n, linux: hasProc == "yes", path: path}
	case "answer":
		if n > p.answer.number {
			p.answer = answer{number: n, ok: rest == "0"}
		}
	case "killed":
		p.killed = appendPid(p.killed, n)
	case "survivor":
		p.survivors = appendPid(p.survivors, n)
	case "fact", "inspected":
		p.inspection.note(n, rest, verb == "inspected")
	}
}

func appendPid(pids []int, pid int) []int {
	if len(pids) >= maxPids {
		return pids
	}
	return append(pids, pid)
}
