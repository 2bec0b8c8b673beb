package memtransport

import (
	"context"
	"errors"
	"fmt"

	"github.com/inhaul/inhaul/transport"
)

// maxUnread is how many signals, and how many sizes, wait for a [Func] to read them.
const maxUnread = 64

// signalNumbers has those that end a process which does not trap them, as on Linux.
var signalNumbers = map[transport.Signal]int{
	transport.SIGHUP: 1, transport.SIGINT: 2, transport.SIGQUIT: 3, transport.SIGKILL: 9,
	transport.SIGUSR1: 10, transport.SIGUSR2: 12, transport.SIGTERM: 15,
}

// TrapSignals lets the later steps go on after any signal from [transport.Control] but KILL.
// A [Func] reads them from [Process.Signals]. Without it a signal ends the command, but for WINCH.
func TrapSignals() Step {
	step := change(func(p *process) { p.trapsSignals = true })
	step.traps = true
	return step
}

// DieOf ends the command as sig would. It panics unless sig ends a process.
func DieOf(sig transport.Signal) Step {
	if signalNumbers[sig] == 0 {
		panic(fmt.Sprintf("memtransport: DieOf(%q): that signal ends no process", sig))
	}
	return change(func(p *process) { p.dieOf(sig) })
}

// dieOf ends the script, unless it is ending already. The caller holds the fleet's mu.
func (p *process) dieOf(sig transport.Signal) {
	if p.ctx.Err() == nil && p.drain == nil {
		p.fatalSignal = signalNumbers[sig]
		p.kill(nil)
	}
}

func (r *run) control(p *process) transport.Control {
	act := func(ctx context.Context, invalid error, fn func()) error {
		if invalid != nil {
			return notStarted(transport.ErrConfig, "", invalid)
		}
		if !r.conn.carries() {
			select {
			case <-ctx.Done():
				return transport.Interrupted(ctx, transport.PhaseCommand, transport.Unknown)
			case <-p.detached:
			}
		}
		r.conn.fleet.mu.Lock()
		defer r.conn.fleet.mu.Unlock()
		if isClosed(p.done) || isClosed(p.detached) {
			return &transport.Error{Kind: transport.ErrConflict, Phase: transport.PhaseCommand, Err: transport.ErrEnded}
		}
		fn()
		return nil
	}
	return transport.Control{
		Signal: func(ctx context.Context, sig transport.Signal) error {
			return act(ctx, sig.Validate(), func() {
				p.record.signals = append(p.record.signals, sig)
				offer(p.signals, sig)
				if sig == transport.SIGKILL || !p.trapsSignals && signalNumbers[sig] != 0 {
					p.dieOf(sig)
				}
			})
		},
		Resize: func(ctx context.Context, size transport.Size) error {
			invalid := size.Validate()
			if !r.cmd.PTY {
				invalid = errors.New("the command has no terminal")
			}
			return act(ctx, invalid, func() {
				p.record.sizes = append(p.record.sizes, size)
				offer(p.sizes, size)
			})
		},
	}
}

func offer[T any](to chan T, v T) {
	select {
	case to <- v:
	default:
	}
}
