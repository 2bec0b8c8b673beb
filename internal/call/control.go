package call

import (
	"context"
	"errors"
	"time"

	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// controlGrace is how long a driver's Signal or Resize may outlast its context, or the command's call.
const controlGrace = 100 * time.Millisecond

// Control returns a driver's Control with each call reported to hooks, and under a
// watchdog. running has to end when the command's call does.
func (g *Group) Control(running context.Context, host string, driver transport.Control) transport.Control {
	return transport.Control{
		Signal: guarded(running, g, tasks.Name{Host: host, Op: "signal"}, driver.Signal),
		Resize: guarded(running, g, tasks.Name{Host: host, Op: "resize"}, driver.Resize),
	}
}

func guarded[T transport.Signal | transport.Size](running context.Context, g *Group, name tasks.Name, act func(context.Context, T) error) func(context.Context, T) error {
	if act == nil {
		return nil
	}
	return func(ctx context.Context, arg T) error {
		return g.Report(ctx, name.Host, name.Op, func(ctx context.Context) error {
			return ControlError(name.Host, name.Op, g.guard(ctx, running, name, func() error { return act(ctx, arg) }))
		})
	}
}

// guard returns fn's error, or why it did not wait for that: the end of ctx or of running.
func (g *Group) guard(ctx, running context.Context, name tasks.Name, fn func() error) error {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(running, stop)()
	returned := make(chan error, 1)
	err := g.Tasks.Guard(waiting, name, watchdog.Limits{Total: watchdog.Never, Grace: controlGrace}, func(context.Context, watchdog.Progress) error {
		returned <- fn()
		return nil
	})
	if len(returned) > 0 {
		return <-returned
	}
	if p, ok := errors.AsType[*watchdog.PanicError](err); ok {
		return &transport.Error{Kind: transport.ErrLocal, Phase: transport.PhaseCommand, Err: p}
	}
	if ctx.Err() != nil {
		return transport.Interrupted(ctx, transport.PhaseCommand, transport.Unknown)
	}
	return Ended()
}

// Ended returns the error of a Control whose command has ended.
func Ended() error {
	return &transport.Error{Kind: transport.ErrConflict, Phase: transport.PhaseCommand, Err: transport.ErrEnded}
}

// ControlError names the host and the operation in an error of a Control.
func ControlError(host, op string, err error) error {
	if err == nil {
		return nil
	}
	e := transport.ErrorOf(err)
	e.Host, e.Op = host, op
	return e
}
