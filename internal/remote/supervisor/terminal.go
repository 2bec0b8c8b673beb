package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

var errTerminalClosed = errors.New("the terminal closed with no exit status")

// onTerminal runs a command on a terminal, once a supervisor is guarding it.
func (r *run) onTerminal(ctx context.Context) (int, error) {
	var err error
	if r.output, err = r.host.start(ctx, plan{become: r.become, program: terminalProgram, terminal: true}); err != nil {
		return 0, err
	}
	defer r.output.close()
	if r.control, err = r.host.startSupervisor(ctx, r.become, true); err != nil {
		return 0, err
	}
	defer r.control.close()
	defer r.bound(ctx)()

	if err := r.guard(ctx); err != nil {
		return 0, err
	}
	r.enterCommand(ctx)
	defer r.observer.end()
	if ctx.Err() != nil {
		return 0, abort.Error(ctx, transport.PhaseShell, transport.NotStarted)
	}
	r.attach()
	r.output.send("attend " + word(job(r.cmd, r.mark)))
	if r.cmd.Stdin != nil {
		typing, stop := context.WithCancel(ctx)
		defer stop()
		go r.typeInput(typing)
	}
	return r.finish(ctx)
}

// guard tells the supervisor which process is the terminal's shell.
func (r *run) guard(ctx context.Context) error {
	r.output.send()
	out, ok := r.output.await(ctx, func(r report) bool { return r.terminal != 0 })
	if !ok {
		return r.output.failedStart(ctx, transport.PhaseShell, transport.ErrProtocol, "the terminal session ended")
	}
	r.control.send(append(r.begin(), fmt.Sprintf("guard %d %s", out.terminal, r.output.tag))...)
	if _, ok := r.control.await(ctx, isReady); !ok {
		return r.control.failedStart(ctx, transport.PhaseShell, transport.ErrProtocol, "a second session could not see the terminal's shell, to guard it")
	}
	r.control.reset()
	return nil
}

// typeInput types Stdin at the terminal, and Ctrl-D at its end.
func (r *run) typeInput(ctx context.Context) {
	// Until the command starts, the terminal is raw and the shell is reading it.
	if _, ok := r.output.await(ctx, func(r report) bool { return r.pid != 0 }); !ok {
		return
	}
	buf := make([]byte, 32<<10)
	end := "\x04"
	for ctx.Err() == nil {
		n, err := r.cmd.Stdin.Read(buf)
		if n > 0 {
			if _, err := r.output.ch.Write(buf[:n]); err != nil {
				return
			}
			if end = "\x04"; buf[n-1] != '\n' && buf[n-1] != '\r' {
				end += end // the first only sends the unfinished line
			}
		}
		switch {
		case err == nil || ctx.Err() != nil:
		case errors.Is(err, io.EOF):
			_, _ = io.WriteString(r.output.ch, end)
			return
		default:
			r.fail(fmt.Errorf("reading the command's input: %w", err))
			return
		}
	}
}
