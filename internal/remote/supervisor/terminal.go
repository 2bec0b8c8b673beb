package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/remote/launch"
	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/transport"
)

var errTerminalClosed = errors.New("the terminal closed with no exit status")

// onTerminal runs a command on a terminal, once a supervisor is guarding it.
func (r *run) onTerminal(ctx context.Context) (int, error) {
	var err error
	expiry := r.terminalExpiry()
	if r.output, err = r.host.startAs(ctx, plan{become: r.become, script: terminalScript, terminal: true, expiry: expiry}); err != nil {
		return 0, err
	}
	defer r.output.close()
	if r.control, err = r.host.startAs(ctx, plan{become: r.become, script: supervisorScript, extra: true}); err != nil {
		return 0, err
	}
	defer r.control.close()
	defer r.closeWhenOverdue(ctx)()

	if err := r.guard(ctx); err != nil {
		return 0, err
	}
	if expiry > 0 {
		r.output.send(stopExpiry)
	}
	r.enterCommand(ctx)
	defer r.inspector.end()
	if ctx.Err() != nil {
		return 0, abort.Error(ctx, transport.PhaseShell, transport.NotStarted)
	}
	r.attach()
	defer r.watchLink()()
	resize := ""
	if size := r.cmd.Terminal.Size; size != (transport.Size{}) {
		resize = resizeCommand(size)
	}
	r.output.send("run_command " + r.mark + " " + shell.Word(launch.Payload(r.cmd, r.mark)) + " " + shell.Word(resize))
	typing, stopTyping := context.WithCancel(ctx)
	if r.cmd.Stdin != nil {
		go func() {
			if err := r.typeInput(typing); err != nil && typing.Err() == nil {
				r.fail(err)
			}
		}()
	}
	return r.finish(ctx, stopTyping)
}

// guard tells the supervisor which process is the terminal's shell.
func (r *run) guard(ctx context.Context) error {
	r.output.send()
	out, ok := r.output.await(ctx, func(r report) bool { return r.terminal.shell != 0 })
	if !ok {
		return r.output.failedStart(ctx, transport.PhaseShell, transport.ErrProtocol, "the terminal session ended")
	}
	r.control.send(append(r.begin(), fmt.Sprintf("guard %d %s", out.terminal.shell, r.output.tag))...)
	if ctl, _ := r.control.await(ctx, func(r report) bool { return r.ready || r.refused }); !ctl.ready {
		r.control.hangUp()
		return r.control.failedStart(ctx, transport.PhaseShell, transport.ErrProtocol, "a second session could not guard the terminal's shell")
	}
	r.control.reset()
	return nil
}

// typeInput types Stdin at the terminal, and Ctrl-D at its end.
func (r *run) typeInput(ctx context.Context) error {
	// Until the command starts, the terminal is raw and the shell is reading it.
	out, ok := r.output.await(ctx, func(r report) bool { return r.started })
	if !ok {
		return nil
	}
	buf := make([]byte, 32<<10)
	limit := out.terminal.lineLimit()
	line := 0 // the length of the last line typed, if it has no end yet
	for ctx.Err() == nil {
		n, err := r.cmd.Stdin.Read(buf)
		passesLimit := false
		for _, c := range buf[:n] {
			line++
			if c == '\n' || c == '\r' {
				line = 0
			}
			passesLimit = passesLimit || line == limit+1
		}
		if passesLimit && r.editsLines(ctx, out.terminal) {
			return fmt.Errorf("the input has a line of over %d bytes, which the terminal would cut short; send it without PTY", limit)
		}
		if _, err := r.output.ch.Write(buf[:n]); err != nil {
			return nil // the terminal is seen to close
		}
		switch {
		case errors.Is(err, io.EOF) && line > 0:
			_, _ = io.WriteString(r.output.ch, "\x04\x04") // the first only sends the unfinished line
			return nil
		case errors.Is(err, io.EOF):
			_, _ = io.WriteString(r.output.ch, "\x04")
			return nil
		case err != nil:
			return fmt.Errorf("reading the command's input: %w", err)
		}
	}
	return nil
}

// lineLimit returns the longest line that t keeps whole while it edits lines.
func (t terminal) lineLimit() int {
	if t.linux {
		return 4095
	}
	return 1023 // macOS and OpenBSD
}

// editsLines asks the guard whether t is in canonical mode. With no answer, it may be.
func (r *run) editsLines(ctx context.Context, t terminal) bool {
	raw, _ := r.ask(ctx, "stty -a <"+shell.Word(t.path)+" | grep -e -icanon")
	return !raw
}
