package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// checkTime checks that the call came back in time, and waited no longer than it may.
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
