package hostjob

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/internal/remote/launch"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// pruneAtOnce keeps a command that names jobs well under what a host takes.
const pruneAtOnce = 100

// A Host is a machine with a POSIX sh.
type Host struct {
	// Run is as [transport.Conn.Run].
	Run func(context.Context, transport.Command) (int, error)
	// Adopt, if set, is told of a job's sessions (0 for none) and killed processes,
	// which may become children of this program if the host is this machine.
	Adopt func(session int, pids ...int)
}

// Job implements [transport.JobKeeper].
func (h Host) Job(ctx context.Context, req transport.JobRequest) (transport.JobReply, error) {
	nonce := rand.Text()
	a, err := h.exchange(ctx, req, nonce, commandFor(req, nonce))
	switch {
	case err != nil && a.failure == "":
		return transport.JobReply{}, err
	case req.Verb == transport.JobBoot:
		return transport.JobReply{BootID: a.boot}, err
	case req.Verb == transport.JobList:
		return transport.JobReply{Jobs: a.statuses(func(*entry) bool { return true })}, err
	case req.Verb == transport.JobPrune && err == nil:
		return h.prune(ctx, req, a)
	case err != nil && len(a.jobs) == 0:
		return transport.JobReply{}, err
	}
	reply := transport.JobReply{Status: transport.JobStatus{ID: req.ID, State: transport.JobAbsent, ExitCode: -1}}
	job := &entry{gone: true}
	if len(a.jobs) > 0 && !a.jobs[0].gone && !a.replacedBy(a.jobs[0], nonce) {
		job = a.jobs[0]
		reply.Status = job.status()
		reply.Status.Created = req.Verb == transport.JobStart && reply.Status.Instance == nonce
		reply.Status.EndsAtLogout = reply.Status.Created && a.endsAtLogout
	}
	if len(a.orphans) > 0 {
		reply.Status.Effect, reply.Status.Survivors = transport.Survivors, a.orphans
	}
	if h.Adopt != nil && a.justEnded {
		h.Adopt(0, job.killed()...)
	}
	return reply, cmp.Or(err, refusal(req, job, reply.Status))
}

// refusal returns the reason, if there is one, that req could not be done to job.
func refusal(req transport.JobRequest, job *entry, st transport.JobStatus) error {
	start, remove := req.Verb == transport.JobStart, req.Verb == transport.JobRemove
	switch {
	case start && job.gone:
		return &transport.Error{Kind: transport.ErrConflict, Phase: transport.PhaseCommand, Err: errors.New("the job was removed as it started")}
	case start && st.State != transport.JobUnreadable && job.digest() != Digest(req):
		return Conflict(ErrOtherCommand)
	case remove && !job.gone && !job.removed && st.State == transport.JobUnreadable:
		return &transport.Error{Kind: transport.ErrFile, Phase: transport.PhaseCommand, Err: errors.New(st.Reason)}
	case remove && !job.gone && !job.removed && st.State == transport.JobRunning:
		return Conflict(ErrRunning)
	}
	return nil
}

func (h Host) prune(ctx context.Context, req transport.JobRequest, listed *answer) (reply transport.JobReply, _ error) {
	old := listed.statuses(func(job *entry) bool { return Prunable(job.status(), req.Age, listed.now) })
	for first := true; first || len(old) > 0; first = false {
		nonce, n := rand.Text(), min(len(old), pruneAtOnce)
		a, err := h.exchange(ctx, req, nonce, pruneCommand(req, nonce, old[:n]))
		reply.Jobs, old = append(reply.Jobs, a.statuses(func(job *entry) bool { return job.removed })...), old[n:]
		if err != nil {
			return reply, err
		}
	}
	return reply, nil
}

// exchange runs cmd and returns what it said, which is never nil.
func (h Host) exchange(ctx context.Context, req transport.JobRequest, nonce string, cmd transport.Command) (*answer, error) {
	a := newAnswer(nonce, req.Stdout, req.Stderr, func() { Heard(ctx) })
	complaint := hosttext.NewTail(maxMessage)
	cmd.Stdout, cmd.Stderr = a, complaint
	run := h.Run
	if req.Verb == transport.JobStart {
		a.gate = newGate(payload(req, nonce))
		run = func(ctx context.Context, cmd transport.Command) (int, error) { return h.launch(ctx, cmd, a.gate) }
	}
	status, err := run(ctx, cmd)
	if h.Adopt != nil {
		for _, session := range a.sessions {
			h.Adopt(session)
		}
	}
	switch {
	case a.broken != nil:
		a.failure = ""
		return a, a.broken
	case err != nil:
		a.failure = ""
		return a, err
	case a.failure != "":
		return a, failure(ctx, req, a.failure)
	case !a.done:
		// A script that was killed, as by a shutdown, is worth running again.
		e := &transport.Error{Kind: transport.ErrProtocol, Phase: transport.PhaseCommand}
		if status > 128 {
			e.Kind = transport.ErrLost
		}
		e.Err = fmt.Errorf("the script that asks about jobs ended early, with exit status %d", status)
		if said := complaint.Excerpt(); said != "" {
			e.Err = fmt.Errorf("%w: %s", e.Err, said)
		}
		return a, e
	}
	return a, nil
}

// A pathError is the host's word about a path, which matches an error of package fs.
type pathError struct {
	text string
	is   error
}

func (e *pathError) Error() string { return e.text }
func (e *pathError) Unwrap() error { return e.is }

// failure returns the error for the rest of a script's "error" line.
func failure(ctx context.Context, req transport.JobRequest, line string) error {
	code, text, _ := strings.Cut(strings.TrimSpace(line), " ")
	causes := map[string]error{"missing": fs.ErrNotExist, "denied": fs.ErrPermission, "file": syscall.ENOTDIR}
	e := &transport.Error{Kind: transport.ErrFile, Phase: transport.PhaseCommand, Effect: transport.NotStarted}
	switch code {
	case "instance":
		return Conflict(ErrOtherInstance)
	case "short":
		if ctx.Err() != nil { // which has shut the gate
			return transport.Interrupted(ctx, e.Phase, e.Effect)
		}
		e.Kind, e.Err = transport.ErrLost, errors.New("the job did not reach the host whole")
	case "cgroup":
		e.Kind, e.Err = transport.ErrConfig, launch.ErrNoCgroup
	case "chdir":
		e.Err = &fs.PathError{Op: "chdir", Path: req.Command.Dir, Err: cmp.Or(causes[text], fs.ErrNotExist)}
	default:
		e.Err = &pathError{hosttext.Excerpt(cmp.Or(text, code), maxMessage), causes[code]}
	}
	return e
}

// replacedBy reports whether a start that may have run its job, whose instance is nonce, found another in its place.
func (a *answer) replacedBy(job *entry, nonce string) bool {
	if !a.mayHaveRun {
		return false
	}
	found := job.status().Instance
	return found != "" && found != nonce // An unreadable record has none, and may be this start's.
}

// statuses returns the jobs that keep accepts, in the order of their ids.
func (a *answer) statuses(keep func(*entry) bool) []transport.JobStatus {
	var all []transport.JobStatus
	for _, job := range a.jobs {
		if !job.gone && keep(job) {
			all = append(all, job.status())
		}
	}
	slices.SortFunc(all, func(a, b transport.JobStatus) int { return strings.Compare(a.ID, b.ID) })
	return all
}
