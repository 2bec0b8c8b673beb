package call

import (
	"context"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// maxHistory bounds the phases that are kept for a host that is waited for all day.
const maxHistory = 256

// An eventLog is what a call keeps for the sake of hooks.
type eventLog struct {
	source *events.Source
	phases []events.PhaseTime
	quiet  *time.Timer // nil unless silences are reported
	killed bool        // the Kill event has been sent
}

// begin sends the Start event.
func (c *Call) begin() {
	g := c.group
	if !g.Events.HasHooks() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log = &eventLog{
		source: c.source(),
		phases: make([]events.PhaseTime, 0, 8),
	}
	c.sendEvent(events.Start, 0, nil)
	if g.QuietAfter > 0 && g.Events.Wants(events.Quiet) {
		c.log.quiet = time.AfterFunc(g.QuietAfter, c.checkQuiet)
	}
}

// end sends the Result event, and marks the call as over.
func (c *Call) end(err error) {
	effect := EffectOf(err)
	if effect == transport.Stopped || effect == transport.Survivors {
		c.logKill(err) // in case the host ended the command by itself
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.log != nil {
		c.logEvent(events.Result, &events.Detail{Err: err, Phases: c.log.phases, OutputOpen: c.attempt.exit.OutputOpen})
		if c.log.quiet != nil {
			c.log.quiet.Stop()
		}
	}
	c.member.leave(effect)
	c.over, c.log, c.member = true, nil, nil
}

// logEvent sends an event, if there are hooks. The caller holds mu, which keeps the
// call's events in order.
func (c *Call) logEvent(kind events.Kind, detail *events.Detail) {
	if c.log != nil {
		c.sendEvent(kind, c.Age(), detail)
	}
}

func (c *Call) sendEvent(kind events.Kind, age time.Duration, detail *events.Detail) {
	c.group.Events.Send(events.Event{
		Source: c.log.source, Kind: kind, Attempt: int32(c.attempt.number), Age: age,
		Phase: c.clock.current(), Via: c.clock.via, Detail: detail,
	})
}

// logPhase records the phase that has just begun. The caller holds mu.
func (c *Call) logPhase() {
	l := c.log
	if l == nil {
		return
	}
	if len(l.phases) == maxHistory { // keep the first and the latest
		l.phases = slices.Delete(l.phases, maxHistory/2, maxHistory/2+1)
	}
	l.phases = append(l.phases, events.PhaseTime{Phase: c.clock.phase, Via: hosttext.Line(c.clock.via), Start: c.clock.since})
	c.sendEvent(events.Phase, c.clock.since.Sub(c.start), nil)
}

// logKillOnCancel sends the Kill event when ctx ends. stop sends it too if it is due,
// so that the Result event cannot overtake it.
func (c *Call) logKillOnCancel(ctx context.Context) (stop func()) {
	log := func() { c.logKill(context.Cause(ctx)) }
	unwatch := context.AfterFunc(ctx, log)
	return func() {
		unwatch()
		if ctx.Err() != nil {
			log()
		}
	}
}

// logKill sends the Kill event once, if the call has a command that can be killed.
func (c *Call) logKill(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.log != nil && !c.log.killed && c.kind == Command && !c.Command.Raw && c.clock.current() == transport.PhaseCommand {
		c.log.killed = true
		c.logEvent(events.Kill, &events.Detail{Err: why})
	}
}

// checkQuiet sends the Quiet event if that is due, and sets when to check again.
func (c *Call) checkQuiet() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.log == nil {
		return
	}
	next := c.group.QuietAfter
	if quiet := c.quiet(time.Now()); quiet < next {
		next -= quiet
	} else {
		c.logEvent(events.Quiet, &events.Detail{Err: c.named(c.attempt.previousErr), Quiet: quiet, LastLine: c.lastLine()})
	}
	c.log.quiet.Reset(next)
}
