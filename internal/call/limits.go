package call

import (
	"cmp"
	"context"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A budget is a limit that several phases, and their retries, spend from.
type budget int

const (
	queueBudget budget = iota
	connectBudget
	startBudget
	workBudget
	budgets
)

func budgetOf(phase transport.Phase) budget {
	switch phase {
	case transport.PhaseQueue:
		return queueBudget
	case transport.PhaseDial, transport.PhaseBanner, transport.PhaseHandshake, transport.PhaseAuth:
		return connectBudget
	case transport.PhaseSession, transport.PhaseShell, transport.PhaseBecome:
		return startBudget
	default:
		return workBudget
	}
}

// A limitSet knows each limit of a call, and the setting that changes it.
type limitSet struct {
	kind         Kind
	inForce, own transport.Limits
}

func (c *Call) limitSet() limitSet { return limitSet{c.kind, c.Limits, c.own} }

func (l limitSet) of(b budget) (limit time.Duration, option string) {
	switch {
	case b == queueBudget:
		return l.inForce.Queue, setting(l.own.Queue, "Queue", "WithQueueTimeout")
	case b == connectBudget && l.inForce.WaitForHost > 0:
		return l.inForce.WaitForHost, setting(l.own.WaitForHost, "WaitForHost", "WithWaitForHost")
	case b == connectBudget:
		return l.inForce.Connect, setting(l.own.Connect, "Connect", "WithConnectTimeout")
	case b == startBudget:
		return l.inForce.Start, setting(l.own.Start, "Start", "WithStartTimeout")
	default:
		return l.inForce.Command, setting(l.own.Command, "Command", "WithCommandTimeout")
	}
}

// idle returns the limit on silence, as the caller set it. A job exchange is allowed
// its Idle limit, which is this plus the time that the host was asked to wait.
func (l limitSet) idle() (limit time.Duration, option string) {
	if l.kind == Transfer || l.kind == JobExchange {
		return l.inForce.Stall, setting(l.own.Stall, "Stall", "WithStallTimeout")
	}
	return l.inForce.Idle, setting(l.own.Idle, "Idle", "WithIdleTimeout")
}

// setting names where a limit came from: the call's own field, or the Client's option.
func setting(own time.Duration, field, option string) string {
	if own != 0 {
		return "Limits." + field
	}
	return option
}

// A clock follows a call through its phases, and gives the watchdog the limit of each.
// It is zero until the watchdog has started the call.
type clock struct {
	ctx      context.Context // the watchdog's, which ends when a limit fires
	progress watchdog.Progress
	limits   limitSet

	phase  transport.Phase
	via    string
	silent bool      // the driver has the work, and has reported no phase
	since  time.Time // when time was last added to spent
	spent  [budgets]time.Duration
}

// enter begins a phase with what is left of its budget, and reports whether that is a change.
func (k *clock) enter(phase transport.Phase, via string) (changed bool) {
	k.charge()
	changed = phase != k.phase || via != k.via
	k.phase, k.via, k.silent = phase, via, false
	k.arm(phase)
	return changed
}

// assumeWork applies the limits of the work itself until the driver reports a phase.
// A driver that reports none would otherwise be cut short by the start limit.
func (k *clock) assumeWork() {
	k.silent = true
	k.arm(k.current())
}

// current returns the phase that the call is taken to be in.
func (k *clock) current() transport.Phase {
	if k.silent {
		return k.limits.kind.phase()
	}
	return k.phase
}

// stop returns the phase in which the call ended.
func (k *clock) stop(fired *watchdog.LimitError) transport.Phase {
	if fired != nil && fired.Phase != "" && !k.silent {
		k.phase = transport.Phase(fired.Phase) // the next one may have begun just as it fired
	}
	return k.current()
}

func (k *clock) charge() {
	now := time.Now()
	if k.phase != "" {
		k.spent[budgetOf(k.phase)] += now.Sub(k.since)
	}
	k.since = now
}

func (k *clock) arm(phase transport.Phase) {
	b := budgetOf(phase)
	limit, _ := k.limits.of(b)
	limits := watchdog.Limits{Total: cmp.Or(limit-k.spent[b], -1)} // zero would mean no limit
	if b == workBudget && k.limits.kind == Transfer {
		limits.Idle = k.limits.inForce.Stall
	} else if b == workBudget {
		limits.Idle = k.limits.inForce.Idle
	}
	k.progress.Enter(string(phase), limits)
}

// countAsQueue moves a dial's time from the connect budget to the queue's, because its
// connection went to other calls. It reports whether the queue's budget is now spent.
func (k *clock) countAsQueue(dialTime time.Duration) (spent bool) {
	k.charge()
	queued := k.spent[connectBudget]
	if k.limits.inForce.WaitForHost > 0 { // the wait for the host, before that dial, stays
		queued = min(queued, dialTime)
	}
	k.spent[connectBudget] -= queued
	k.spent[queueBudget] += queued
	return k.spent[queueBudget] >= k.limits.inForce.Queue
}

// enter begins a phase. Once the call's context has ended, the call stays in the
// phase in which that happened.
func (c *Call) enter(phase transport.Phase, via string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enterLocked(phase, via)
}

func (c *Call) enterLocked(phase transport.Phase, via string) {
	if c.clock.ctx.Err() != nil {
		return
	}
	if changed := c.clock.enter(phase, via); changed {
		c.lastActive.Store(int64(c.clock.since.Sub(c.start)))
		c.logPhase()
		c.member.setQueued(phase == transport.PhaseQueue)
	}
}
