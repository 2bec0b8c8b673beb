package call

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

func TestFactsDecideTheError(t *testing.T) {
	plain := errors.New("plain")
	exit := &transport.Error{Kind: transport.ErrExit, Effect: transport.Exited, Err: plain}
	idle, overdue := &watchdog.LimitError{Limit: watchdog.IdleLimit}, &watchdog.LimitError{Limit: watchdog.PhaseLimit}
	stoppedBy := func(cause error) facts {
		f := facts{cause: cause, watchdogErr: cause, attemptErr: &transport.Error{Kind: transport.ErrCanceled, Effect: transport.Stopped, Err: cause}}
		f.fired, _ = errors.AsType[*watchdog.LimitError](cause)
		return f
	}
	overdueIn := func(phase transport.Phase) facts {
		return facts{phase: phase, cause: overdue, fired: overdue, watchdogErr: overdue, effect: transport.NotStarted}
	}
	stalled := stoppedBy(idle)
	stalled.limits.kind = Transfer

	for name, c := range map[string]struct {
		facts facts
		want  string // op, kind, effect, limit and option
	}{
		"the driver's own error":  {facts{attemptErr: exit}, "run exit exited 0s "},
		"an error with no kind":   {facts{attemptErr: plain}, "run protocol unknown 0s "},
		"a stream failed":         {facts{streamErr: plain, effect: transport.Exited}, "run local exited 0s "},
		"an exit beside a cancel": {facts{attemptErr: exit, cause: context.Canceled}, "run exit exited 0s "},
		"a cancel":                {stoppedBy(context.Canceled), "run canceled stopped 0s "},
		"the caller's deadline":   {stoppedBy(context.DeadlineExceeded), "run timeout stopped 0s "},
		"another call's error":    {stoppedBy(exit), "run canceled stopped 0s "},
		"silence":                 {stoppedBy(idle), "run idle stopped 4s Limits.Idle"},
		"a stalled transfer":      {stalled, "run idle stopped 5s WithStallTimeout"},
		"the command's limit":     {stoppedBy(overdue), "run timeout stopped 6s WithCommandTimeout"},
		"the queue's limit":       {overdueIn(transport.PhaseQueue), "run timeout not-started 1s WithQueueTimeout"},
		"a slow login":            {overdueIn(transport.PhaseAuth), "connect timeout not-started 2s WithConnectTimeout"},
		"a slow sudo":             {overdueIn(transport.PhaseBecome), "run timeout not-started 3s WithStartTimeout"},
		"a failed dial":           {facts{phase: transport.PhaseDial, attemptErr: dialError(&pool.DialError{Driver: plain})}, "connect unreachable not-started 0s "},
	} {
		f := c.facts
		f.host, f.op, f.phase = inventory.Host{Name: "web1"}, "run", cmp.Or(f.phase, transport.PhaseCommand)
		caller, cancel := context.WithCancelCause(t.Context())
		if f.caller = caller; f.cause != nil && f.fired == nil {
			cancel(f.cause)
		}
		const s = time.Second
		f.limits.inForce = transport.Limits{Queue: s, Connect: 2 * s, Start: 3 * s, Idle: 4 * s, Stall: 5 * s, Command: 6 * s}
		f.limits.own.Idle = 4 * s

		e := f.decide()
		cancel(nil)
		if got := fmt.Sprintf("%s %s %v %v %s", e.Op, string(e.Kind), e.Effect, e.Limit, e.Option); got != c.want || e.Host != "web1" || e.Phase != f.phase {
			t.Errorf("%s: got %q on %s in %s, want %q", name, got, e.Host, e.Phase, c.want)
		}
	}
}

// A call enters no phase once it is canceled, and that can be just after it has asked for a dial.
func TestACallThatIsCanceledAsItsDialBeginsHasAPhase(t *testing.T) {
	for _, dial := range []pool.DialError{{Watchdog: watchdog.ErrAbandoned}, {Driver: context.Canceled, Watchdog: context.Canceled}} {
		dial.Canceled = context.Canceled
		e := facts{op: "run", cause: context.Canceled, watchdogErr: context.Canceled, attemptErr: dialError(&dial)}.decide()
		if e.Kind != transport.ErrCanceled || e.Phase != transport.PhaseDial || e.Effect != transport.NotStarted {
			t.Errorf("the error is in phase %q: %v", e.Phase, e)
		}
	}
}
