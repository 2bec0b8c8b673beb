package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A JobStatus is what a host knows of a job.
type JobStatus = transport.JobStatus

// A JobHandle names a job: a command that runs once on its host, outlives the
// caller, the link and the calling program, and is held to its limits by the host.
//
// A handle holds no state, so any process with the host and the id can make one,
// and it is safe for concurrent use. A context bounds only the call that it is
// given to: [JobHandle.Stop] alone ends the job.
type JobHandle struct {
	runner Runner
	host   inventory.Host
	id     string
	jobSettings
}

// Job returns a handle for the job with this id on host. It asks the host nothing.
// An id is any text of up to 200 bytes with no slash, control character or leading
// dot; the methods refuse another as [transport.ErrConfig].
func Job(r Runner, host inventory.Host, id string, opts ...JobOption) *JobHandle {
	j := &JobHandle{runner: r, host: host, id: id}
	for _, opt := range opts {
		opt(&j.jobSettings)
	}
	return j
}

// A JobOption configures a [JobHandle], [ListJobs] or [PruneJobs].
type JobOption func(*jobSettings)

type jobSettings struct {
	dir, user string
	maxLog    int64
	reconnect time.Duration
	limits    Limits
}

// WithJobDir keeps the records in dir on the host, which only its owner may be able
// to write. A relative dir starts from the home directory. The default is
// .inhaul/jobs/MACHINE there, so that hosts which share a home do not share jobs.
func WithJobDir(dir string) JobOption { return func(s *jobSettings) { s.dir = dir } }

// WithJobUser runs the job as user, as [Command].BecomeUser does. Each user has
// records of their own. The default is what the host's Become says.
func WithJobUser(user string) JobOption { return func(s *jobSettings) { s.user = user } }

// WithJobLogLimit has the host keep the first bytes of each output stream, rounded
// up to a KiB, and discard the rest. The default is 64 MiB.
func WithJobLogLimit(bytes int64) JobOption { return func(s *jobSettings) { s.maxLog = bytes } }

// WithJobReconnect limits how long a call that waits for the job goes on trying a
// host that it cannot reach. The default is 24 hours. It gives [transport.ErrLost].
func WithJobReconnect(d time.Duration) JobOption { return func(s *jobSettings) { s.reconnect = d } }

// WithJobCallLimits overrides the runner's limits for the calls that ask about the
// job, such as Connect, WaitForHost and Capture. The job's own are in its command.
func WithJobCallLimits(l Limits) JobOption { return func(s *jobSettings) { s.limits = l } }

// Status reports the job, at a cost that does not depend on its output. A job that
// has failed or is absent is no error; an unreadable record is [transport.ErrFile].
func (j *JobHandle) Status(ctx context.Context) (JobStatus, error) {
	reply, err := j.ask(ctx, j.request(transport.JobRead))
	return reply.Status, err
}

// Stop ends the job's process tree, with the job's own grace period, and reports
// the job once that is done. A job that has ended or is absent stays as it is.
// Processes that outlive KILL are in the status.
func (j *JobHandle) Stop(ctx context.Context) (JobStatus, error) {
	reply, err := j.ask(ctx, j.request(transport.JobStop))
	return reply.Status, err
}

// Remove deletes the job's record and output, damaged or not, which frees its id.
// A running job gives [transport.ErrConflict]; an absent one is no error.
func (j *JobHandle) Remove(ctx context.Context) error {
	_, err := j.runner.Job(ctx, j.host, j.request(transport.JobRemove))
	return err
}

// ListJobs reports every job on host, in the order of the ids. A record that cannot
// be read is listed as [transport.JobUnreadable].
func ListJobs(ctx context.Context, r Runner, host inventory.Host, opts ...JobOption) ([]JobStatus, error) {
	reply, err := r.Job(ctx, host, Job(r, host, "", opts...).request(transport.JobList))
	return reply.Jobs, err
}

