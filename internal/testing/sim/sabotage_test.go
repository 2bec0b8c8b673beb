package sim

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

type runFunc func(context.Context, inventory.Host, runner.Command) (runner.Result, error)

// A saboteur is a Runner whose Run is broken.
type saboteur struct {
	runner.Runner
	run runFunc
}

func (s saboteur) Run(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
	return s.run(ctx, host, cmd)
}

// reword returns a Run that changes each of its errors.
func reword(change func(*transport.Error)) func(runFunc) runFunc {
	return func(run runFunc) runFunc {
		return func(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
			res, err := run(ctx, host, cmd)
			if e, ok := errors.AsType[*transport.Error](err); ok {
				own := *e
				change(&own)
				err = &own
			}
			return res, err
		}
	}
}

func TestEachPromiseCanBeSeenToBreak(t *testing.T) {
	for name, tt := range map[string]struct {
		broken   promise
		sabotage func(runFunc) runFunc
	}{
		"it ignores the context": {everyCallReturns, func(run runFunc) runFunc {
			return func(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
				return run(context.WithoutCancel(ctx), host, cmd)
			}
		}},
		"it ignores the idle limit": {everyCallReturns, func(run runFunc) runFunc {
			return func(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
				cmd.Limits.Idle = never
				return run(ctx, host, cmd)
			}
		}},
		"it kills nothing": {nothingLeft, func(run runFunc) runFunc {
			return func(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
				cmd.Raw, cmd.Env, cmd.LeaveRunning = true, nil, false
				return run(ctx, host, cmd)
			}
		}},
		"it names no option": {errorSaysWhy, reword(func(e *transport.Error) { e.Option = "" })},
		"hosts wait for each other": {ownSlotOnly, func(run runFunc) runFunc {
			slots := make(chan struct{}, 4)
			return func(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
				select {
				case slots <- struct{}{}:
					defer func() { <-slots }()
				case <-time.After(time.Minute):
				}
				return run(ctx, host, cmd)
			}
		}},
		"it retries what was lost": {nothingTwice, func(run runFunc) runFunc {
			return func(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
				if res, err := run(ctx, host, cmd); !errors.Is(err, transport.ErrLost) {
					return res, err
				}
				return run(ctx, host, cmd)
			}
		}},
		"it calls every retry safe": {nothingTwice, reword(func(e *transport.Error) { e.Effect = transport.NotStarted })},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(100) {
				w := episode(t, seed, func(r runner.Runner) runner.Runner { return saboteur{r, tt.sabotage(r.Run)} })
				if slices.ContainsFunc(w.breaches, func(b breach) bool { return b.promise == tt.broken }) {
					return
				}
			}
			t.Errorf("promise %d was never seen to break", tt.broken)
		})
	}
}
