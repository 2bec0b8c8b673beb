package supervisor

import (
	"context"
	"errors"
	"fmt"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/transport"
)

// announce gives the caller control of the command, which has started as process pid.
func (r *run) announce(pid int) {
	if r.cmd.OnStart == nil || r.announced {
		return
	}
	r.announced = true
	r.cmd.OnStart(transport.Control{
		Signal: func(ctx context.Context, sig transport.Signal) error { return r.signal(ctx, sig, pid) },
		Resize: r.resize,
	})
}

func (r *run) signal(ctx context.Context, sig transport.Signal, pid int) error {
	if err := sig.Validate(); err != nil {
		return &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	if pid <= 1 {
		return &transport.Error{Kind: transport.ErrProtocol, Effect: transport.NotStarted, Err: fmt.Errorf("the host gave %d as the command's pid", pid)}
	}
	if out, _ := r.output.snapshot(); out.exits > 0 { // its pid may be a stranger's by now
		return &transport.Error{Kind: transport.ErrConflict, Phase: transport.PhaseCommand, Effect: transport.NotStarted, Err: transport.ErrEnded}
	}
	return r.require(ctx, fmt.Sprintf("kill -s %s %d", sig, pid), "the host could not signal the command: it has ended, or is another user's")
}

func (r *run) resize(ctx context.Context, size transport.Size) error {
	invalid := size.Validate()
	if !r.cmd.PTY {
		invalid = errors.New("the command has no terminal")
	}
	if invalid != nil {
		return &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: invalid}
	}
	out, _ := r.output.snapshot()
	return r.require(ctx, resizeCommand(size)+" <"+shell.Word(out.terminal.path), "the host could not resize the terminal: it has closed, or is another user's")
}

func resizeCommand(size transport.Size) string {
	return fmt.Sprintf("stty rows %d columns %d", size.Rows, size.Columns)
}

// require is ask for a script that has to succeed.
func (r *run) require(ctx context.Context, script, failure string) error {
	ok, err := r.ask(ctx, script)
	if err == nil && !ok {
		return &transport.Error{Kind: transport.ErrConflict, Phase: transport.PhaseCommand, Effect: transport.NotStarted, Err: errors.New(failure)}
	}
	return err
}

// ask has the supervisor run a short script beside the command, and reports whether
// it succeeded. It gives up when ctx or the call ends.
func (r *run) ask(ctx context.Context, script string) (ok bool, _ error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.returned, stop)()
	select {
	case r.asking <- struct{}{}:
		defer func() { <-r.asking }()
	case <-waiting.Done():
	}
	if waiting.Err() == nil && r.returned.Err() == nil {
		number := int(r.control.questions.Add(1))
		go r.control.send(fmt.Sprintf("ask %d %s", number, script)) // a silent link blocks it until the channel closes
		if seen, answered := r.control.await(waiting, func(r report) bool { return r.answer.number == number }); answered {
			return seen.answer.ok, nil
		}
	}
	if ctx.Err() != nil {
		return false, transport.Interrupted(ctx, transport.PhaseCommand, transport.Unknown)
	}
	return false, &transport.Error{Kind: transport.ErrConflict, Phase: transport.PhaseCommand, Err: transport.ErrEnded}
}
