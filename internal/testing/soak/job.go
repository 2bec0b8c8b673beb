package main

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const (
	// jobPatience is the context of a first call about a job, as a reconcile loop's.
	jobPatience = 3 * time.Second
	// maxJobPatience is as far as that grows. On two overloaded cores, a login, sudo and
	// podman exec together can take longer than jobPatience every time.
	maxJobPatience = 12 * time.Second
	// jobWithin outlasts every job that is not stopped, and any run of faults.
	jobWithin = 90 * time.Second
)

// runJob sees a job to its end, whichever controller survives to do that.
func (op *operation) runJob(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, jobWithin)
	defer cancel()
	first := order{Verb: doStart, Cancel: cmp.Or(op.plan.cancel, jobPatience)}
	if op.plan.oneCall {
		// Run frees the id, so nobody may start it again.
		first.Verb = doRunJob
		r := op.call(op.firstCaller(), first)
		if !r.Job.State.Ended() || !op.judgeJob(r, transport.JobOffset{}) {
			op.last = r
			op.retry(ctx, doStop)
			op.expectGone(transport.Unknown, time.Now())
		}
		return
	}

	var rival sync.WaitGroup
	if op.plan.races {
		rival.Go(func() { op.call(op.disposable.Load(), order{Verb: doStart, Cancel: jobPatience}) })
	}
	if !op.call(op.firstCaller(), first).succeeded() {
		op.retry(ctx, doStart)
	}
	rival.Wait()
	if op.plan.stops {
		op.retry(ctx, doStop)
	}
	op.follow(ctx)
	op.retry(ctx, doRemove)
}

// retry has the steady controller repeat a call until it succeeds.
func (op *operation) retry(ctx context.Context, v verb) {
	var last report
	for patience := jobPatience; ctx.Err() == nil; patience = longer(patience) {
		if last = op.call(op.steady, order{Verb: v, Cancel: patience}); last.succeeded() {
			return
		}
		pause(ctx, 300*time.Millisecond)
	}
	op.overdue(ctx, v, last)
}

// longer returns the context for the call after one that had this long.
func longer(patience time.Duration) time.Duration {
	return min(max(2*patience, jobPatience), maxJobPatience)
}

func (op *operation) overdue(ctx context.Context, v verb, last report) {
	if context.Cause(ctx) == context.DeadlineExceeded { //nolint:errorlint // not one that aborted the soak
		op.breach(lateReturn, "%s has not come through in %v: %s", v, jobWithin, last.Err)
	}
}

// follow fetches the output, each call going on from where the last one got.
func (op *operation) follow(ctx context.Context) {
	o := order{Verb: doFollow, Cancel: cmp.Or(op.plan.cancel, jobPatience)}
	var r report
	for c := op.firstCaller(); ctx.Err() == nil; c, o.Cancel = op.steady, longer(o.Cancel) {
		r = op.call(c, o)
		if r.Job.State == transport.JobAbsent {
			op.breach(falseSuccess, "the job was said to have started, and is absent")
			return
		}
		if op.judgeJob(r, o.Offset) {
			return
		}
		o.Offset.Stdout += int64(r.Stdout.Size)
		o.Offset.Stderr += int64(r.Stderr.Size)
	}
	op.overdue(ctx, doFollow, r)
}

// judgeJob judges a call that followed the job, and reports whether it saw the end.
func (op *operation) judgeJob(r report, from transport.JobOffset) bool {
	op.judgeWork(r, r.Job.ExitCode, from)
	switch state := r.Job.State; {
	case r.exited():
	case state == transport.JobLost && op.link.host.rebootedWithin(op.began, time.Now()):
	case state == transport.JobLost || state.Ended() && state != transport.JobExited && !op.plan.Mode.hangs():
		op.breach(wrongError, "the job is %s: %s", state, r.Err)
	case !state.Ended() || r.Effect == transport.Unknown && r.Job.Effect != transport.Unknown:
		return false
	}
	op.last = r
	op.expectGone(r.Effect, time.Now())
	return true
}