// PruneJobs removes the jobs on host that ended at least age ago by the host's
// clock, and returns them. A lost job's age counts from its start. Running and
// unreadable jobs stay.
func PruneJobs(ctx context.Context, r Runner, host inventory.Host, age time.Duration, opts ...JobOption) ([]JobStatus, error) {
	req := Job(r, host, "", opts...).request(transport.JobPrune)
	req.Age = age
	reply, err := r.Job(ctx, host, req)
	return reply.Jobs, err
}

func (j *JobHandle) request(verb transport.JobVerb) transport.JobRequest {
	return transport.JobRequest{Verb: verb, ID: j.id, Dir: j.dir, BecomeUser: j.user, Limits: j.limits}
}

// ask makes one exchange about the job, and takes an unreadable record for an error.
func (j *JobHandle) ask(ctx context.Context, req transport.JobRequest) (transport.JobReply, error) {
	if j.reconnect < 0 {
		err := fmt.Errorf("the time given to WithJobReconnect is negative (%v)", j.reconnect)
		return j.unanswered(), j.fail(transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err})
	}
	reply, err := j.runner.Job(ctx, j.host, req)
	switch reply.Status.State {
	case "":
		reply.Status = j.unanswered().Status
		if err == nil {
			err = j.fail(transport.Error{Kind: transport.ErrProtocol, Err: errors.New("the reply has no state")})
		}
	case transport.JobUnreadable:
		err = cmp.Or(err, j.fail(transport.Error{Kind: transport.ErrFile, Err: errors.New(reply.Status.Reason)}))
	default:
	}
	return reply, err
}

// unanswered returns what is known of the job before the host has said anything.
func (j *JobHandle) unanswered() transport.JobReply {
	return transport.JobReply{Status: JobStatus{ID: j.id, ExitCode: -1}}
}

// fail returns e as an error about the job.
func (j *JobHandle) fail(e transport.Error) error {
	e.Host, e.Op = j.host.Name, "job "+j.id
	if e.Kind != transport.ErrConfig {
		e.Phase = cmp.Or(e.Phase, transport.PhaseCommand)
	}
	return &e
}

// outcome returns the error that [Runner.Run] would for a command that ended as the
// job has. stderr is the end of that stream, if it is safe to quote.
func (j *JobHandle) outcome(st JobStatus, stderr string) error {
	e := transport.Error{Effect: st.Effect, Survivors: st.Survivors, Diagnosis: st.Diagnosis, Limit: st.Limit}
	switch {
	case st.State == transport.JobAbsent:
		e.Kind, e.Effect, e.Err = transport.ErrFile, transport.Unknown, errtext.New("the host has no such job", fs.ErrNotExist)
	case st.State == transport.JobTimedOut && st.Idle:
		e.Kind, e.Option, e.Err = transport.ErrIdle, "Limits.Idle", fmt.Errorf("no output for %v", st.Limit)
	case st.State == transport.JobTimedOut:
		e.Kind, e.Option, e.Err = transport.ErrTimeout, "Limits.Command", errors.New(call.Overdue(transport.PhaseCommand, st.Limit))
	case st.State == transport.JobStopped:
		e.Kind, e.Err = transport.ErrCanceled, errors.New("stopped on request")
	case st.State != transport.JobExited:
		e.Kind, e.Err = transport.ErrLost, errors.New(cmp.Or(st.Reason, string(st.State)))
	case st.ExitCode != 0:
		e.Kind, e.ExitCode, e.Err = transport.ErrExit, st.ExitCode, exitStatus(st.ExitCode, stderr)
	case st.LogFailed:
		e.Kind, e.Err = transport.ErrFile, errors.New("exit status 0")
	default:
		return nil
	}
	if st.LogFailed {
		e.Err = fmt.Errorf("%w, and the host could not store all of the output: its disk may be full", e.Err)
	}
	return j.fail(e)
}
