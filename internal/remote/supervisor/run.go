package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// lastWords is how long a stopped command's session may take to end by itself,
// which delivers the last of the output.
const lastWords = 250 * time.Millisecond

// A run is one command on its way.
type run struct {
	host   *Host
	cmd    transport.Command
	become inventory.Become
	mark   string // the environment variable that its tree carries
	abort  abort.Func

	control *session // the supervisor's
	output  *session // the command's: the same, unless it has a terminal
	lease   lease
	renewal *time.Timer

	observer *observer
}

// An Adopter is a [Channel] whose processes may become children of this program.
type Adopter interface {
	// Adopt names the command's session, and the processes that were killed.
	Adopt(session int, pids ...int)
}

// onPipes runs a command that has no terminal.
func (r *run) onPipes(ctx context.Context) (int, error) {
	s, err := r.host.supervisor(ctx, r.become)
	if err != nil {
		return 0, err
	}
	r.control, r.output = s, s
	r.enterCommand(ctx)
	defer r.observer.end()
	if ctx.Err() != nil {
		s.close()
		return 0, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
	}
	defer r.bound(ctx)()
	r.attach()

	verb, keep := "run ", r.cmd.KeepSession
	if r.cmd.Stdin != nil {
		verb = "feed "
	}
	s.commands++
	s.send(append(r.begin(), verb+job(r.cmd, r.mark))...)
	var in *input
	if r.cmd.Stdin != nil {
		in = r.feed(ctx)
	}
	status, err := r.finish(ctx)
	if in != nil && !in.stop() || r.cmd.LeaveRunning || ctx.Err() != nil {
		keep = 0
	}
	if err != nil {
		s.close()
		return 0, err
	}
	r.host.retire(s, keep)
	return status, nil
}

// begin starts the lease, and returns the lines that announce the command.
func (r *run) begin() []string {
	r.lease = newLease(r.cmd, time.Now())
	lines, again := r.control.renewal(r.lease)
	r.renewal = time.NewTimer(again)
	line := "begin " + r.mark + " " + seconds(r.cmd.Limits.Grace)
	if r.cmd.LeaveRunning {
		line += " leave"
	}
	return append(lines, line)
}

// attach sends the command's output to its writers.
func (r *run) attach() {
	r.output.sink.Store(&sink{
		streams:     [2]io.Writer{r.cmd.Stdout, r.cmd.Stderr},
		interactive: r.cmd.Stdin != nil,
		fail:        r.fail,
	})
}

// fail ends the command because one of the caller's streams has failed.
func (r *run) fail(err error) { r.abort(&transport.Error{Kind: transport.ErrLocal, Err: err}) }

// bound closes the run's channels when the time for stopping is up, which frees
// whatever still waits on them. The function that it returns calls that off.
func (r *run) bound(ctx context.Context) func() {
	returned := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		if !abort.LinkLost(ctx) {
			limit := time.NewTimer(r.cmd.Limits.Grace + transport.Settle - 100*time.Millisecond)
			defer limit.Stop()
			select {
			case <-returned:
				return
			case <-limit.C:
			}
		}
		r.control.close()
		r.output.close()
	})
	return func() { stop(); close(returned) }
}

