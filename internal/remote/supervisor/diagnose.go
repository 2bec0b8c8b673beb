package supervisor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/diagnose"
	"github.com/inhaul/inhaul/transport"
)

const (
	// freeDelay is how long an inspection may put off a cancel at no cost: what is
	// left of [transport.Settle] once the host has tried KILL for as long as it does.
	freeDelay = 300 * time.Millisecond
	// A slow inspection may borrow up to half of the grace period, and at most this.
	// The sum is under leaseMargin, or the host's own deadline would come first.
	maxBorrowed = 600 * time.Millisecond
	// staleAfter is the age past which an inspection that has not ended is not waited for.
	staleAfter = 5 * time.Second

	// maxFactBytes bounds what a host can make the client remember.
	maxFactBytes = 512 << 10
)

// An inspection is the facts that the host has gathered about a tree at one request.
type inspection struct {
	number   int // a session's are counted from 1, at both ends
	facts    []string
	size     int
	complete bool
}

// note takes in a fact of the inspection with that number, or its end.
func (in *inspection) note(number int, fact string, end bool) {
	if number > in.number {
		*in = inspection{number: number}
	}
	switch {
	case number < in.number:
	case end:
		in.complete = true
	case in.size < maxFactBytes:
		in.facts, in.size = append(in.facts, strings.ToValidUTF8(fact, "?")), in.size+len(fact)+1
	}
}

// An inspector diagnoses one running command. Only the goroutine that follows the
// command talks to the host, so that no request can reach the session's next one.
type inspector struct {
	run      *run
	requests chan chan<- int // answered with the number of an inspection
	running  context.Context
	end      context.CancelFunc
	asked    time.Time // for the latest inspection
	last     int       // the inspection before the kill, if there was one
}

// enterCommand reports the command's phase, having offered a [transport.Look] first,
// so that whoever sees the phase can use it. It works until the inspector is ended.
func (r *run) enterCommand(ctx context.Context) {
	running, end := context.WithCancel(context.Background())
	r.inspector = &inspector{run: r, requests: make(chan chan<- int), running: running, end: end}
	transport.Running(ctx, r.inspector.diagnose)
	transport.Enter(ctx, transport.PhaseCommand, "")
}

// diagnose is a [transport.Look].
func (in *inspector) diagnose(ctx context.Context) (*transport.Diagnosis, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(in.running, func() { cancel(transport.ErrEnded) })()
	answer := make(chan int, 1)
	var number int
	select {
	case in.requests <- answer:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case number = <-answer:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	seen, ok := in.run.control.await(ctx, func(r report) bool { return r.inspection.number >= number && r.inspection.complete })
	switch {
	case !ok && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !ok || in.running.Err() != nil:
		return nil, transport.ErrEnded
	}
	if d := diagnose.Explain(seen.inspection.facts); d != nil {
		return d, nil
	}
	return &transport.Diagnosis{Kind: transport.BlockedOnOther, Detail: "the host shows none of the command's processes"}, nil
}

// requested delivers requests for a diagnosis, while the command has a tree.
func (in *inspector) requested(ctx context.Context, out report) <-chan chan<- int {
	if out.pid == 0 || ctx.Err() != nil {
		return nil
	}
	return in.requests
}

// joinOrStart returns the number of the inspection that is under way, or of a new one.
func (in *inspector) joinOrStart(pid int) int {
	s := in.run.control
	ctl, _ := s.snapshot()
	if ended := ctl.inspection.number == s.inspections && ctl.inspection.complete; ended || time.Since(in.asked) > staleAfter {
		return in.start(pid)
	}
	return s.inspections
}

// start starts an inspection of the tree of pid, and returns its number.
func (in *inspector) start(pid int) int {
	s := in.run.control
	s.inspections++
	in.asked = time.Now()
	s.send(fmt.Sprintf("inspect root=%d mark=%s held=%t; %s", pid, in.run.mark, in.run.cmd.Cgroup, diagnoseScript))
	return s.inspections
}

// beforeKill inspects the command if it was a limit that ended ctx, and returns
// what is left of the grace period.
func (in *inspector) beforeKill(ctx context.Context) time.Duration {
	grace := in.run.cmd.Limits.Grace
	out, _ := in.run.output.snapshot()
	if out.pid == 0 || !errors.Is(ctx.Err(), context.DeadlineExceeded) && !errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return grace
	}
	in.last = in.start(out.pid)
	borrowed := min(maxBorrowed, grace/2)
	in.run.control.awaitFor(freeDelay+borrowed, func(r report) bool {
		return r.inspection.number == in.last && r.inspection.complete || r.stopped != "" || r.exited()
	})
	return grace - min(max(0, time.Since(in.asked)-freeDelay), borrowed)
}

// diagnosis explains the inspection before the kill. On a slow link its facts may
// have come after the cancel was sent.
func (in *inspector) diagnosis() *transport.Diagnosis {
	ctl, _ := in.run.control.snapshot()
	if in.last == 0 || ctl.inspection.number != in.last {
		return nil
	}
	return diagnose.Explain(ctl.inspection.facts)
}
