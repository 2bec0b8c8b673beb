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
	c.look()
	c.expect(c.attempts == 0 || effectOf(c.driversError) == transport.NotStarted, nothingTwice, "tried again after: %v", c.driversError)
	c.attempts++
	c.withDriver, c.driversError = true, nil
	c.enterPhase(transport.PhaseCommand) // until the driver says otherwise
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

func (c *call) checkTime(ended time.Duration, err error) {
	l := c.limits
	for why, at := range map[string]time.Duration{
		"a limit ran out": c.due, "its context ended": ended, "Close began": c.closeBegin, "its stream failed": c.streamFailed,
	} {
		c.expect(c.returned <= sum(max(at, c.called), l.Grace, slack), everyCallReturns, "returned %v after %s, with a grace of %v: %v", c.returned-at, why, l.Grace, err)
	}
	// Only a connection that the server says is full earns another budget to connect.
	waiting := sum(l.Queue, slack)
	for range 1 + c.refusals {
		waiting = sum(waiting, max(l.Connect, l.WaitForHost))
	}
	if c.attempts > 0 { // and the pauses between attempts
		waiting = sum(waiting, l.Start)
	}
	c.expect(c.returned-c.called-c.driven <= waiting, everyCallReturns, "waited %v for a session, with %+v: %v", c.returned-c.called-c.driven, l, err)
}

// checkError checks that what err says is so.
func (c *call) checkError(ctx context.Context, err error) {
	says := func(ok bool, what string) { c.expect(ok, errorSaysWhy, "%s: %v", what, err) }
	e, ok := errors.AsType[*transport.Error](err)
	if says(ok, "not a transport.Error"); !ok {
		return
	}
	closed, message := c.closeBegin != never, err.Error()
	says(e.Host == c.host.Name && strings.HasPrefix(message, e.Host+": "), "it does not name the host")
	says(e.Phase != "" || c.attempts == 0 && c.returned == c.called, "it has no phase")
	says(!c.hasSecret || !strings.Contains(message, secret), "it shows a secret")
	says(c.attempts > 0 || e.Effect == transport.NotStarted, "no driver had the work")
	if c.attempts > 0 && e.Effect != transport.Unknown {
		says(!c.withDriver && e.Effect == effectOf(c.driversError), fmt.Sprintf("the driver's word was %v", c.driversError))
	}
	if !c.withDriver && c.attempts > 0 && c.driver != deaf {
		says(e.Effect == effectOf(c.driversError), fmt.Sprintf("the driver knew better, %v", c.driversError))
	}

	switch passedOn := errors.Is(c.driversError, e.Kind) || strings.Contains(message, "injected"); e.Kind {
	case transport.ErrCanceled:
		says(closed || errors.Is(ctx.Err(), context.Canceled), "nobody canceled")
	case transport.ErrTimeout, transport.ErrIdle:
		if e.Limit == 0 {
			says(errors.Is(context.Cause(ctx), context.DeadlineExceeded), "it names no limit")
		} else {
			c.checkLimit(e, says)
		}
	case transport.ErrLocal:
		says(passedOn || c.streamFailed != never || c.hookPanicked || c.driver == panics || c.vices[c.host.Name].dial == panics || c.descriptors > 0, "nothing failed here")
	case transport.ErrLost:
		says(e.Limit == 0 || e.Limit == c.limits.LostAfter && e.Option != "", "it misnames the limit")
	case transport.ErrProtocol:
		says(errors.Is(c.driversError, errPlain), "the driver was in order")
	case transport.ErrExit, transport.ErrUnreachable, transport.ErrAuth:
	default:
		says(passedOn, "nothing of the kind happened")
	}
}

// checkLimit checks that the limit which e names is the one for its phase, is as
// large as it says, and has run out.
func (c *call) checkLimit(e *transport.Error, says func(bool, string)) {
	type setting struct {
		field, option string
		own, value    time.Duration
	}
	s, spent := setting{"Connect", "WithConnectTimeout", c.own.Connect, c.limits.Connect}, c.returned-c.called
	switch {
	case e.Kind == transport.ErrIdle && e.Phase == transport.PhaseTransfer:
		s = setting{"Stall", "WithStallTimeout", c.own.Stall, c.limits.Stall}
	case e.Kind == transport.ErrIdle:
		s = setting{"Idle", "WithIdleTimeout", c.own.Idle, c.limits.Idle}
	case e.Phase == transport.PhaseQueue:
		s = setting{"Queue", "WithQueueTimeout", c.own.Queue, c.limits.Queue}
	case e.Phase == transport.PhaseCommand || e.Phase == transport.PhaseTransfer:
		s, spent = setting{"Command", "WithCommandTimeout", c.own.Command, c.limits.Command}, c.driven
	case e.Phase == transport.PhaseSession || e.Phase == transport.PhaseShell || e.Phase == transport.PhaseBecome:
		s = setting{"Start", "WithStartTimeout", c.own.Start, c.limits.Start}
	case c.limits.WaitForHost > 0:
		s = setting{"WaitForHost", "WithWaitForHost", c.own.WaitForHost, c.limits.WaitForHost}
	}
	if s.own != 0 {
		s.option = "Limits." + s.field
	}
	says(e.Limit == s.value && strings.Contains(e.Error(), fmt.Sprintf("%v (%s)", s.value, s.option)), fmt.Sprintf("want %v (%s)", s.value, s.option))
	says(spent >= s.value, fmt.Sprintf("only %v was spent", spent))
	if e.Kind == transport.ErrIdle {
		says(c.quietest >= s.value, "it was never quiet for so long")
	}
}
