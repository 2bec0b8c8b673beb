package transporttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inhaul/inhaul/transport"
)

func stopCases() []testCase {
	return []testCase{
		{"EndedContext", endedContext},
		{"CancelOnEnteringCommand", cancelOnEnteringCommand},
		{"Cancel", func(c *check) { interrupt(c, endings()[0], probe("hang")) }},
		{"Deadline", func(c *check) { interrupt(c, endings()[1], probe("hang")) }},
		{"CancelWithLeaveRunning", cancelWithLeaveRunning},
		{"CancelSparesOthers", cancelSparesOthers},
		{"TermComesFirst", termComesFirst},
		{"TreeIgnoresTerm", treeIgnoresTerm},
		{"NoWriteAfterReturn", noWriteAfterReturn},
		{"HostEnforcesCommandLimit", hostEnforcesCommandLimit},
		{"RawCancel", rawCancel},
	}
}

// An ending is a way for a context to end, and the kind of error that follows.
type ending struct {
	name  string
	cause error
	kind  transport.Kind
}

// The runner's limits end a context with a cause, and set no Deadline; so does
// the suite, which can then wait until the command has started.
func endings() []ending {
	return []ending{
		{"cancel", errors.New("transporttest: canceled"), transport.ErrCanceled},
		{"deadline", fmt.Errorf("transporttest: %w", context.DeadlineExceeded), transport.ErrTimeout},
	}
}

// ended returns a context that has already ended in this way.
func (e ending) ended(c *check) context.Context {
	if e.kind == transport.ErrTimeout {
		ctx, cancel := context.WithTimeout(c.ctx, 0)
		cancel()
		return ctx
	}
	ctx, cancel := context.WithCancelCause(c.ctx)
	cancel(e.cause)
	return ctx
}

func endedContext(c *check) {
	conn, id := c.dial(), newMark()
	for _, end := range endings() {
		k := c.start(end.ended(c), conn, probe("mark", id)).returnsWithin(slack)
		if c.marked(conn, id) {
			c.errorf("the command ran after its context's %s", end.name)
		}
		k.failed(end.kind, transport.NotStarted)
	}
	c.run(conn, probe("mark", id)).exited(0)
	if !c.marked(conn, id) {
		c.errorf("a command that exited with status 0 did not run")
	}
}

// A caller that has not seen the command phase may take it that nothing started.
func cancelOnEnteringCommand(c *check) {
	conn, id := c.dial(), newMark()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	ctx = transport.WithTrace(ctx, &transport.Trace{Phase: func(phase transport.Phase, _ string) {
		if phase == transport.PhaseCommand {
			cancel()
		}
	}})
	k := c.start(ctx, conn, probe("mark", id)).wait()
	if c.marked(conn, id) {
		c.errorf("the command ran although its context ended as the command phase began")
	}
	k.failed(transport.ErrCanceled, transport.NotStarted)
}

// interrupt ends cmd once it runs, and returns how long Run then took.
func interrupt(c *check, end ending, cmd transport.Command) time.Duration {
	conn := c.dial()
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	k := c.start(ctx, conn, cmd)
	pids := k.pids()
	if alive := c.alive(conn, pids); !slices.Equal(alive, pids) {
		c.fatalf("of the processes %v, only %v are seen running before the %s", pids, alive, end.name)
	}

	start := time.Now()
	cancel(end.cause)
	k.returnsWithin(endsBy).failed(end.kind, transport.Stopped).because(end.cause)
	took := time.Since(start)
	if phase := k.details().Phase; phase != transport.PhaseCommand {
		c.errorf("the error's phase is %q, want %q: %v", phase, transport.PhaseCommand, k.err)
	}
	c.gone(conn, pids)
	return took
}

func cancelWithLeaveRunning(c *check) {
	cmd := probe("hang")
	cmd.LeaveRunning = true
	interrupt(c, endings()[0], cmd)
}

func cancelSparesOthers(c *check) {
	conn := c.dial()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	victim, twin := c.start(ctx, conn, probe("hang")), c.start(c.ctx, conn, probe("hang"))
	victim.pids()
	pids := twin.pids()
	cancel()
	victim.returnsWithin(endsBy).failed(transport.ErrCanceled, transport.Stopped)
	if alive := c.alive(conn, pids); !slices.Equal(alive, pids) {
		c.errorf("of the processes %v of an identical command, only %v are left", pids, alive)
	}
}

func termComesFirst(c *check) {
	id := newMark()
	cmd := probe("polite", id)
	cmd.Limits.Grace = caseLimit // so it also shows that Run does not sit out the grace period
	interrupt(c, endings()[0], cmd)
	if !c.marked(c.dial(), id) {
		c.errorf("the command was ended without a TERM that it could act on")
	}
}

func treeIgnoresTerm(c *check) {
	if took := interrupt(c, endings()[0], probe("stubborn")); took < grace*9/10 {
		c.errorf("a tree that ignores TERM was ended after %v, within its grace period of %v", took, grace)
	}
}

// Every call is checked for late writes; this one has output in flight as it ends.
func noWriteAfterReturn(c *check) {
	interrupt(c, endings()[0], probe("spew", "1"))
	time.Sleep(200 * time.Millisecond) // there is no event for a write that must not come
}

func hostEnforcesCommandLimit(c *check) {
	conn, cmd := c.dial(), probe("hang")
	cmd.Limits.Command = 2 * time.Second
	start := time.Now()
	k := c.start(c.ctx, conn, cmd)
	pids := k.pids()
	k.returnsWithin(cmd.Limits.Command+endsBy).failed(transport.ErrTimeout, transport.Stopped)
	if took := time.Since(start); took < cmd.Limits.Command {
		c.errorf("the command was ended after %v, within its limit of %v", took, cmd.Limits.Command)
	}
	c.gone(conn, pids)
}

func rawCancel(c *check) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	stdin, w := c.pipe()
	k := c.start(ctx, c.dial(), transport.Command{Args: []string{"cat"}, Stdin: stdin, Raw: true})
	k.feed(w, "ready\n")
	k.lines(1)
	cancel()
	// Unknown, unless the driver saw the end.
	k.returnsWithin(endsBy).failed(transport.ErrCanceled, transport.Unknown, transport.Stopped)
}
