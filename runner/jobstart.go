package runner

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/transport"
)

const (
	// startTries is how often Start asks, if the link fails before the answer.
	startTries = 3
	// cleanUpWithin bounds the removal of a record that Run is done with.
	cleanUpWithin = time.Minute
)

// Start starts cmd as the job, or finds the job if it exists, in whatever state,
// and returns once the host has confirmed it. If the id belongs to a command with
// other text, Dir, Env or input, the error is [transport.ErrConflict]; so it is,
// with the effect [transport.Unknown], if another caller removes the job as it
// starts. After any error it is safe to call Start again, unless the job has been
// removed meanwhile: only its record keeps it from running twice.
//
// The host enforces cmd's Command, Idle and Grace limits, or else the runner's; a
// job's default Command limit is 24 hours. Limits.WaitForHost waits for a host that
// is not there yet. cmd.Stdin is read to its end first. cmd cannot have Stdout,
// Stderr, PTY, Raw or Prompts.
func (j *JobHandle) Start(ctx context.Context, cmd Command) (JobStatus, error) {
	tries := 0
	reply, err := j.start(ctx, cmd, func(context.Context, error) bool { tries++; return tries < startTries })
	return reply.Status, err
}

// Run starts or finds the job, follows it to its end as [JobHandle.Follow] does,
// and removes it: it is [Runner.Run] for a command that cuts its own connection,
// such as one that restarts a firewall.
//
// If ctx ends first the job runs on, and another Run attaches to it and delivers
// the output from its start. The record stays, and so keeps the id from running
// again, if the job is lost, left survivors, or the host cannot be reached.
func (j *JobHandle) Run(ctx context.Context, cmd Command) (res JobResult, err error) {
	defer res.time(time.Now())
	out := &JobOutput{Stdout: cmd.Stdout, Stderr: cmd.Stderr}
	cmd.Stdout, cmd.Stderr = nil, nil
	own := *j
	own.limits = callLimits(cmd.Limits, j.limits)

	outage := own.newOutage()
	reply, err := own.start(ctx, cmd, outage.retry)
	if err != nil {
		return newJobResult(reply.Status, nil), outage.explain(ctx, err)
	}
	kept := newJobCapture(reply.Limits.Capture)
	st, err := own.follow(ctx, reply.Status, out, kept)
	if res = newJobResult(st, kept); err != nil {
		return res, err
	}
	if st.Effect == transport.Exited || st.Effect == transport.Stopped {
		own.cleanUp(ctx, st)
	}
	// Only here are the job's secrets known, so that its stderr can be quoted.
	secrets := streams.Secrets(j.host, &cmd)
	res.Status.Diagnosis = call.CleanDiagnosis(st.Diagnosis, secrets, "")
	return res, j.outcome(res.Status, secrets.Tail(res.Stderr))
}

// cleanUp removes the job if it can. A failure must not hide the job's outcome.
func (j *JobHandle) cleanUp(ctx context.Context, st JobStatus) {
	ctx, cancel := context.WithTimeout(ctx, cleanUpWithin)
	defer cancel()
	req := j.request(transport.JobRemove)
	req.Instance = st.Instance
	_, _ = j.askUntilReached(ctx, req)
}

// start asks for the job. Once an attempt may have started it, it goes on asking
// while the host cannot be reached and again agrees.
func (j *JobHandle) start(ctx context.Context, cmd Command, again func(context.Context, error) bool) (transport.JobReply, error) {
	req := j.request(transport.JobStart)
	req.Limits, req.MaxLog = callLimits(cmd.Limits, j.limits), j.maxLog
	source := cmd.Stdin
	cmd.Stdin = nil
	if req.Command = cmd; source != nil && req.Validate() == nil {
		var err error
		if req.Stdin, err = j.readInput(ctx, source, req.Limits.Or(Limits{}).Stall); err != nil {
			return j.unanswered(), err
		}
	}
	for inDoubt := false; ; {
		reply, err := j.ask(ctx, req)
		inDoubt = inDoubt || call.EffectOf(err) != transport.NotStarted
		if err == nil || !inDoubt {
			return reply, err
		}
		if ctx.Err() != nil || !transient(err) || !again(ctx, err) {
			return reply, call.WithEffect(err, transport.Unknown)
		}
	}
}

// callLimits returns those of a command's limits that concern reaching its host.
func callLimits(cmd, l Limits) Limits {
	l.Queue, l.Connect, l.WaitForHost = cmp.Or(cmd.Queue, l.Queue), cmp.Or(cmd.Connect, l.Connect), cmp.Or(cmd.WaitForHost, l.WaitForHost)
	l.Start, l.Stall, l.LostAfter = cmp.Or(cmd.Start, l.Start), cmp.Or(cmd.Stall, l.Stall), cmp.Or(cmd.LostAfter, l.LostAfter)
	l.Capture = cmp.Or(cmd.Capture, l.Capture)
	return l
}

// readInput returns what source holds, or just more than a job can be given.
func (j *JobHandle) readInput(ctx context.Context, source io.Reader, stall time.Duration) ([]byte, error) {
	input, err := streams.ReadStdin(ctx, source, transport.MaxJobStdin, stall)
	switch {
	case err == nil:
		return input, nil
	case ctx.Err() != nil:
		return nil, j.fail(*transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted))
	}
	return nil, j.fail(transport.Error{Kind: transport.ErrLocal, Phase: transport.PhaseQueue, Effect: transport.NotStarted, Err: err})
}
