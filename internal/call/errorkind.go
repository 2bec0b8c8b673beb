package call

import (
	"cmp"
	"context"
	"errors"

	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// facts is all that is known of a call that has failed.
type facts struct {
	host   inventory.Host
	op     string
	limits limitSet
	phase  transport.Phase
	via    string

	caller context.Context
	cause  error                // why the call's context ended, if it has
	fired  *watchdog.LimitError // that cause, if it is a limit of this call's

	watchdogErr error            // nil if the work succeeded
	attemptErr  error            // the last attempt's; nil if it succeeded or did not return
	previousErr error            // that of the attempt before
	streamErr   error            // a stream of the caller's failed, or missed output
	effect      transport.Effect // for when there is no attemptErr
	delays      []streams.Delay
}

// An ending is why a call ended.
type ending int

const (
	ownFailure  ending = iota // the attempt or a stream failed, and that error stands
	idleLimit                 // the call's limit on silence
	phaseLimit                // the call's limit on its current phase
	callersCode               // a reader, writer or hook failed during the work
	otherCall                 // the context's cause is another call's error, as under errgroup
	deadline                  // the context's
	canceled                  // by the caller, or by Close
)

// decide returns the call's error. Every kind, limit and option that the runner
// gives a call is chosen here.
func (f facts) decide() *transport.Error {
	e := f.failure()
	why := f.ending(e)
	if why != ownFailure {
		e.Phase, e.Via, e.Limit, e.Option = cmp.Or(f.phase, e.Phase), cmp.Or(f.via, e.Via), 0, ""
	}
	switch why {
	case ownFailure:
		e.Kind, e.Phase = cmp.Or(e.Kind, transport.ErrLocal), cmp.Or(e.Phase, f.phase)
		e.Option = cmp.Or(e.Option, f.optionOf(e))
	case idleLimit:
		e.Kind = transport.ErrIdle
		e.Limit, e.Option = f.limits.idle()
	case phaseLimit:
		e.Kind = transport.ErrTimeout
		e.Limit, e.Option = f.limits.of(budgetOf(f.phase))
		if f.phase == transport.PhaseQueue && pool.OutOfDescriptors(f.previousErr) {
			e.Kind = transport.ErrLocal
		}
	case callersCode:
		e.Kind = transport.ErrLocal
	case otherCall:
		interrupted := transport.Interrupted(f.caller, "", e.Effect)
		e.Kind, e.Err = interrupted.Kind, interrupted.Err
	case deadline:
		e.Kind = transport.ErrTimeout
	case canceled:
		e.Kind = transport.ErrCanceled
	}
	if e.Kind == transport.ErrConfig {
		e.Phase = ""
	}
	e.Host, e.Op = f.host.Name, opIn(e.Phase, f.op)
	e.Err = f.message(why, e)
	return e
}

// failure returns what went wrong with the work, leaving aside that its context may
// have ended. The kind is empty if nothing says what it is.
func (f facts) failure() *transport.Error {
	if known, ok := errors.AsType[*transport.Error](f.attemptErr); ok {
		return new(*known)
	}
	switch {
	case f.attemptErr != nil && f.cause == nil && !pool.OutOfDescriptors(f.attemptErr):
		return &transport.Error{Kind: transport.ErrProtocol, Err: f.attemptErr}
	case f.attemptErr != nil:
		return &transport.Error{Err: f.attemptErr}
	case f.watchdogErr == nil && f.streamErr != nil:
		return &transport.Error{Kind: transport.ErrLocal, Effect: f.effect, Err: f.streamErr}
	}
	return &transport.Error{Effect: f.effect, Err: whyNoReturn(f.watchdogErr, f.cause)}
}

// ending returns why the call ended. A failure of the work's own wins over a context
// that ended at the same moment, because it says more.
func (f facts) ending(failure *transport.Error) ending {
	err := cmp.Or(f.attemptErr, error(failure))
	interrupted := failure.Kind == "" || errors.Is(err, f.cause) || errors.Is(err, streams.ErrCutOff) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	_, stream := f.cause.(*streams.Error) //nolint:errorlint // a wrapped one is part of another call's error
	_, other := errors.AsType[*transport.Error](f.cause)
	switch {
	case f.cause == nil || !interrupted:
		return ownFailure
	case f.fired != nil && f.fired.Limit == watchdog.IdleLimit:
		return idleLimit
	case f.fired != nil:
		return phaseLimit
	case stream:
		return callersCode
	case other:
		return otherCall
	case errors.Is(f.cause, context.DeadlineExceeded):
		return deadline
	}
	return canceled
}

// optionOf names the setting behind a limit that the driver or the host enforced.
func (f facts) optionOf(e *transport.Error) string {
	limit, option := f.limits.of(budgetOf(e.Phase))
	switch {
	case e.Limit > 0 && e.Kind == transport.ErrLost:
		return setting(f.limits.own.LostAfter, "LostAfter", "WithLostAfter")
	case e.Limit == limit && e.Kind == transport.ErrTimeout:
		return option
	}
	return ""
}

// whyNoReturn returns what a watchdog's error says of a function that did not return:
// that it panicked, was abandoned or was refused. It is nil if the error is only the
// context's cause.
func whyNoReturn(watchdogErr, cause error) error {
	if p, ok := errors.AsType[*watchdog.PanicError](watchdogErr); ok {
		return p
	}
	switch {
	case errors.Is(watchdogErr, watchdog.ErrAbandoned):
		return watchdog.ErrAbandoned
	case errors.Is(watchdogErr, cause):
		return nil
	}
	return watchdogErr
}

// dialError returns the facts of a failed dial as an attempt's error, and any other
// error as it is.
func dialError(err error) error {
	d, ok := err.(*pool.DialError) //nolint:errorlint // the pool does not wrap it
	if !ok {
		return err
	}
	var e transport.Error
	switch known, ok := errors.AsType[*transport.Error](d.Driver); {
	case ok && !belongsToCause(known, d.Canceled):
		e = *known
	case d.Canceled != nil && errors.Is(d.Watchdog, watchdog.ErrAbandoned): // decide gives these two a kind
		e.Err = watchdog.ErrAbandoned
	case d.Canceled != nil:
		e.Err = cmp.Or(d.Driver, d.Canceled)
	case d.Driver == nil || pool.OutOfDescriptors(d.Driver):
		e.Kind, e.Err = transport.ErrLocal, cmp.Or(d.Driver, whyNoReturn(d.Watchdog, nil))
	default:
		e.Kind, e.Err = transport.ErrUnreachable, d.Driver
	}
	e.Effect = transport.NotStarted
	if d.Canceled != nil { // the cancel may have come before the call entered any phase
		e.Phase = cmp.Or(e.Phase, transport.PhaseDial)
	}
	if d.Fired != nil {
		e.Kind, e.Phase, e.Err = transport.ErrTimeout, transport.Phase(d.Fired.Phase), dialOverdue(d, e.Err)
	}
	return &e
}

// belongsToCause reports whether a driver's err is only its context's cause, and that
// is another call's error. Its kind and effect then say nothing of this call.
func belongsToCause(err, cause error) bool {
	e, ok := errors.AsType[*transport.Error](err)
	return ok && errors.Is(cause, e)
}

func lostBeforeStart(effect transport.Effect, cause error) error {
	return &transport.Error{Kind: transport.ErrLost, Phase: transport.PhaseSession, Effect: effect, Err: cause}
}

// opIn returns the operation that an error in phase names.
func opIn(phase transport.Phase, op string) string {
	if budgetOf(phase) == connectBudget {
		return "connect"
	}
	return op
}

// named returns an attempt's error with the call's host and operation.
func (c *Call) named(err error) error {
	known, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err
	}
	e := *known
	e.Host, e.Op = c.host.Name, opIn(e.Phase, c.op)
	return &e
}

// Refuse returns the error for input that is wrong. host and op may be empty.
func Refuse(host, op string, why error) error {
	return &transport.Error{Host: host, Op: op, Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: why}
}

// EffectOf returns the effect of err, which is Unknown unless it is a [*transport.Error].
func EffectOf(err error) transport.Effect {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		return e.Effect
	}
	return transport.Unknown
}

// WithEffect returns a copy of a [*transport.Error] with another effect, and any other error as it is.
func WithEffect(err error, effect transport.Effect) error {
	known, ok := errors.AsType[*transport.Error](err)
	if !ok || known.Effect == effect {
		return err
	}
	e := *known
	e.Effect = effect
	return &e
}