// finish follows the command to its end, or ends it.
func (r *run) finish(ctx context.Context) (int, error) {
	defer r.renewal.Stop()
	defer r.output.detach()
	defer r.observer.end() // before the session can go to another command
	done := ctx.Done()
	released := false
	for {
		out, outChanged := r.output.look()
		ctl, ctlChanged := r.control.look()
		guarded := r.control != r.output
		switch {
		case ctl.stopped != "":
			return 0, r.stopped(ctx, ctl)
		case out.exited() && (!guarded || ctl.ready):
			r.adopt(out.pid, nil)
			return r.exited(out)
		case ctl.closed():
			return 0, r.broken(ctx)
		case out.garbled && done != nil:
			r.abort(&transport.Error{Kind: transport.ErrProtocol, Err: errors.New("a pause in the link cut a marker, and part of it was taken for output")})
		case guarded && !released && out.exited():
			// The status stands only if the guard was not the cause of it.
			released = true
			r.control.send("exit", "probe")
		case guarded && !out.exited() && out.closed() && done != nil:
			r.abort(&transport.Error{Kind: transport.ErrProtocol, Err: errTerminalClosed})
		}
		select {
		case <-outChanged:
		case <-ctlChanged:
		case <-r.renewal.C:
			lines, again := r.control.renewal(r.lease)
			r.renewal.Reset(again)
			if len(lines) > 0 {
				r.control.send(lines...)
			}
		case answer := <-r.observer.wanted(ctx, out):
			answer <- r.observer.share(out.pid)
		case <-done:
			done = nil
			if !abort.LinkLost(ctx) {
				r.control.send("cancel " + seconds(r.observer.beforeKill(ctx)))
			}
		}
	}
}

func (r *run) exited(out report) (int, error) {
	if out.noDir == "" {
		return out.status, nil
	}
	cause := map[string]error{"denied": fs.ErrPermission, "file": syscall.ENOTDIR}[out.noDir]
	return 0, &transport.Error{
		Kind: transport.ErrFile, Phase: transport.PhaseCommand, Effect: transport.NotStarted,
		Err: &fs.PathError{Op: "chdir", Path: r.cmd.Dir, Err: cmp.Or(cause, fs.ErrNotExist)},
	}
}

// stopped explains a tree that the host has ended.
func (r *run) stopped(ctx context.Context, ctl report) error {
	if ctl.stopped == "cancel" {
		limit := time.AfterFunc(lastWords, func() { r.control.close(); r.output.close() })
		defer limit.Stop()
		r.control.send("eof")
		r.control.hangUp()
		r.control.await(context.Background(), report.closed)
		r.output.await(context.Background(), report.closed)
	}
	out, _ := r.output.look()
	r.adopt(out.pid, ctl.killed)

	e := &transport.Error{Kind: transport.ErrLost, Err: errors.New("the supervisor was signalled, or could not start a process")}
	switch {
	case errors.Is(context.Cause(ctx), errTerminalClosed):
		e.Err = errTerminalClosed
	case ctx.Err() != nil:
		e = abort.Error(ctx, transport.PhaseCommand, transport.Unknown)
	case ctl.stopped == "lease" && !time.Now().Before(r.lease.deadline):
		e = &transport.Error{Kind: transport.ErrTimeout, Limit: r.cmd.Limits.Command, Err: fmt.Errorf("still running after %v", r.cmd.Limits.Command)}
	case ctl.stopped == "lease":
		e.Limit, e.Err = r.cmd.Limits.LostAfter, fmt.Errorf("the host heard nothing for %v", r.cmd.Limits.LostAfter)
	}
	e.Phase, e.Diagnosis = transport.PhaseCommand, r.observer.diagnosis()
	switch {
	case len(ctl.survivors) > 0:
		e.Effect, e.Survivors = transport.Survivors, ctl.survivors
	case !ctl.unsure:
		e.Effect = transport.Stopped
	}
	return e
}

// broken explains a session that ended while its command had not.
func (r *run) broken(ctx context.Context) error {
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), errTerminalClosed) {
		e := abort.Error(ctx, transport.PhaseCommand, transport.Unknown)
		e.Diagnosis = r.observer.diagnosis()
		return e
	}
	status, err := r.control.exitStatus()
	if err == nil {
		err = fmt.Errorf("the supervisor ended before the command did: %s", cmp.Or(r.control.said(), fmt.Sprintf("exit status %d", status)))
	}
	return lost(err, transport.PhaseCommand, transport.Unknown)
}

func (r *run) adopt(session int, pids []int) {
	if a, ok := r.output.ch.(Adopter); ok {
		a.Adopt(session, pids...)
	}
}
