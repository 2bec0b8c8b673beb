package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

// An operation is a plan being carried out, in one call or several.
type operation struct {
	*world
	plan plan
	link *link

	began, ended time.Time
	last         report // the call that settled it
	orphaned     bool   // a controller died in its first call
}

func (op *operation) perform(ctx context.Context) {
	op.began = time.Now()
	switch op.plan.Kind {
	case command:
		op.runCommand()
	case job:
		op.runJob(ctx)
	case lock:
		op.contend()
	case forward:
		op.runForward()
	default:
		op.transfer()
	}
	op.ended = time.Now()
	op.audit()
	op.tally.finished(op.plan, op.link, op.last)
}

// audit checks the host's files against what the library said. It is done again
// at the end of the soak, for what arrives late.
func (op *operation) audit() {
	switch op.plan.Kind {
	case command, job:
		op.auditLedger()
	case lock:
		op.auditLedger()
		op.auditLock()
	case upload, download:
		op.auditFiles()
	case forward:
	}
}

func (op *operation) String() string {
	return fmt.Sprintf("%v on %s (%s)", op.plan, op.link.target.Name, op.link.target.Route)
}

func (op *operation) breach(c counter, format string, args ...any) {
	op.tally.breach(c, op.String(), format, args...)
}

func (op *operation) content() []byte { return op.blob[op.plan.Skip:][:op.plan.Size] }

// firstCaller returns the controller that the plan chose.
func (op *operation) firstCaller() *child {
	if op.plan.disposable {
		return op.disposable.Load()
	}
	return op.steady
}

// call has c make one call, and judges its timing and its kind of error.
func (op *operation) call(c *child, o order) report {
	o.Plan, o.Target = op.plan, op.link.target
	o.Plan.Limits.Start = max(o.Plan.Limits.Start, o.Cancel) // for a job's call that is given longer
	r := c.ask(o)
	op.tally.called(op.plan, o.Verb, r)
	switch {
	case !r.unanswered:
		op.judgeReturn(o, r)
	case r.Took >= hungAfter: // whatever its limits, since a call with long ones is canceled
		op.breach(lateReturn, "%s has not returned after %v", o.Verb, hungAfter)
	case c == op.steady:
		op.check(fmt.Errorf("the steady controller died: %w", c.exit))
	}
	return r
}

func (op *operation) judgeReturn(o order, r report) {
	due, why := op.due(o, r)
	op.tally.returned(r.Took - due)
	if r.Took > due+returnWithin+op.slack {
		op.breach(lateReturn, "%s returned %v after %s, and was starved for %v: %s", o.Verb, r.Took-due, why, r.Starved, r.Err)
	}
	if !r.succeeded() && !op.explains(r) {
		op.breach(wrongError, "%s gave %s, %v: %s", o.Verb, string(r.Kind), r.Effect, r.Err)
	}
}

// explains reports whether the soak's faults can account for a call's error.
func (op *operation) explains(r report) bool {
	switch {
	case r.Effect == transport.Survivors:
		return false
	case op.link.host.scarce:
		// It may refuse in any words, but may not keep the call waiting for a command that ends at once.
		return r.Effect == transport.NotStarted || r.Kind != transport.ErrTimeout
	case r.Kind == transport.ErrProtocol: // In the hosts' locale, yash cannot hold such a script.
		return op.link.host.BinSh == lab.Yash && r.Effect == transport.NotStarted && strings.Contains(op.plan.Script.Text, "é")
	case r.Kind == transport.ErrConflict:
		return op.plan.Kind == lock
	case r.Kind == transport.ErrAuth:
		return op.plan.Identity == outsider
	}
	return slices.Contains([]transport.Kind{
		transport.ErrUnreachable, transport.ErrTimeout, transport.ErrIdle, transport.ErrLost, transport.ErrCanceled, transport.ErrExit,
	}, r.Kind)
}

// due returns the time, from the call's start, by which something had certainly
// told it to end. It takes no word of the library's for when a limit fired.
func (op *operation) due(o order, r report) (due time.Duration, why string) {
	l := op.plan.Limits
	due, why = l.Queue+l.Connect+l.Start+l.Command, "all of its limits"
	consider := func(applies bool, at time.Duration, reason string) {
		if applies && at < due {
			due, why = at, reason
		}
	}
	if op.plan.Kind == lock { // It is three calls.
		return 2*due + unlockWithin, why
	}
	consider(r.Canceled > 0, r.Canceled, "its cancel")
	if op.plan.Kind == job { // Its limits are the job's, and its calls ride out a lost link.
		return max(o.Cancel, r.Canceled), "its cancel"
	}
	consider(r.FirstByte > 0, r.FirstByte+l.Command, "its command limit")
	consider(r.LastByte > 0 && l.Idle > 0, r.LastByte+l.Idle, "its idle limit")
	from, silent := op.link.silentFrom(r, lostAfter+returnWithin)
	consider(silent, from.Sub(r.Began)+lostAfter, "its lost-after limit")
	return due, why
}
