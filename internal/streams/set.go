package streams

import (
	"context"
	"errors"
	"time"

	"github.com/inhaul/inhaul/internal/tasks"
)

// ErrCutOff is what a stream returns once its call no longer waits for it.
var ErrCutOff = errors.New("cut off, as the operation is ending")

// An Error says that the caller's own code failed.
type Error struct {
	Name string // "Stdout writer" and so on
	Err  error
}

func (e *Error) Error() string { return "the caller's " + e.Name + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// A Set is the caller's streams for one call. Wrap them all, call Begin before the
// driver uses any, and Close once it is done or abandoned.
type Set struct {
	Tasks *tasks.Tracker
	Name  tasks.Name

	ctx    context.Context
	fail   context.CancelCauseFunc
	guards []*guard
	output *Output
}

// Begin gives the set the call's context, whose end cuts off the streams that are
// blocked, and the function that ends the call with an [*Error] if a stream fails.
func (s *Set) Begin(ctx context.Context, fail context.CancelCauseFunc) { s.ctx, s.fail = ctx, fail }

// Close makes sure that no further use of a stream starts. It returns an [*Error]
// for the first stream that failed, or that missed some of a command's output.
func (s *Set) Close() error {
	if s.output != nil {
		s.output.close()
	}
	var first error
	for _, g := range s.guards {
		err := g.close()
		switch {
		case first != nil:
		case !errors.Is(err, ErrCutOff):
			first = err
		case g.needsAll:
			first = &Error{g.name, err}
		}
	}
	return first
}

// A Delay is how long a call has waited for one of the caller's streams.
type Delay struct {
	Name  string
	Total time.Duration
	AtEnd time.Duration // in the use that was under way when the call's context ended
}

// Delays returns one for each stream that can hold up the work.
func (s *Set) Delays() []Delay {
	var delays []Delay
	for _, g := range s.guards {
		if !g.background {
			delays = append(delays, Delay{g.name, time.Duration(g.blockedTotal.Load()), time.Duration(g.blockedAtEnd.Load())})
		}
	}
	return delays
}
