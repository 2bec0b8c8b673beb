package memtransport

import (
	"context"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A Fault is trouble on the way to a command, for [Fleet.Inject]. Its phase is
// one of a dial's (dial, banner, handshake, auth), one before a command starts
// (session, shell, become), or transfer; the functions that make a Fault panic on any other.
// A call that it ends has the effect [transport.NotStarted].
type Fault struct {
	phase transport.Phase
	delay time.Duration
	kind  transport.Kind
}

// HangAt makes phase last until the call's context ends.
func HangAt(phase transport.Phase) Fault { return DelayAt(phase, watchdog.Never) }

// DelayAt makes phase take d, as a distant or slow host does.
func DelayAt(phase transport.Phase, d time.Duration) Fault {
	return Fault{phase: faultPhase(phase), delay: d}
}

// FailAt makes phase fail with an error of the given kind, such as
// [transport.ErrAuth] at [transport.PhaseAuth].
func FailAt(phase transport.Phase, kind transport.Kind) Fault {
	return Fault{phase: faultPhase(phase), kind: kind}
}

func faultPhase(phase transport.Phase) transport.Phase {
	switch phase {
	case transport.PhaseDial, transport.PhaseBanner, transport.PhaseHandshake, transport.PhaseAuth,
		transport.PhaseSession, transport.PhaseShell, transport.PhaseBecome, transport.PhaseTransfer:
		return phase
	default:
		panic(fmt.Sprintf("memtransport: a Fault cannot be at the phase %q; script a command's trouble with On", phase))
	}
}

// pass takes host through phase, and whatever fault is there.
func (f *Fleet) pass(ctx context.Context, host string, phase transport.Phase) error {
	if ctx.Err() != nil {
		return transport.Interrupted(ctx, phase, transport.NotStarted)
	}
	f.mu.Lock()
	r, ok := f.faults.find(host, func(r *Rule) bool { return r.fault.phase == phase && r.use(host) })
	f.mu.Unlock()
	switch {
	case !ok:
		return nil
	case r.fault.kind != "":
		return notStarted(r.fault.kind, phase, fmt.Errorf("injected %s failure", string(r.fault.kind)))
	}
	select {
	case <-after(r.fault.delay):
		return nil
	case <-ctx.Done():
		return transport.Interrupted(ctx, phase, transport.NotStarted)
	}
}

func notStarted(kind transport.Kind, phase transport.Phase, cause error) *transport.Error {
	return &transport.Error{Kind: kind, Phase: phase, Effect: transport.NotStarted, Err: cause}
}

// after is [time.After], but Never sets no timer: testing/synctest would skip
// three centuries to reach it, where it should report a deadlock.
func after(d time.Duration) <-chan time.Time {
	if d == watchdog.Never {
		return nil
	}
	return time.After(d)
}
