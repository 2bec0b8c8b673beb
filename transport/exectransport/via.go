package exectransport

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
	"github.com/inhaul/inhaul/watchdog"
)

// exitWithin is how long a program may take to exit once its channel is closed, and
// again once it is killed.
const exitWithin = 400 * time.Millisecond

// withoutMarks runs its arguments without the variables by which the supervisor knows a
// tree. Or else the end of the link would kill the container's supervisor along with
// the program, before that has ended its own command.
const withoutMarks = `unset INHAUL_ $(env | sed -n 's/^\(INHAUL_[A-Z0-9_]*\)=.*/\1/p'); exec "$@"`

// A viaHost runs a connection's programs on another host, each as a command there.
type viaHost struct {
	host     inventory.Host
	run      transport.ViaRunner
	program  Program
	commands sync.WaitGroup
}

func (v *viaHost) wait() error {
	v.commands.Wait()
	return nil
}

// A viaChannel is a [shelltransport.Channel] to one such command.
type viaChannel struct {
	stdin          *io.PipeWriter
	stdout, stderr *io.PipeReader
	terminal       bool
	closed         context.Context
	markClosed     context.CancelFunc

	ended  chan struct{} // closed once status and err are set
	status int
	err    error
}

func (v *viaHost) start(ctx context.Context, args []string, terminal bool) (shelltransport.Channel, error) {
	if v.program.detaches {
		args = slices.Concat([]string{"/bin/sh", "-c", withoutMarks, "sh"}, args)
	}
	ch := &viaChannel{terminal: terminal, ended: make(chan struct{})}
	ch.closed, ch.markClosed = context.WithCancel(context.Background())
	var (
		stdin          *io.PipeReader
		stdout, stderr *io.PipeWriter
		started        = make(chan transport.Control, 1)
	)
	stdin, ch.stdin = io.Pipe()
	ch.stdout, stdout = io.Pipe()
	ch.stderr, stderr = io.Pipe()
	cmd := transport.Command{
		Args: args, PTY: terminal, Stdin: stdin, Stdout: discarding{stdout}, Stderr: discarding{stderr},
		Limits:  transport.Limits{Command: watchdog.Never, Idle: watchdog.Never, Capture: 1},
		OnStart: func(c transport.Control) { started <- c },
	}
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	v.commands.Go(func() {
		defer cancel()
		ch.status, ch.err = v.run(running, v.host, cmd)
		ch.err = v.named(ch.err)
		close(ch.ended)
		_, _, _ = stdin.Close(), stdout.CloseWithError(ch.err), stderr.CloseWithError(ch.err)
	})

	select {
	case control := <-started:
		v.commands.Go(func() {
			defer cancel()
			ch.endWhenClosed(running, control, v.program.Direct)
		})
		return ch, nil
	case <-ch.ended:
		if ch.err == nil {
			return ch, nil
		}
		return nil, ch.err
	case <-ctx.Done():
		cancel()
		_ = ch.Close()
		return nil, transport.Interrupted(ctx, transport.PhaseSession, transport.Unknown)
	}
}

// named returns the other host's error as one of this host's, on the way through that one.
func (v *viaHost) named(err error) error {
	known, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err
	}
	e := *known
	e.Host, e.Op, e.Via = "", "", cmp.Or(e.Via, v.host.Name)
	return &e
}

// endWhenClosed signals the program if it outlasts its channel. That spares what a
// command has left running on purpose, which ending the program's whole tree might not.
func (ch *viaChannel) endWhenClosed(running context.Context, control transport.Control, direct bool) {
	select {
	case <-ch.closed.Done():
	case <-ch.ended:
		return
	}
	step := func(sig transport.Signal) {
		limited, cancel := context.WithTimeout(running, exitWithin)
		defer cancel()
		if sig != "" {
			_ = control.Signal(limited, sig) // the next step follows if it fails
		}
		<-limited.Done()
	}
	if ch.terminal {
		step(transport.SIGHUP)
	} else {
		step("")
	}
	if !direct && running.Err() == nil {
		step(transport.SIGKILL)
	}
}

func (ch *viaChannel) Write(p []byte) (int, error) { return ch.stdin.Write(p) }
func (ch *viaChannel) Stdout() io.Reader           { return ch.stdout }
func (ch *viaChannel) Stderr() io.Reader           { return ch.stderr }

func (ch *viaChannel) CloseWrite() error {
	if ch.terminal {
		return nil // the end of input would be typed as Ctrl-D
	}
	return ch.stdin.Close()
}

func (ch *viaChannel) Wait(ctx context.Context) (int, error) {
	select {
	case <-ch.ended:
		return ch.status, ch.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (ch *viaChannel) Close() error {
	ch.markClosed()
	return errors.Join(ch.stdin.Close(), ch.stdout.Close(), ch.stderr.Close())
}

// discarding drops what is written after the reader has gone, as a failed write would
// end the program's whole tree.
type discarding struct{ to *io.PipeWriter }

func (d discarding) Write(p []byte) (int, error) {
	_, _ = d.to.Write(p)
	return len(p), nil
}
