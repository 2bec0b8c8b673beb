package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/remote/launch"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// This file makes the error of a command that was sent to the host and gave no
// exit status. Each effect has its evidence:
//
//	not-started  the launch ended, or the supervisor said "refused" and then ended,
//	             with no "started" marker on the way
//	stopped      the host's last scan of its process table found none of the tree
//	survivors    that scan found some
//	exited       an exit marker
//
// The end of a channel is evidence of nothing, whatever exit status comes with it.

const (
	// flushLimit is how long a stopped command's session may take to end by itself,
	// which delivers the last of the output.
	flushLimit = 250 * time.Millisecond
	// refusalLimit is the same for a supervisor that has refused the command.
	refusalLimit = 5 * time.Second
)

// endSessions hangs up, and waits at most limit for the host to do the same.
func (r *run) endSessions(limit time.Duration) {
	defer time.AfterFunc(limit, r.closeSessions).Stop()
	r.control.send("eof")
	r.control.hangUp()
	r.control.await(context.Background(), report.ended)
	r.output.await(context.Background(), report.ended)
}

// stopped explains a tree that the host has ended.
func (r *run) stopped(ctx context.Context, ctl report) error {
	if ctl.stopped == "cancel" {
		r.endSessions(flushLimit)
	}
	out, _ := r.output.snapshot()
	r.adopt(out.pid, ctl.killed)

	e := &transport.Error{Kind: transport.ErrLost}
	switch {
	case errors.Is(context.Cause(ctx), errTerminalClosed):
		e.Err = errTerminalClosed
	case ctx.Err() != nil:
		e = abort.Error(ctx, transport.PhaseCommand, transport.Unknown)
	case ctl.stopped == "lease" && !time.Now().Before(r.lease.deadline):
		e = &transport.Error{Kind: transport.ErrTimeout, Limit: r.cmd.Limits.Command, Err: fmt.Errorf("still running after %v", r.cmd.Limits.Command)}
	case ctl.stopped == "lease":
		e.Limit, e.Err = r.cmd.Limits.LostAfter, fmt.Errorf("the host heard nothing for %v", r.cmd.Limits.LostAfter)
	default:
		e.Err = quoting("the supervisor was signalled, or could not start a process", hosttext.Excerpt(ctl.complaint, 300))
	}
	e.Phase, e.Diagnosis = transport.PhaseCommand, r.inspector.diagnosis()
	switch {
	case len(ctl.survivors) > 0:
		e.Effect, e.Survivors = transport.Survivors, ctl.survivors
	case ctl.sure:
		e.Effect = transport.Stopped
	}
	return e
}

// notLaunched explains a launch that exited before it became the command.
func (r *run) notLaunched(out report) error {
	e := &transport.Error{Kind: transport.ErrFile, Phase: transport.PhaseCommand, Effect: transport.NotStarted}
	if out.noCgroup {
		e.Kind, e.Err = transport.ErrConfig, launch.ErrNoCgroup
		return e
	}
	if out.noDir == "" {
		e.Kind, e.Err = transport.ErrProtocol, quoting("the host's sh could not set the command up", r.output.printed())
		return e
	}
	cause := map[string]error{"denied": fs.ErrPermission, "file": syscall.ENOTDIR}[out.noDir]
	e.Err = &fs.PathError{Op: "chdir", Path: r.cmd.Dir, Err: cmp.Or(cause, fs.ErrNotExist)}
	return e
}

// refused explains a supervisor that cannot work on this host.
func (r *run) refused(ctx context.Context) error {
	r.endSessions(refusalLimit)
	last, _ := r.control.snapshot()
	effect := transport.Unknown
	if last.eofs == 2 && !last.closed && !last.started {
		effect = transport.NotStarted
	}
	if ctx.Err() != nil {
		return abort.Error(ctx, transport.PhaseCommand, effect)
	}
	err := quoting("the supervisor cannot work on this host", r.control.printed())
	return &transport.Error{Kind: transport.ErrProtocol, Phase: transport.PhaseShell, Effect: effect, Err: err}
}

// statusLost explains a command whose output ended without both of its exit markers.
func (r *run) statusLost(out report) error {
	e := &transport.Error{Kind: transport.ErrProtocol, Phase: transport.PhaseCommand, Err: errDropped}
	if out.exits > 0 && out.started {
		e.Effect = transport.Exited
	}
	return e
}

// broken explains a session that ended while its command had not.
func (r *run) broken(ctx context.Context) error {
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), errTerminalClosed) {
		e := abort.Error(ctx, transport.PhaseCommand, transport.Unknown)
		e.Diagnosis = r.inspector.diagnosis()
		return e
	}
	status, err := r.control.exitStatus()
	if err == nil {
		err = quoting("the supervisor ended before the command did", cmp.Or(r.control.printed(), fmt.Sprintf("exit status %d", status)))
	}
	return abort.Lost(err, transport.PhaseCommand, transport.Unknown)
}

// quoting returns an error that says what happened, and then any words of the host's.
func quoting(what, words string) error {
	if words == "" {
		return errors.New(what)
	}
	return errors.New(what + ": " + words)
}
