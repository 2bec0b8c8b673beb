package memtransport

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A Step is one thing that a scripted command does, for [Fleet.On]. It may be
// used in any number of rules. The zero Step does nothing.
type Step struct {
	do    func(*process) (exited bool)
	pause time.Duration
	traps bool // it is TrapSignals, which as a first step holds from the start
}

// Reply prints text on stdout.
func Reply(text string) Step {
	return Func(func(_ context.Context, p *Process) (int, error) {
		_, err := io.WriteString(p.Stdout, text)
		return 0, err
	})
}

// Stderr prints text on stderr.
func Stderr(text string) Step {
	return Func(func(_ context.Context, p *Process) (int, error) {
		_, err := io.WriteString(p.Stderr, text)
		return 0, err
	})
}

// ReadStdin reads the command's input to its end, which puts it in [Call.Stdin].
func ReadStdin() Step {
	return Func(func(_ context.Context, p *Process) (int, error) {
		_, err := io.Copy(io.Discard, p.Stdin)
		return 0, err
	})
}

// Sleep does nothing for d.
func Sleep(d time.Duration) Step { return Step{pause: d} }

// Hang does nothing until the command is ended.
func Hang() Step { return Sleep(watchdog.Never) }

// Exit ends the command with status. It panics unless that is from 0 to 255.
func Exit(status int) Step {
	if status < 0 || status > 255 {
		panic(fmt.Sprintf("memtransport: Exit(%d): a status is from 0 to 255", status))
	}
	return Step{do: func(p *process) bool {
		p.status = status
		return true
	}}
}

// IgnoreTerm makes the later steps go on when the command is told to end, until
// its grace period has passed.
func IgnoreTerm() Step { return change(func(p *process) { p.ignoresTerm = true }) }

// LeaveSurvivors is [IgnoreTerm], and if the command has to be ended, the
// processes with the given ids outlive KILL: the effect is [transport.Survivors].
func LeaveSurvivors(pid int, more ...int) Step {
	pids := slices.Concat([]int{pid}, more)
	return change(func(p *process) { p.ignoresTerm, p.survivors = true, pids })
}

// DropLink closes the connection from the host's side. Every command on it fails
// at once with [transport.ErrLost], and the host ends those that are neither Raw
// nor LeaveRunning. In a job it closes every connection to the host.
func DropLink() Step { return breakLinks(func(c *conn) { c.drop(errDropped) }) }

// GoSilent does to the command's connection what [Fleet.Silence] does. The later
// steps still happen, but nothing of them arrives. In a job it silences every
// connection to the host.
func GoSilent() Step { return breakLinks((*conn).silence) }

func breakLinks(fn func(*conn)) Step {
	return change(func(p *process) {
		for _, c := range p.links() {
			fn(c)
		}
	})
}

// GoDown does to the command's host what [Fleet.Down] does.
func GoDown(d time.Duration) Step {
	return Step{do: func(p *process) bool {
		p.conn.fleet.Down(p.conn.host.Name, d)
		return false
	}}
}

// change returns a step that calls fn with the fleet's mu held.
func change(fn func(*process)) Step {
	return Step{do: func(p *process) bool {
		p.conn.fleet.mu.Lock()
		defer p.conn.fleet.mu.Unlock()
		fn(p)
		return false
	}}
}

// A Process is a command as its [Func] sees it.
type Process struct {
	Host inventory.Host
	// Command is as it reached the fleet, without its streams.
	Command transport.Command
	// The streams are never nil. They fail once the Func's context has ended.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals and Sizes give what a [transport.Control] has sent: see [TrapSignals].
	Signals <-chan transport.Signal
	Sizes   <-chan transport.Size
}

// Func calls fn, whose context ends when the host ends the command. If fn
// returns 0 and nil, the next step follows. Any other status is the command's
// exit status. A [*transport.Error] is what the call returns; any other error, or
// a panic, becomes one of the kind [transport.ErrLocal].
//
// Commands run concurrently, and so do the calls of fn.
func Func(fn func(ctx context.Context, p *Process) (status int, err error)) Step {
	return Step{do: func(p *process) bool {
		p.status, p.err = fn(p.ctx, &Process{
			Host: *p.conn.host, Command: written(p.record.command),
			Stdin: p.stdin, Stdout: output{p, false}, Stderr: output{p, true}, Signals: p.signals, Sizes: p.sizes,
		})
		return p.status != 0 || p.err != nil
	}}
}
