package fleet

import (
	"context"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// visit calls the function for one host, and returns on time whatever that does.
func (r *run[T]) visit(ctx context.Context, host inventory.Host) Outcome[T] {
	if err := r.Journal.begin(ctx, host); err != nil {
		return Outcome[T]{Err: err, Untouched: true}
	}
	start := time.Now()
	scope := call.NewScope(ctx, r.HostTimeout)
	returned := make(chan Outcome[T], 1)
	err := scope.Run(r.watchdog, host.Name, func(ctx context.Context) error {
		var o Outcome[T]
		o.Value, o.Err = r.fn(ctx, host)
		// The error's methods are the caller's code too: that of a nil pointer panics.
		if e := transport.ErrorOf(o.Err); e != nil {
			o.Untouched = e.Effect == transport.NotStarted && !scope.Touched()
			_ = e.Error()
		}
		returned <- o
		return nil
	})
	var o Outcome[T]
	select {
	case o = <-returned:
	default:
		e := scope.NoReturn(err)
		e.Host = host.Name
		o.Err, o.Untouched = e, e.Effect == transport.NotStarted
	}
	if e := scope.Timeout(o.Err); e != nil {
		e.Host, e.Option = host.Name, "WithHostTimeout"
		o.Err = e
	}
	o.Duration = time.Since(start)
	return record(ctx, r.Journal, host, o)
}
