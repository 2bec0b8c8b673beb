package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A call is one operation on one host, as everyone but the runner saw it. It keeps
// clocks of its own for the limits. The world's mu guards it.
type call struct {
	*world
	name        string
	host        inventory.Host
	own, limits runner.Limits
	idle        time.Duration // the limit on silence
	driver      vice
	hasSecret   bool
	lag         time.Duration // of a deaf driver

	called, returned time.Duration
	ended            func() time.Duration // its context
	streamFailed     time.Duration
	due              time.Duration // when the first limit ran out

	attempts, refusals int
	withDriver         bool
	working            bool          // beyond the phases of the start
	since, lastBeat    time.Duration // of that, or of the attempt
	starting, driven   time.Duration // spent in those phases, and with the driver at all
	looked             time.Duration // when these were last brought up to date
	quietest           time.Duration // the longest silence
	workEnded          time.Duration
	driversError       error
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func (w *world) newCall(kind string, host inventory.Host) *call {
	w.serial++
	c := &call{
		world: w, name: fmt.Sprint(kind, w.serial), host: host, driver: rarely(w.dice, 12, deaf, deaf, stuck, panics, plain, mute), lag: w.span(),
		returned: never, streamFailed: never, due: never,
	}
	c.setLimits(w.dice.limits(oneOf(w.dice, 0, 20, 50)))
	w.calls = append(w.calls, c)
	return c
}

func (c *call) setLimits(own runner.Limits) {
	c.own, c.limits = own, own.Or(c.world.limits)
	c.idle = c.limits.Idle
}

func (c *call) expect(ok bool, p promise, format string, args ...any) {
	if !ok {
		c.world.expect(false, p, "%s on %s: %s", c.name, c.host, fmt.Sprintf(format, args...))
	}
}

// look brings the clocks up to now.
func (c *call) look() {
	now := c.now()
	runsOut := func(at time.Duration) {
		if at < now {
			c.due = min(c.due, at)
		}
	}
	switch {
	case !c.withDriver:
	case c.working:
		runsOut(sum(c.since, c.limits.Command))
		runsOut(sum(c.lastBeat, c.idle))
		c.quietest = max(c.quietest, now-c.lastBeat)
	default:
		runsOut(sum(c.looked, max(0, c.limits.Start-c.starting)))
		c.starting += now - c.looked
	}
	if c.withDriver {
		c.driven += now - c.looked
	}
	c.looked = now
}

func (c *call) handOver() {
	c.expect(c.attempts == 0 || effectOf(c.driversError) == transport.NotStarted, nothingTwice, "tried again after: %v", c.driversError)
	c.attempts++
	c.enterPhase(transport.PhaseCommand) // until the driver says otherwise
	c.withDriver, c.driversError = true, nil
}

func (c *call) enterPhase(phase transport.Phase) {
	c.look()
	c.working, c.since, c.lastBeat = phase == transport.PhaseCommand || phase == transport.PhaseTransfer, c.now(), c.now()
}

func (c *call) beat() {
	c.look()
	c.lastBeat = c.now()
}

func (c *call) handBack(err error) {
	c.look()
	if c.withDriver, c.driversError = false, err; errors.Is(err, transport.ErrBusy) {
		c.refusals++
	}
}

func effectOf(err error) transport.Effect {
	if err == nil {
		return transport.Exited
	}
	if e, ok := errors.AsType[*transport.Error](err); ok {
		return e.Effect
	}
	return transport.Unknown
}

// observe makes the call through do, and checks what holds for every operation.
func (c *call) observe(ctx context.Context, do func(context.Context) error) error {
	c.begin(ctx)
	err := do(context.WithValue(ctx, callKey{}, c))
	ended := c.end(err)
	c.locked(func() {
		c.checkTime(ended, err)
		if err != nil {
			c.checkError(ctx, err)
		}
	})
	return err
}

func (c *call) begin(ctx context.Context) {
	ended := c.endOf(ctx)
	c.locked(func() {
		c.called, c.ended, c.open[c] = c.now(), ended, struct{}{}
		c.counts[countOperations]++
		c.counts["operations: "+strings.TrimRight(c.name, "0123456789")]++
	})
}

// end notes the call's return, and tells when its context ended.
func (c *call) end(err error) time.Duration {
	c.locked(func() {
		c.look()
		c.returned = c.now()
		delete(c.open, c)
		outcome := "success"
		if e, ok := errors.AsType[*transport.Error](err); ok {
			outcome = fmt.Sprint(string(e.Kind), ", ", e.Effect)
		}
		c.counts["outcome: "+outcome]++
		c.counts["retries"] += max(0, c.attempts-1)
	})
	return c.ended()
}
