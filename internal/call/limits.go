package runner

import (
	"cmp"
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

// enter begins a phase, with what is left of its budget.
func (op *operation) enter(phase transport.Phase, via string) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.enterLocked(phase, via)
}

func (op *operation) enterLocked(phase transport.Phase, via string) {
	if op.ctx.Err() != nil {
		return // keep the phase in which it ended
	}
	now := time.Now()
	op.assumed = false
	op.charge(now)
	if phase != op.phase || via != op.via {
		op.phase, op.via = phase, via
		op.moved.Store(int64(now.Sub(op.start)))
		op.announcePhase(now)
		op.share.enter(phase)
	}
	op.arm(phase)
}

// charge books the time in the current phase to its budget. The caller holds mu.
func (op *operation) charge(now time.Time) {
	if op.phase != "" {
		op.spent[budgetOf(op.phase)] += now.Sub(op.since)
	}
	op.since = now
}

// handOver begins the driver's part. It is timed as the work itself until the
// driver reports a phase, for one that reports none must not be cut short. It
// reports false if the operation has ended instead.
func (op *operation) handOver(s *slot) bool {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.enterLocked(transport.PhaseSession, ""); op.ctx.Err() != nil {
		return false
	}
	op.slot, op.assumed, op.mayHaveRun = s, true, true
	op.arm(op.phaseOfWork)
	return true
}

// arm sets the watchdog's limits for a phase. The caller holds mu.
func (op *operation) arm(phase transport.Phase) {
	b := budgetOf(phase)
	limit, _ := op.limit(b)
	limits := watchdog.Limits{Total: cmp.Or(limit-op.spent[b], -1)} // zero would mean no limit
	if b == workBudget {
		limits.Idle, _ = op.idleLimit()
	}
	op.progress.Enter(string(phase), limits)
}

// passedOver accounts for a dial that took so long, and whose connection went to
// others. That was time in the queue, unlike the wait for the host before it.
func (op *operation) passedOver(took time.Duration) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.charge(time.Now())
	queued := op.spent[connectBudget]
	if op.limits.WaitForHost > 0 {
		queued = min(queued, took)
	}
	op.spent[connectBudget] -= queued
	op.spent[queueBudget] += queued
	op.lastError = nil
	if op.spent[queueBudget] >= op.limits.Queue {
		op.enterLocked(transport.PhaseQueue, "")
	}
}

// connected records that the host has answered: earlier failures are no news.
func (op *operation) connected() {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.lastError = nil
}

// crowdedOut refills the connect budget of an operation whose connection was good,
// but full.
func (op *operation) crowdedOut() {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.spent[connectBudget] = 0
}

// failedAttempt records why the operation is about to try again.
func (op *operation) failedAttempt(err error) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.lastError = err
	op.announceRetry(err)
	op.attempt++
}

// limit returns a budget's size, and the setting that changes it.
func (op *operation) limit(b budget) (time.Duration, string) {
	switch {
	case b == queueBudget:
		return op.limits.Queue, setting(op.own.Queue, "Queue", "WithQueueTimeout")
	case b == connectBudget && op.limits.WaitForHost > 0:
		return op.limits.WaitForHost, setting(op.own.WaitForHost, "WaitForHost", "WithWaitForHost")
	case b == connectBudget:
		return op.limits.Connect, setting(op.own.Connect, "Connect", "WithConnectTimeout")
	case b == startBudget:
		return op.limits.Start, setting(op.own.Start, "Start", "WithStartTimeout")
	default:
		return op.limits.Command, setting(op.own.Command, "Command", "WithCommandTimeout")
	}
}

func (op *operation) idleLimit() (time.Duration, string) {
	if op.phaseOfWork == transport.PhaseTransfer {
		return op.limits.Stall, setting(op.own.Stall, "Stall", "WithStallTimeout")
	}
	return op.limits.Idle, setting(op.own.Idle, "Idle", "WithIdleTimeout")
}

// setting names where a limit came from: the command's field, or the option.
func setting(own time.Duration, field, option string) string {
	if own != 0 {
		return "Limits." + field
	}
	return option
}
