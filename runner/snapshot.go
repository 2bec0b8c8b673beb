package runner

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// An Activity is something that a [Client] is doing. It holds no secret, and its
// text is safe to print.
type Activity struct {
	ID      uint64 // for [Client.Diagnose]; zero if Abandoned
	Host    string
	Op      string // "run" and so on
	Command string // the start of it, if there is one
	Phase   transport.Phase
	Via     string // the jump host that the phase concerns, if any

	Age      time.Duration
	Quiet    time.Duration // since the last output, bytes moved or change of phase
	LastLine string        // of output

	Attempt   int   // counted from 1
	LastError error // why the attempt before it failed

	// Abandoned marks a goroutine that is stuck in the caller's own reader, writer
	// or transport, after its call has returned. Op says which.
	Abandoned bool
}

// Snapshot lists everything in flight, oldest first.
func (c *Client) Snapshot() []Activity {
	c.mu.Lock()
	ops := slices.AppendSeq(make([]*operation, 0, len(c.operations)), maps.Keys(c.operations))
	c.mu.Unlock()

	now := time.Now()
	all := make([]Activity, 0, len(ops))
	for _, op := range ops {
		if a, ok := op.activity(now); ok {
			all = append(all, a)
		}
	}
	for _, k := range c.work.abandoned() {
		age := now.Sub(k.start)
		all = append(all, Activity{Host: hosttext.Line(k.host), Op: k.name, Age: age, Quiet: age, Abandoned: true})
	}
	slices.SortFunc(all, func(a, b Activity) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.ID, b.ID)) })
	return all
}

// activity describes the operation, unless it is over.
func (op *operation) activity(now time.Time) (Activity, bool) {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.over {
		return Activity{}, false
	}
	a := Activity{
		ID: op.id, Host: hosttext.Line(op.host.Name), Op: op.name,
		Phase: cmp.Or(op.shownPhase(), transport.PhaseQueue), Via: hosttext.Line(op.via),
		Age: now.Sub(op.start), Quiet: op.quiet(now), LastLine: op.lastLine(),
		Attempt: op.attempt, LastError: op.attemptError(op.lastError),
	}
	if op.command != nil {
		a.Command = op.redactor().command(*op.command)
	}
	return a, true
}

func (op *operation) quiet(now time.Time) time.Duration {
	return max(0, now.Sub(op.start)-time.Duration(op.moved.Load()))
}

func (op *operation) lastLine() string {
	if op.output == nil {
		return ""
	}
	return op.output.lastLine(op.redactor())
}
