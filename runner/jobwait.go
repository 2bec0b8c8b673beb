package runner

import (
	"context"
	"io"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// jobHold is how long one exchange waits on a job. Between two, the session goes
// to whoever is queueing for it.
const jobHold = 30 * time.Second

// A JobResult is a job's [Result], and the last that the host said of it.
type JobResult struct {
	Result
	Status JobStatus
}

func newJobResult(st JobStatus, kept *jobCapture) JobResult {
	res := JobResult{Status: st, Result: Result{ExitCode: st.ExitCode, Truncated: st.Truncated, OutputOpen: st.OutputOpen}}
	if kept != nil {
		kept.fill(&res.Result)
	}
	return res
}

func (r *JobResult) time(start time.Time) { r.Duration = time.Since(start) }

// A JobOutput says where a job's output goes, and how far it has got.
type JobOutput struct {
	// Stdout and Stderr may be the same writer. A nil one's stream is not fetched.
	Stdout, Stderr io.Writer
	// Offset is where to begin. A call advances it past what the writers took,
	// error or not, so that the next one, in any process, delivers each byte once.
	Offset transport.JobOffset
}

// Output writes what the job has printed since out.Offset, and reports the job
// without waiting for it. An absent job is an error that matches [fs.ErrNotExist].
func (j *JobHandle) Output(ctx context.Context, out *JobOutput) (JobStatus, error) {
	st, _, err := j.read(ctx, j.request(transport.JobRead), out, nil)
	if err == nil && st.State == transport.JobAbsent {
		err = j.outcome(st, "")
	}
	return st, err
}

// Follow writes the job's output from out.Offset as it comes, until the job ends.
// With a nil out it only waits. It rides out lost links, and a host that is
// unreachable, until ctx ends or the limit of [WithJobReconnect].
//
// If the status has [transport.JobState.Ended] and the output was delivered, the
// error is the job's own, as [Runner.Run] would give it: [transport.ErrExit],
// ErrTimeout, ErrIdle, ErrCanceled for one that was stopped, ErrLost, or ErrFile if
// the host could not store its output. Any other error is the call's, and has the
// effect [transport.Unknown].
func (j *JobHandle) Follow(ctx context.Context, out *JobOutput) (JobStatus, error) {
	st, err := j.follow(ctx, j.unanswered().Status, out, nil)
	if err != nil {
		return st, err
	}
	return st, j.outcome(st, "")
}

// Wait is [JobHandle.Follow], but fetches the output once the job has ended, and
// only as much as the capture limit keeps.
func (j *JobHandle) Wait(ctx context.Context) (res JobResult, err error) {
	defer res.time(time.Now())
	reply, err := j.askUntilReached(ctx, j.request(transport.JobRead))
	st := reply.Status
	if err == nil && st.State == transport.JobRunning {
		st, err = j.follow(ctx, st, nil, nil)
	}
	kept := newJobCapture(reply.Limits.Or(Limits{}).Capture)
	if err == nil && st.State.Ended() {
		err = j.fetch(ctx, st, kept)
	}
	if res = newJobResult(st, kept); err != nil {
		return res, err
	}
	return res, j.outcome(st, "")
}

// Notify calls done once, from a goroutine of its own, with what
// [JobHandle.Follow] returns: when the job has ended, or cannot be waited for. That
// is the way to wake a controller. The function that it returns ends the waiting,
// as ctx does, and returns once done has; done itself must not call it.
func (j *JobHandle) Notify(ctx context.Context, done func(JobStatus, error)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		defer cancel()
		done(j.Follow(ctx, nil))
	}()
	return func() { cancel(); <-returned }
}

// follow reads until the job is no longer running. st is the last that is known.
func (j *JobHandle) follow(ctx context.Context, st JobStatus, out *JobOutput, kept *jobCapture) (JobStatus, error) {
	req := j.request(transport.JobRead)
	req.Hold = jobHold
	return j.readUntilEnded(ctx, st, req, out, kept)
}

// fetch reads as much of an ended job's output as kept has room for.
func (j *JobHandle) fetch(ctx context.Context, st JobStatus, kept *jobCapture) error {
	if st.Size == (transport.JobOffset{}) {
		return nil
	}
	req, out := j.request(transport.JobRead), new(JobOutput)
	head, tail := kept.gap(st.Size)
	for _, req.Until = range []transport.JobOffset{head, {}} {
		if now, err := j.readUntilEnded(ctx, st, req, out, kept); err != nil {
			return err
		} else if now.State == transport.JobAbsent {
			return j.outcome(now, "")
		}
		if head == (transport.JobOffset{}) {
			break
		}
		out.Offset = transport.JobOffset{Stdout: max(out.Offset.Stdout, tail.Stdout), Stderr: max(out.Offset.Stderr, tail.Stderr)}
	}
	return nil
}

// readUntilEnded repeats req until it finds the job no longer running.
func (j *JobHandle) readUntilEnded(ctx context.Context, st JobStatus, req transport.JobRequest, out *JobOutput, kept *jobCapture) (JobStatus, error) {
	if out == nil {
		out = new(JobOutput)
	}
	for outage := j.newOutage(); ; {
		// The first exchange does not wait: it learns which job this is.
		ask, before := req, out.Offset
		if ask.Instance = st.Instance; st.State == "" {
			ask.Hold = 0
		}
		now, stuck, err := j.read(ctx, ask, out, kept)
		if now.State != "" {
			st = now
		}
		if err == nil || out.Offset != before {
			outage.end()
		}
		switch {
		case err == nil && st.State != transport.JobRunning:
			return st, nil
		case err != nil && (stuck || !outage.retry(ctx, err)):
			return st, outage.explain(ctx, err)
		}
	}
}
