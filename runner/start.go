package runner

import (
	"context"
	"errors"
	"io"
	"runtime/debug"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A Terminal is the type and the size of a command's terminal.
type Terminal = transport.Terminal

// A Size is that of a terminal.
type Size = transport.Size

// LoginShell returns a command that is the user's own shell, on a terminal, as after an
// ssh login. For a person's session, also set its Limits.Command: the default is 30 minutes.
func LoginShell(t Terminal) Command {
	return Command{Shell: `exec "${SHELL:-/bin/sh}" -l`, PTY: true, Terminal: t}
}

// A Process is a command that [Start] has started. Its methods are safe for concurrent use.
type Process struct {
	// Stdin is the command's input, which Close ends. It is nil if the command has a
	// Stdin or Prompts of its own. A Write fails once the command has ended.
	Stdin io.WriteCloser
	// Stdout and Stderr are its output. Each is nil if the command has a writer of its own
	// for that stream. They end with io.EOF if the command exited, and otherwise with the
	// error of Wait. The command waits while either holds 256 KiB that are not read.
	Stdout, Stderr io.Reader

	host    string
	control transport.Control // zero if a wrapper has not run the command
	cancel  context.CancelFunc
	done    chan struct{}
	result  Result
	err     error
}

// Start starts cmd on host, and returns once it runs. It is one call of r.Run, so all the
// limits apply, and the end of ctx ends the command's tree. A command that does not start
// gives Run's error and no Process.
func Start(ctx context.Context, r Runner, host inventory.Host, cmd Command) (*Process, error) {
	if r == nil || cmd.OnStart != nil {
		return nil, call.Refuse(host.Name, "run", errors.New("a command for Start needs a Runner, and can have no OnStart"))
	}
	p := &Process{host: host.Name, done: make(chan struct{})}
	ctx, p.cancel = context.WithCancel(ctx)
	endPipes := p.connect(&cmd)
	started := make(chan transport.Control, 1)
	cmd.OnStart = func(c transport.Control) {
		select {
		case started <- c:
		default: // a wrapper has run the command again
		}
	}
	go func() {
		defer close(p.done)
		defer p.cancel()
		defer func() {
			if v := recover(); v != nil { // a wrapper's, which the caller could not recover from here
				p.result.ExitCode = -1
				p.err = &transport.Error{Host: host.Name, Op: "run", Kind: transport.ErrLocal, Err: &watchdog.PanicError{Value: v, Stack: debug.Stack()}}
			}
			endPipes(p.err)
		}()
		p.result, p.err = r.Run(ctx, host, cmd)
	}()
	select {
	case p.control = <-started:
	case <-p.done:
		if len(started) > 0 {
			p.control = <-started
		} else if p.err != nil && !errors.Is(p.err, transport.ErrExit) {
			return nil, p.err
		}
	}
	return p, nil
}

// connect gives cmd a pipe for each stream that it lacks.
func (p *Process) connect(cmd *Command) (end func(error)) {
	input, stdin := io.Pipe()
	if cmd.Stdin == nil && len(cmd.Prompts) == 0 {
		cmd.Stdin, p.Stdin = input, stdin
	}
	stdout, stderr := streams.NewPipe(), streams.NewPipe()
	if cmd.Stdout == nil {
		cmd.Stdout, p.Stdout = stdout, struct{ io.Reader }{stdout}
	}
	if cmd.Stderr == nil {
		cmd.Stderr, p.Stderr = stderr, struct{ io.Reader }{stderr}
	}
	return func(err error) {
		_ = input.CloseWithError(transport.ErrEnded)
		if err == nil || errors.Is(err, transport.ErrExit) {
			err = io.EOF
		}
		stdout.End(err)
		stderr.End(err)
	}
}

// Signal sends sig to the command's own process, as [os.Process.Signal] does. For a Shell
// command that is the shell, unless its text has "exec". It returns once the host has sent
// it; for a Raw command, once the server has been asked. If the command has ended, the
// error matches [transport.ErrEnded].
func (p *Process) Signal(ctx context.Context, sig transport.Signal) error {
	if p.control.Signal == nil {
		return call.ControlError(p.host, "signal", call.Ended())
	}
	return call.ControlError(p.host, "signal", p.control.Signal(ctx, sig))
}

// Resize changes the size of the command's terminal. Its errors are as those of Signal.
func (p *Process) Resize(ctx context.Context, size Size) error {
	if p.control.Resize == nil {
		return call.ControlError(p.host, "resize", call.Ended())
	}
	return call.ControlError(p.host, "resize", p.control.Resize(ctx, size))
}

// Done is closed when Wait would return.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the command, and returns what Run would. It may be called again.
func (p *Process) Wait() (Result, error) {
	<-p.done
	return p.result, p.err
}

// Stop ends the command's tree, as the end of Start's context does, and then waits.
func (p *Process) Stop() (Result, error) {
	p.cancel()
	return p.Wait()
}
