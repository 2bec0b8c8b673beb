package call

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// message returns the cause for e, whose other fields are decided. It reads
// "headline; note; note", and matches each error that it was made from.
func (f facts) message(why ending, e *transport.Error) error {
	blocked := f.blockedStreams(e)
	if why == ownFailure || why == otherCall {
		if len(blocked) == 0 {
			return e.Err
		}
		return errtext.New(Reason(e)+"; "+strings.Join(blocked, "; "), cmp.Or(e.Err, error(e.Kind)))
	}

	text, causes := f.headline(why, e.Limit), []error{f.cause}
	if e.Err != nil && why != callersCode {
		causes = append(causes, e.Err)
		// What a driver adds to the cause, with fmt.Errorf, exists only as text.
		if before, after, quoted := strings.Cut(e.Err.Error(), f.cause.Error()); quoted {
			text = before + text + after
		} else if errors.Is(e.Err, watchdog.ErrAbandoned) {
			text += "; the transport did not return, and was abandoned"
		}
	}
	if (why == deadline || why == canceled) && f.phase == transport.PhaseQueue && !errors.Is(f.cause, ErrClosed) {
		text += ", in the queue for a free session or connection"
	}
	parts := []string{text}
	if f.previousErr != nil && budgetOf(f.phase) != workBudget {
		parts = append(parts, "last attempt: "+Reason(f.previousErr))
		if under := errors.Unwrap(f.previousErr); under != nil { // without that attempt's kind
			causes = append(causes, under)
		}
	}
	return errtext.New(strings.Join(append(parts, blocked...), "; "), causes...)
}

func (f facts) headline(why ending, limit time.Duration) string {
	switch {
	case why == idleLimit && f.limits.kind == Transfer:
		return fmt.Sprint("no bytes moved for ", limit)
	case why == idleLimit && f.limits.kind == JobExchange:
		return fmt.Sprint("no progress for ", limit)
	case why == idleLimit:
		return fmt.Sprint("no output for ", limit)
	case why == phaseLimit && budgetOf(f.phase) == connectBudget && f.limits.inForce.WaitForHost > 0:
		return fmt.Sprint("not reached within ", limit)
	case why == phaseLimit && f.phase == transport.PhaseBecome:
		return fmt.Sprint(cmp.Or(f.host.Become.Method, "sudo"), " did not finish within ", limit)
	case why == phaseLimit:
		return Overdue(f.phase, limit)
	}
	return f.cause.Error()
}

// blockedStreams names the caller's streams that took a tenth or more of the limit
// which ended the work.
func (f facts) blockedStreams(e *transport.Error) (notes []string) {
	if budgetOf(e.Phase) != workBudget || e.Kind != transport.ErrIdle && e.Kind != transport.ErrTimeout {
		return nil
	}
	for _, d := range f.delays {
		blocked := min(d.Total, e.Limit)
		if e.Kind == transport.ErrIdle {
			blocked = min(d.AtEnd, e.Limit)
		}
		if blocked > 0 && blocked >= e.Limit/10 {
			notes = append(notes, fmt.Sprintf("the caller's %s was blocked for %v", d.Name, blocked.Round(time.Millisecond)))
		}
	}
	return notes
}

// dialOverdue returns the cause for a dial that ran into its own limit. It keeps what
// the driver added after the limit, such as what a proxy had printed.
func dialOverdue(d *pool.DialError, driverErr error) error {
	var added string
	if driverErr != nil {
		_, added, _ = strings.Cut(driverErr.Error(), d.Fired.Error())
	}
	return errors.New(Overdue(transport.Phase(d.Fired.Phase), d.Limit) + added)
}

// Overdue says what had not happened when a phase's limit ran out.
func Overdue(phase transport.Phase, limit time.Duration) string {
	what := "still running after"
	switch phase {
	case transport.PhaseQueue:
		what = "no free session or connection within"
	case transport.PhaseDial:
		what = "no connection within"
	case transport.PhaseBanner:
		what = "no SSH banner within"
	case transport.PhaseHandshake:
		what = "key exchange not finished within"
	case transport.PhaseAuth:
		what = "no answer to the login within"
	case transport.PhaseSession:
		what = "no session within"
	case transport.PhaseShell:
		what = "the login shell did not start within"
	case transport.PhaseTransfer:
		what = "not finished within"
	default:
	}
	return fmt.Sprint(what, " ", limit)
}

// Reason returns err's message without the host, the operation and the effect.
func Reason(err error) string {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		return cmp.Or(e.Err, error(e.Kind)).Error()
	}
	return err.Error()
}
