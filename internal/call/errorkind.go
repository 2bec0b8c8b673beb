package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A reworded error has a message of its own, and matches all of its causes.
type reworded struct {
	message string
	causes  []error
}

func (e *reworded) Error() string   { return e.message }
func (e *reworded) Unwrap() []error { return e.causes }

// causeOf returns why ctx ended, matching both its cause and, for a deadline, its error.
func causeOf(ctx context.Context) error {
	cause := context.Cause(ctx)
	if err := ctx.Err(); errors.Is(err, context.DeadlineExceeded) && !errors.Is(cause, err) {
		return &reworded{cause.Error(), []error{cause, err}}
	}
	return cause
}

// explain builds an operation's error from why its context ended, if it did, and
// from the result of its last attempt, if there was one.
func (op *operation) explain(cause, result error) *transport.Error {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.fired != nil && op.fired.Phase != "" {
		op.phase = transport.Phase(op.fired.Phase) // the next may have begun just as it fired
	} else if op.assumed {
		op.phase = op.phaseOfWork
	}
	e := transport.Error{Effect: transport.NotStarted}
	if known, ok := errors.AsType[*transport.Error](result); ok {
		e = *known
	} else if result != nil {
		e = transport.Error{Err: result}
		if cause == nil && !exhausted(result) {
			e.Kind = transport.ErrProtocol
		}
	}
	// A failure of the driver's own, just as the context ended, is the better news.
	interrupted := e.Kind == "" || errors.Is(result, cause) || errors.Is(result, errCutOff) ||
		errors.Is(result, context.Canceled) || errors.Is(result, context.DeadlineExceeded)
	if cause != nil && interrupted {
		op.blame(&e, cause)
	}

	e.Host, e.Op = op.host.Name, op.name
	e.Kind, e.Phase = cmp.Or(e.Kind, transport.ErrLocal), cmp.Or(e.Phase, op.phase)
	if e.Kind == transport.ErrConfig {
		e.Phase = ""
	} else if e.Phase != "" && budgetOf(e.Phase) == connectBudget {
		e.Op = "connect"
	}
	if e.Limit > 0 && e.Option == "" {
		switch e.Kind {
		case transport.ErrLost:
			e.Option = setting(op.own.LostAfter, "LostAfter", "WithLostAfter")
		case transport.ErrTimeout:
			if limit, option := op.limit(budgetOf(e.Phase)); limit == e.Limit {
				e.Option = option
			}
		default:
		}
	}
	if e.Limit > 0 && budgetOf(e.Phase) == workBudget && (e.Kind == transport.ErrIdle || e.Kind == transport.ErrTimeout) {
		op.blameStreams(&e)
	}
	e.Diagnosis = op.finishDiagnosis(e.Diagnosis)
	return &e
}

// blame makes e say that cause ended the operation, keeping what the driver added.
func (op *operation) blame(e *transport.Error, cause error) {
	message := cause.Error()
	e.Phase, e.Via = op.phase, cmp.Or(op.via, e.Via)
	// Only the cause itself counts: what it wraps may be another operation's story.
	_, failed := cause.(*streamError) //nolint:errorlint // see above
	_, foreign := errors.AsType[*transport.Error](cause)
	e.Limit, e.Option = 0, ""
	switch {
	case op.fired != nil && op.fired.Limit == watchdog.IdleLimit:
		e.Kind = transport.ErrIdle
		e.Limit, e.Option = op.idleLimit()
		message = fmt.Sprintf("no output for %v", e.Limit)
		if op.phaseOfWork == transport.PhaseTransfer {
			message = fmt.Sprintf("no bytes moved for %v", e.Limit)
		}
	case op.fired != nil:
		e.Kind = transport.ErrTimeout
		e.Limit, e.Option = op.limit(budgetOf(op.phase))
		message = overdue(op.phase, e.Limit)
		if op.limits.WaitForHost > 0 && budgetOf(op.phase) == connectBudget {
			message = fmt.Sprintf("not reached within %v", e.Limit)
		}
		if op.phase == transport.PhaseQueue && exhausted(op.lastError) {
			e.Kind = transport.ErrLocal
		}
	case failed:
		e.Kind = transport.ErrLocal
	case foreign:
		stopped := transport.Interrupted(op.caller, "", e.Effect)
		e.Kind, e.Err = stopped.Kind, stopped.Err
		return
	case errors.Is(cause, context.DeadlineExceeded):
		e.Kind = transport.ErrTimeout
	default:
		e.Kind = transport.ErrCanceled
	}

	causes := []error{cause}
	if e.Err != nil && !failed {
		causes = append(causes, e.Err)
		switch detail := e.Err.Error(); {
		case op.fired == nil && strings.HasPrefix(detail, task{host: op.host.Name, name: op.name}.String()+": ") && errors.Is(e.Err, cause):
			// The watchdog's own words, as the work was never begun. A limit's begin
			// alike, but there the driver may have added to them.
		case strings.Contains(detail, cause.Error()):
			message = strings.Replace(detail, cause.Error(), message, 1)
		case errors.Is(e.Err, watchdog.ErrAbandoned):
			message += "; the transport did not return, and was abandoned"
		}
	}
	if op.fired == nil && !failed && !errors.Is(cause, ErrClosed) && op.phase == transport.PhaseQueue {
		message += ", in the queue for a free session or connection"
	}
	if op.lastError != nil && budgetOf(op.phase) != workBudget {
		message += "; last attempt: " + reason(op.lastError)
		if under := errors.Unwrap(op.lastError); under != nil {
			causes = append(causes, under)
		}
	}
	e.Err = &reworded{message, causes}
}

// blameStreams adds to e, about a limit on the work, that a good part of the time
// went in the caller's own code. The caller holds mu.
func (op *operation) blameStreams(e *transport.Error) {
	for _, g := range op.guards {
		held := time.Duration(g.heldInAll.Load())
		if e.Kind == transport.ErrIdle {
			held = time.Duration(g.heldAtEnd.Load())
		}
		if held = min(held, e.Limit); held > 0 && held >= e.Limit/10 {
			message := fmt.Sprintf("%s; the caller's %s was blocked for %v", reason(e), g.name, held.Round(time.Millisecond))
			e.Err = &reworded{message, []error{cmp.Or(e.Err, error(e.Kind))}}
		}
	}
}

// overdue says what had not happened when a phase's limit ran out.
func overdue(phase transport.Phase, limit time.Duration) string {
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
	case transport.PhaseBecome:
		what = "sudo did not finish within"
	default:
	}
	return fmt.Sprint(what, " ", limit)
}

// reason returns err's message without the host, the operation and the outcome.
func reason(err error) string {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		return cmp.Or(e.Err, error(e.Kind)).Error()
	}
	return err.Error()
}

// unwrapWatchdog returns the part of a watchdog's error that is about the function.
func unwrapWatchdog(err error) error {
	if p, ok := errors.AsType[*watchdog.PanicError](err); ok {
		return p
	}
	if errors.Is(err, watchdog.ErrAbandoned) {
		return watchdog.ErrAbandoned
	}
	return err
}

// attemptError returns a driver's error as one of the operation's.
func (op *operation) attemptError(err error) error {
	known, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err
	}
	e := *known
	if e.Host, e.Op = op.host.Name, op.name; e.Phase != "" && budgetOf(e.Phase) == connectBudget {
		e.Op = "connect"
	}
	return &e
}
