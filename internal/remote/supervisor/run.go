package supervisor

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/remote/launch"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var (
	errGarbled = errors.New("a pause in the link cut a marker, and part of it was taken for output")
	errDropped = errors.New("output was lost: the cat that passes it on was killed, or could not start")
)

// signaledWithin bounds the wait for the marker "signaled", which follows the exit status.
const signaledWithin = time.Second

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

	inspector *inspector
	canceled  bool // the host has been told to end the tree
	announced bool // OnStart has been called

	returned context.Context // ends with the call
	asking   chan struct{}   // holds a token during an ask
}

// onPipes runs a command that has no terminal.
func (r *run) onPipes(ctx context.Context) (int, error) {
	s, err := r.host.supervisor(ctx, r.become)
	if err != nil {
		return 0, err
	}
	r.control, r.output = s, s
	r.enterCommand(ctx)
	defer r.inspector.end()
	if ctx.Err() != nil {
		s.close()
		return 0, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
	}
	defer r.closeWhenOverdue(ctx)()
	r.attach()
	defer r.watchLink()()

	verb := "run "
	if r.cmd.Stdin != nil {
		verb = "feed "
	}
	s.commands++
	s.send(append(r.begin(), verb+launch.Payload(r.cmd, r.mark))...)
	in := r.startInput(ctx)
	status, err := r.finish(ctx, in.stop)
	last, _ := s.snapshot()
	if err == nil && last.outputClosed() && last.kept {
		s.send("ready")
		s.update(func(r *report) { r.ready = true })
	}
	switch {
	case err != nil || !last.outputClosed():
		s.close()
	case !in.complete() || r.cmd.LeaveRunning || ctx.Err() != nil:
		r.host.retire(s, 0)
	default:
		r.host.retire(s, r.cmd.KeepSession)
	}
	return status, err
}

// begin starts the lease, and returns the lines that announce the command.
func (r *run) begin() []string {
	r.lease = newLease(r.cmd, time.Now())
	renewal, again := r.control.renewal(r.lease)
	r.renewal = time.NewTimer(again)
	line := "begin " + r.mark + " " + launch.Seconds(r.cmd.Limits.Grace) + " "
	if r.cmd.LeaveRunning {
		line += "leave"
	}
	line += ":"
	if r.cmd.Cgroup {
		line += "cgroup"
	}
	return append([]string{line}, renewal...)
}

// renew renews the lease, once r.renewal has fired.
func (r *run) renew() {
	lines, again := r.control.renewal(r.lease)
	r.renewal.Reset(again)
	if len(lines) > 0 {
		r.control.send(lines...)
	}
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

func (r *run) closeSessions() {
	r.control.close()
	r.output.close()
}

// closeWhenOverdue closes the run's sessions when ctx has ended and the time for
// stopping is up, which frees whatever still waits on them. The function that it
// returns calls that off.
func (r *run) closeWhenOverdue(ctx context.Context) func() {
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
		r.closeSessions()
	})
	return func() { stop(); close(returned) }
}

// finish follows the command to its end and its output to the end of the drain.
func (r *run) finish(ctx context.Context, stopInput func()) (int, error) {
	defer r.renewal.Stop()
	defer r.output.detach()
	out, err := r.awaitExit(ctx)
	r.inspector.end() // before the session can go to another command
	stopInput()
	if err != nil {
		return 0, err
	}
	r.adopt(out.pid, nil)
	if !out.started {
		return 0, r.notLaunched(out)
	}
	if err := r.drain(ctx); err != nil {
		return 0, err
	}
	if out.status > 128 {
		if last, _ := r.output.awaitFor(signaledWithin, func(r report) bool { return r.signaled != "" }); last.signaled == "yes" {
			transport.Signaled(ctx)
		}
	}
	return out.status, nil
}

// awaitExit waits for the command's exit status, and has its tree ended if ctx ends first.
func (r *run) awaitExit(ctx context.Context) (report, error) {
	done := ctx.Done()
	guarded, released := r.control != r.output, false
	for {
		out, outChanged := r.output.snapshot()
		ctl, ctlChanged := r.control.snapshot()
		if out.started {
			r.announce(out.pid)
		}
		switch {
		case ctl.stopped != "":
			return out, r.stopped(ctx, ctl)
		case out.exited() && (!guarded || ctl.ready):
			return out, nil
		case out.refused && !out.started && !guarded:
			return out, r.refused(ctx)
		case ctl.ended():
			return out, r.broken(ctx)
		case guarded && out.exited() && !released:
			// The status stands only if the guard was not the cause of it.
			released = true
			r.control.send("exit", "probe")
		case out.exited():
		case out.garbled:
			r.abort(&transport.Error{Kind: transport.ErrProtocol, Err: errGarbled})
		case !guarded && (out.ready && out.outputClosed() || out.dropped && out.exits > 0):
			return out, r.statusLost(out)
		case out.dropped:
			r.abort(&transport.Error{Kind: transport.ErrProtocol, Err: errDropped})
		case guarded && out.ended():
			r.abort(&transport.Error{Kind: transport.ErrProtocol, Err: errTerminalClosed})
		}
		select {
		case <-outChanged:
		case <-ctlChanged:
		case <-r.renewal.C:
			r.renew()
		case answer := <-r.inspector.requested(ctx, out):
			answer <- r.inspector.joinOrStart(out.pid)
		case <-done:
			done = nil
			if !abort.LinkLost(ctx) {
				r.canceled = true
				r.control.send("cancel " + launch.Seconds(r.inspector.beforeKill(ctx)))
			}
		}
	}
}

func (r *run) adopt(session int, pids []int) {
	if a, ok := r.output.ch.(Adopter); ok {
		a.Adopt(session, pids...)
	}
}
