package supervisor

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/diagnose"
	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/transport"
)

const (
	// freeLook is how long a look may put off a cancel at no cost: what is left of
	// [transport.Settle] once the host has tried KILL for as long as it does.
	freeLook = 300 * time.Millisecond
	// A slow look may borrow up to half of the grace period, and at most this.
	// The sum is under leaseMargin, or the host's own deadline would come first.
	borrowedLook = 600 * time.Millisecond
	// staleLook is the age past which a look that has not ended is not waited for.
	staleLook = 5 * time.Second

	// maxFactBytes bounds what a host can make the client remember.
	maxFactBytes = 512 << 10
)

//go:embed sh/look.sh
var lookScript string

var errNotRunning = errors.New("the command has ended")

// findings are the facts of a session's latest look.
type findings struct {
	number   int // a session's looks are counted from 1, at both ends
	facts    []string
	size     int
	complete bool
}

// note takes in the rest of a "fact" or, if last, of a "looked" marker.
func (f *findings) note(rest string, last bool) {
	word, fact, _ := strings.Cut(rest, " ")
	number, err := strconv.Atoi(word)
	if err != nil || number < f.number {
		return
	}
	if number > f.number {
		*f = findings{number: number}
	}
	if last {
		f.complete = true
	} else if f.size < maxFactBytes {
		f.facts, f.size = append(f.facts, fact), f.size+len(rest)
	}
}

// An observer looks at one running command. Only the goroutine that follows the
// command talks to the host, so that no look can reach the session's next one.
type observer struct {
	run      *run
	requests chan chan<- int // answered with the number of a look
	running  context.Context
	end      context.CancelFunc
	asked    time.Time // for the latest look
	last     int       // the look before the kill, if there was one
}

// enterCommand reports the command's phase, having offered looks first, so that whoever
// sees the phase can look. They are offered until the observer is ended.
func (r *run) enterCommand(ctx context.Context) {
	running, end := context.WithCancel(context.Background())
	r.observer = &observer{run: r, requests: make(chan chan<- int), running: running, end: end}
	transport.Running(ctx, r.observer.look)
	transport.Enter(ctx, transport.PhaseCommand, "")
}

// look is a [transport.Look].
func (o *observer) look(ctx context.Context) (*transport.Diagnosis, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(o.running, func() { cancel(errNotRunning) })()
	answer := make(chan int, 1)
	var number int
	select {
	case o.requests <- answer:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case number = <-answer:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	seen, ok := o.run.control.await(ctx, func(r report) bool { return r.findings.number >= number && r.findings.complete })
	switch {
	case !ok && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !ok || o.running.Err() != nil:
		return nil, errNotRunning
	}
	if d := diagnose.Explain(seen.findings.facts); d != nil {
		return d, nil
	}
	return &transport.Diagnosis{Kind: transport.BlockedOnOther, Detail: "the host shows none of the command's processes"}, nil
}

// wanted delivers requests for a look, while the command can be looked at.
func (o *observer) wanted(ctx context.Context, out report) <-chan chan<- int {
	if out.pid == 0 || ctx.Err() != nil {
		return nil
	}
	return o.requests
}

// share returns the number of the look that is under way, or of a new one.
func (o *observer) share(pid int) int {
	s := o.run.control
	ctl, _ := s.look()
	if ended := ctl.findings.number == s.looks && ctl.findings.complete; ended || time.Since(o.asked) > staleLook {
		return o.ask(pid)
	}
	return s.looks
}

// ask starts a look at the tree of pid, and returns its number.
func (o *observer) ask(pid int) int {
	s := o.run.control
	s.looks++
	o.asked = time.Now()
	s.send(fmt.Sprintf("look root=%d mark=%s; eval %s", pid, o.run.mark, word(diagnose.Script()+"\n"+shell.Script(lookScript))))
	return s.looks
}

// beforeKill looks at the command if it was a limit that ended ctx, and returns
// what is left of the grace period.
func (o *observer) beforeKill(ctx context.Context) time.Duration {
	grace := o.run.cmd.Limits.Grace
	out, _ := o.run.output.look()
	if out.pid == 0 || !errors.Is(ctx.Err(), context.DeadlineExceeded) && !errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return grace
	}
	o.last = o.ask(out.pid)
	borrowed := min(borrowedLook, grace/2)
	o.run.control.awaitFor(freeLook+borrowed, func(r report) bool {
		return r.findings.number == o.last && r.findings.complete || r.stopped != "" || r.exited()
	})
	return grace - min(max(0, time.Since(o.asked)-freeLook), borrowed)
}

// diagnosis explains the look before the kill. On a slow link its facts may have
// come after the cancel was sent.
func (o *observer) diagnosis() *transport.Diagnosis {
	ctl, _ := o.run.control.look()
	if o.last == 0 || ctl.findings.number != o.last {
		return nil
	}
	return diagnose.Explain(ctl.findings.facts)
}
