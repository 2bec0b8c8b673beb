// Package abort lets a driver end a call's context for a reason of its own, such as
// a silent link, and tell that reason from whatever cause the caller cancels with.
package abort

import (
	"context"
	"errors"

	"github.com/inhaul/inhaul/transport"
)

// A Func ends a context with the driver's reason, or with nil just to release it.
type Func func(reason *transport.Error)

// cause marks an error as the driver's. No caller can make one.
type cause struct{ reason *transport.Error }

func (c cause) Error() string { return c.reason.Error() }
func (c cause) Unwrap() error { return c.reason }

// WithContext returns a child of ctx, and the function that ends it.
func WithContext(ctx context.Context) (context.Context, Func) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, func(reason *transport.Error) {
		if reason == nil {
			cancel(nil)
		} else {
			cancel(cause{reason})
		}
	}
}

// Reason returns the driver's reason for ending ctx, or nil if the driver did not end it.
func Reason(ctx context.Context) *transport.Error {
	c, _ := errors.AsType[cause](context.Cause(ctx))
	return c.reason
}

// LinkLost reports whether the driver ended ctx because the host cannot be reached any more.
func LinkLost(ctx context.Context) bool {
	reason := Reason(ctx)
	return reason != nil && reason.Kind == transport.ErrLost
}

// Error returns a new error for a call whose ctx has ended: the driver's reason if
// there is one, and otherwise [transport.Interrupted].
func Error(ctx context.Context, phase transport.Phase, effect transport.Effect) *transport.Error {
	reason := Reason(ctx)
	if reason == nil {
		return transport.Interrupted(ctx, phase, effect)
	}
	e := *reason
	e.Phase, e.Effect = phase, effect
	return &e
}

// Lost returns a new error for a channel that failed with err. An err that is a
// [*transport.Error] keeps its kind.
func Lost(err error, phase transport.Phase, effect transport.Effect) *transport.Error {
	e := transport.Error{Kind: transport.ErrLost, Err: err}
	if known, ok := errors.AsType[*transport.Error](err); ok {
		e = *known
	}
	e.Phase, e.Effect = phase, effect
	return &e
}
