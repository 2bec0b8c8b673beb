package supervisor

import (
	"strconv"
	"strings"
)

// maxPids bounds what a host can make the client remember.
const maxPids = 1 << 16

// A report is what a session's host has said so far.
type report struct {
	hellos  int  // one for each step of the start-up that has succeeded
	prompts int  // for sudo's password
	ended   int  // streams that have reached their end
	cut     bool // the client has closed the channel

	progress
}

// progress is the part of a report that starts afresh with each command.
type progress struct {
	pid    int // of the command, once it has started
	exits  int // exit markers; the output is complete at two
	status int
	ready  bool // nothing holds the command's output
	spent  bool // ready, but the session cannot be used again
	noDir  string

	feeder   int // pid of the process that holds the command's stdin
	taken    int // input lines passed on
	terminal int // pid of a terminal session's shell

	stopped   string // why the host ended the tree, once it has
	unsure    bool   // the host could not see the whole tree
	killed    []int
	survivors []int

	findings findings

	garbled bool // part of a marker was passed on as output
}

func (r report) exited() bool { return r.exits >= 2 }
func (r report) closed() bool { return r.ended >= 2 || r.cut }

// note takes in one marker. What it does not understand, it ignores.
func (p *progress) note(body string) {
	verb, rest, _ := strings.Cut(body, " ")
	n, err := strconv.Atoi(rest)
	number := err == nil && n >= 0
	switch {
	case verb == "started" && number:
		p.pid = n
	case verb == "exit" && number:
		p.exits++
		p.status = n
	case verb == "ready", verb == "spent":
		p.ready, p.spent = true, verb == "spent"
	case verb == "nodir":
		p.noDir = rest
	case verb == "feeder" && number:
		p.feeder = n
	case verb == "taken":
		p.taken++
	case verb == "terminal" && number:
		p.terminal = n
	case verb == "killed" && number && len(p.killed) < maxPids:
		p.killed = append(p.killed, n)
	case verb == "survivor" && number && len(p.survivors) < maxPids:
		p.survivors = append(p.survivors, n)
	case verb == "fact", verb == "looked":
		p.findings.note(rest, verb == "looked")
	case verb == "stopped":
		p.stopped, p.unsure = strings.CutSuffix(rest, " unsure")
	}
}
