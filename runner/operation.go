package runner

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/inventory"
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

// An operation is one call on one host, from the queue to its result.
type operation struct {
	client *Client
	id     uint64
	name   string // "run" and so on
	host   inventory.Host
	own    Limits // the command's overrides
	limits Limits // those in force
	start  time.Time

	// phaseOfWork is the phase that a driver is taken to be in if it reports none.
	phaseOfWork transport.Phase
	// repeatable reports whether work that never started may be tried again.
	repeatable func() bool

	// command and output are what a snapshot shows; either may be nil.
	command *Command
	output  *output

	caller   context.Context
	share    *share       // in its host's turn, within Each
	moved    atomic.Int64 // the age at the last progress
	abort    context.CancelCauseFunc
	ctx      context.Context // ends when a limit fires; set before any work
	progress watchdog.Progress

	mu        sync.Mutex
	phase     transport.Phase
	via       string
	since     time.Time // when the phase began
	spent     [budgets]time.Duration
	slot      *slot // while the driver has the work
	result    error // the last attempt's, once that has returned
	lastError error // why the attempt before this one failed
	attempt   int   // counted from 1
	look      transport.Look
	history   []PhaseTime // only if there are hooks
	assumed   bool        // the driver has reported no phase yet
	killing   bool
	over      bool
}

// work is what an operation does with a connection.
type work func(ctx context.Context, conn transport.Conn) error

func (c *Client) newOperation(name string, host inventory.Host, own Limits) *operation {
	return &operation{
		client: c, name: name, host: host, own: own, limits: own.Or(c.limits), start: time.Now(), attempt: 1,
		phaseOfWork: transport.PhaseCommand, repeatable: func() bool { return true },
	}
}

// refuse returns the error for input that is wrong.
func (op *operation) refuse(err error) error {
	return &transport.Error{Host: op.host.Name, Op: op.name, Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
}

// A plan is the steps of one sort of operation. Only work is required.
type plan struct {
	// invalid says what is wrong with the input. Nothing is then tried.
	invalid error
	// work is done on a connection, more than once if it did not start.
	work work
	// settle is called once the work is over or abandoned. It closes the caller's
	// streams, and returns an error to report even if the work succeeded.
	settle func() error
	// judge has the last word on the operation's error.
	judge func(error) error
}

// perform carries out p under the operation's limits.
func (op *operation) perform(ctx context.Context, p plan) (err error) {
	op.caller = ctx
	ctx, op.abort = context.WithCancelCause(ctx)
	defer op.abort(nil)
	done, ok := op.client.admit(op)
	if !ok {
		return op.explain(ErrClosed, nil)
	}
	defer done()
	defer op.observe()(&err)
	if err := cmp.Or(p.invalid, op.host.Validate(), op.own.Validate()); err != nil {
		return op.refuse(err)
	}
	op.share = joinTurn(ctx, op.limits.Grace)
	defer op.share.leave(&err)

	err = op.watch(ctx, p.work)
	var unsettled error
	if p.settle != nil {
		unsettled = p.settle()
	}
	if err != nil || unsettled != nil {
		err = op.conclude(ctx, err, unsettled)
	}
	if p.judge != nil {
		err = p.judge(err)
	}
	return err
}

// watch gets a connection and does w on it, under the watchdog.
func (op *operation) watch(ctx context.Context, w work) error {
	work := op.client.work
	limits := watchdog.Limits{Total: watchdog.Never, Grace: op.limits.Grace + abandonAfter}
	return work.do(ctx, work.watchdog, task{host: op.host.Name, name: op.name}, limits, func(ctx context.Context, p watchdog.Progress) error {
		op.mu.Lock()
		op.ctx, op.progress = ctx, p
		op.mu.Unlock()
		if op.client.events.wantKills {
			defer context.AfterFunc(ctx, op.announceKill)()
		}
		err := op.attempts(ctx, w)
		op.mu.Lock()
		defer op.mu.Unlock()
		op.result = err
		return err
	})
}

// beat records output, or bytes moved.
func (op *operation) beat() {
	op.progress.Beat()
	op.moved.Store(int64(time.Since(op.start)))
}

// conclude returns the error of an operation whose watchdog returned err.
func (op *operation) conclude(ctx context.Context, err, unsettled error) error {
	op.mu.Lock()
	slot, result := op.slot, op.result
	op.mu.Unlock()
	var cause error
	if limit, ok := errors.AsType[*watchdog.LimitError](err); ok && limit.Op == op.label() {
		cause = limit
	} else if ctx.Err() != nil {
		cause = causeOf(ctx)
	}
	switch {
	case err == nil:
		return op.explain(unsettled, &transport.Error{Effect: transport.Exited})
	case slot != nil: // the driver panicked, or still has the work
		slot.release(broken)
		result = &transport.Error{Effect: transport.Unknown, Err: unwrapWatchdog(err)}
	case result == nil:
		result = &transport.Error{Effect: transport.NotStarted, Err: unwrapWatchdog(err)}
	}
	return op.explain(cause, result)
}

func (op *operation) label() string { return task{host: op.host.Name, name: op.name}.String() }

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
	if op.phase != "" {
		op.spent[budgetOf(op.phase)] += now.Sub(op.since)
	}
	op.since = now
	if phase != op.phase || via != op.via {
		op.phase, op.via = phase, via
		op.moved.Store(int64(now.Sub(op.start)))
		op.announcePhase(now)
		op.share.enter(phase)
	}
	op.arm(phase)
}

// handOver begins the driver's part. It is timed as the work itself until the
// driver reports a phase, for one that reports none must not be cut short.
func (op *operation) handOver(s *slot) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.slot = s
	op.enterLocked(transport.PhaseSession, "")
	op.assumed = true
	op.arm(op.phaseOfWork)
}

// arm sets the watchdog's limits for a phase. The caller holds mu.
func (op *operation) arm(phase transport.Phase) {
	b := budgetOf(phase)
	limit, _ := op.limit(b)
	limits := watchdog.Limits{Total: max(limit-op.spent[b], time.Nanosecond)}
	if b == workBudget {
		limits.Idle, _ = op.idleLimit()
	}
	op.progress.Enter(string(phase), limits)
}

// connected refills the connect budget: a host that has answered may need another
// connection later, or be replaced.
func (op *operation) connected() {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.spent[connectBudget], op.since, op.lastError = 0, time.Now(), nil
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
