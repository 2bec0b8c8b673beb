package watchdog

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrAbandoned is matched by Do's error when the function was still running at
// the end of its grace period.
var ErrAbandoned = errors.New("the function did not return and was abandoned")

// A Limit says which of an operation's limits fired.
type Limit string

// The limits.
const (
	TotalLimit Limit = "total" // the operation's Total
	PhaseLimit Limit = "phase" // the current phase's Total
	IdleLimit  Limit = "idle"
)

// A LimitError says that a limit fired. It matches [context.DeadlineExceeded].
type LimitError struct {
	Op    string
	Phase string // empty if none was entered
	Limit Limit
	After time.Duration // the limit's value
}

func (e *LimitError) Error() string {
	where := e.Op
	if e.Phase != "" {
		where += ": " + e.Phase
	}
	if e.Limit == IdleLimit {
		return fmt.Sprintf("%s: no progress for %v", where, e.After)
	}
	return fmt.Sprintf("%s: %s limit of %v reached", where, e.Limit, e.After)
}

// Is reports whether target is [context.DeadlineExceeded].
func (e *LimitError) Is(target error) bool { return target == context.DeadlineExceeded }

// A PanicError says that the function panicked, or called [runtime.Goexit].
type PanicError struct {
	Value any // as given to panic; nil for Goexit
	Stack []byte
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return "the goroutine exited without returning"
	}
	return fmt.Sprintf("panic: %v", e.Value)
}

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// stopped joins the reason that ctx ended to err, the function's own account.
func stopped(ctx context.Context, name string, err error) error {
	cause := context.Cause(ctx)
	why := cause
	if _, limit := errors.AsType[*LimitError](cause); !limit {
		if !errors.Is(cause, ctx.Err()) {
			why = fmt.Errorf("%w: %w", ctx.Err(), cause)
		}
		why = fmt.Errorf("%s: %w", name, why)
	}
	// This way round: an error that wraps the reason has something to add.
	if err == nil || errors.Is(ctx.Err(), err) || errors.Is(cause, err) {
		return why
	}
	return fmt.Errorf("%w: %w", why, err)
}
