package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// visit calls the function for one host, and comes back whatever that does.
func (f *fanout[T]) visit(ctx context.Context, host inventory.Host) Outcome[T] {
	if err := f.journal.begin(ctx, host); err != nil {
		return Outcome[T]{Err: err, Untouched: true}
	}
	start := time.Now()
	t := newTurn(ctx, f.hostTimeout)
	returned := make(chan Outcome[T], 1)
	err := t.take(f.dog, host.Name, func(ctx context.Context) error {
		var o Outcome[T]
		o.Value, o.Err = f.fn(ctx, host)
		// Still under the watchdog, as it calls the error's methods: a nil pointer panics.
		if e := transport.ErrorOf(o.Err); e != nil {
			o.Untouched = e.Effect == transport.NotStarted && !t.touched()
			_ = e.Error()
		}
		returned <- o
		return nil
	})
	var o Outcome[T]
	select {
	case o = <-returned:
	default:
		e := unreturned(t.ctx, host, err)
		o.Err, o.Untouched = e, e.Effect == transport.NotStarted
	}
	if t.expired(o.Err) {
		o.Err = f.timedOut(host, o.Err)
	}
	o.Duration = time.Since(start)
	return record(ctx, f.journal, host, o)
}

// unreturned explains a function that panicked, was abandoned or was never called.
func unreturned(ctx context.Context, host inventory.Host, err error) *transport.Error {
	e := transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	if p, ok := errors.AsType[*watchdog.PanicError](err); ok {
		e = &transport.Error{Kind: transport.ErrLocal, Err: p}
	} else if errors.Is(err, watchdog.ErrAbandoned) {
		e.Phase, e.Effect, e.Err = "", transport.Unknown, fmt.Errorf("%w; %w", e.Err, watchdog.ErrAbandoned)
	}
	e.Host = host.Name
	return e
}

// timedOut makes err, which the host's limit brought about, name that limit.
func (f *fanout[T]) timedOut(host inventory.Host, err error) error {
	e := transport.ErrorOf(err)
	if _, says := errors.AsType[*turnOver](err); !says {
		cause := &turnOver{f.hostTimeout}
		// The function saw only ctx.Err, which would have this pass for a cancel.
		e.Err = &reworded{strings.Replace(reason(e), context.Canceled.Error(), cause.Error(), 1), []error{cause}}
	}
	e.Host, e.Kind, e.Limit, e.Option = host.Name, transport.ErrTimeout, f.hostTimeout, "WithHostTimeout"
	return e
}
