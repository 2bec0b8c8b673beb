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

	// effectOfSuccess is what became of work that returned nil.
	effectOfSuccess transport.Effect

	// command and output are what a snapshot shows; either may be nil.
	command *Command
	output  *output

	caller   context.Context
	share    *share       // in its host's turn, within Each
	moved    atomic.Int64 // the age at the last progress
	abort    context.CancelCauseFunc
	ctx      context.Context // ends when a limit fires; set before any work
	progress watchdog.Progress

	mu         sync.Mutex
	phase      transport.Phase
	via        string
	since      time.Time // when the phase began
	spent      [budgets]time.Duration
	slot       *slot // while the driver has the work
	result     error // the last attempt's, once that has returned
	lastError  error // why the attempt before this one failed
	attempt    int   // counted from 1
	look       transport.Look
	story      *story // only if there are hooks
	assumed    bool   // the driver has reported no phase yet
	guards     []*guard
	outputOpen bool                 // the driver said so, with the exit status
	mayHaveRun bool                 // a driver has had the work, and has not said that it never started
	fired      *watchdog.LimitError // the limit that ended it, once it is concluded
	over       bool                 // the call has returned, and its command is the caller's again
}

// work is what an operation does with a connection.
type work func(ctx context.Context, conn transport.Conn) error

func (c *Client) newOperation(name string, host inventory.Host, own Limits) *operation {
	return &operation{
		client: c, name: name, host: host, own: own, limits: own.Or(c.limits), start: time.Now(), attempt: 1,
		phaseOfWork: transport.PhaseCommand, effectOfSuccess: transport.Exited, repeatable: func() bool { return true },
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

func (p plan) judged(err error) error {
	if p.judge == nil {
		return err
	}
	return p.judge(err)
}

// perform carries out p under the operation's limits.
func (op *operation) perform(ctx context.Context, p plan) (err error) {
	op.caller = ctx
	ctx, op.abort = context.WithCancelCause(ctx)
	defer op.abort(nil)
	done, ok := op.client.admit(op)
	if !ok {
		return p.judged(op.explain(ErrClosed, nil))
	}
	defer done()
	op.announceStart()
	defer func() { op.announceResult(err) }()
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
	return p.judged(err)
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
			announce := func() { op.announceKill(context.Cause(ctx)) }
			stop := context.AfterFunc(ctx, announce)
			defer func() {
				if stop(); ctx.Err() != nil {
					announce() // here too, lest the result overtake it
				}
			}()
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
	op.fired = firedLimit(ctx, op.ctx)
	slot, result, mayHaveRun, fired := op.slot, op.result, op.mayHaveRun, op.fired
	op.mu.Unlock()
	var cause error
	if fired != nil {
		cause = fired
	} else if ctx.Err() != nil {
		cause = causeOf(ctx)
	}
	switch {
	case err == nil:
		result = &transport.Error{Kind: transport.ErrLocal, Effect: op.effectOfSuccess, Err: unsettled}
	case result != nil:
	case mayHaveRun: // the driver panicked, or did not return in time
		result = &transport.Error{Effect: transport.Unknown, Err: unwrapWatchdog(err)}
	default:
		result = &transport.Error{Effect: transport.NotStarted, Err: unwrapWatchdog(err)}
	}
	if slot != nil {
		slot.release(broken)
	}
	return op.explain(cause, result)
}

// firedLimit returns the limit with which a watchdog ended watched, a child of
// outer. One that came down from outer is another operation's.
func firedLimit(outer, watched context.Context) *watchdog.LimitError {
	if watched == nil {
		return nil
	}
	limit, ok := errors.AsType[*watchdog.LimitError](context.Cause(watched))
	if !ok || errors.Is(context.Cause(outer), limit) {
		return nil
	}
	return limit
}
