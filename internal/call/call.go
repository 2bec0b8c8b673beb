package call

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A Kind is a sort of work. It selects the idle limit, and the phase of the work itself.
type Kind int

// The kinds.
const (
	Command     Kind = iota // the caller's own, which can be killed and diagnosed
	Transfer                // an upload or a download
	JobExchange             // a question to the host about its jobs
	Forward                 // opening a tunnel or a listener
	Via                     // a driver's program on a via host, which is no part of the caller's own work
)

// Kind returns the sort of work that c does.
func (c *Call) Kind() Kind { return c.kind }

func (k Kind) phase() transport.Phase {
	switch k {
	case Transfer:
		return transport.PhaseTransfer
	case Forward:
		return transport.PhaseSession
	default:
		return transport.PhaseCommand
	}
}

// A Call is one operation on one host. Its exported fields may be set until [Call.Do].
type Call struct {
	Limits  transport.Limits // those in force
	Streams streams.Set      // wraps the caller's readers and writers
	// Command and Output are shown in snapshots, without secrets. Either may be nil.
	Command *transport.Command
	Output  *streams.Output
	Address string // of a tunnel or a listener

	group *Group
	kind  Kind
	op    string // "run" and so on
	host  inventory.Host
	own   transport.Limits // as the caller gave them
	start time.Time

	// Do sets these before other goroutines see the call.
	id     uint64
	caller context.Context
	cancel context.CancelCauseFunc

	lastActive atomic.Int64 // the call's age at its last output, bytes moved or change of phase

	mu      sync.Mutex
	clock   clock
	attempt attempt
	log     *eventLog // nil without hooks, and once the call is over
	member  *member   // nil outside a [Scope]
	over    bool      // Do has returned, and Command is the caller's again
}

// New returns a call named op. own overrides the group's limits.
func (g *Group) New(kind Kind, op string, host inventory.Host, own transport.Limits) *Call {
	return &Call{
		Limits: own.Or(g.Limits), Streams: streams.Set{Tasks: g.Tasks, Name: tasks.Name{Host: host.Name, Op: op}},
		group: g, kind: kind, op: op, host: host, own: own, start: time.Now(), attempt: attempt{number: 1},
	}
}

// Work is what a call does with a connection.
type Work func(ctx context.Context, slot *pool.Slot) error

// A Plan is the steps of a call. Only Work is required.
type Plan struct {
	// Invalid says what is wrong with the input. Nothing is then tried.
	Invalid error
	// Work is called for each attempt. It may be abandoned, and so outlast Do.
	Work Work
	// Repeatable is asked before work that did not start is tried again. Nil means yes.
	Repeatable func() bool
	// Finish runs last, once the streams are closed, and returns the call's error.
	Finish func(error) error
}

// Do carries out p under the call's limits. Its error is a [*transport.Error].
func (c *Call) Do(ctx context.Context, p Plan) (err error) {
	if p.Finish == nil {
		p.Finish = func(err error) error { return err }
	}
	c.caller = ctx
	ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil)
	if refusal := c.group.add(c); refusal != nil {
		return p.Finish(facts{host: c.host, op: c.op, cause: refusal, effect: transport.NotStarted}.decide())
	}
	defer c.group.remove(c)
	c.begin()
	defer func() { c.end(err) }()
	if err := cmp.Or(p.Invalid, c.host.Validate(), c.own.Validate()); err != nil {
		return p.Finish(Refuse(c.host.Name, c.op, err))
	}
	if c.kind != Via {
		c.member = join(ctx, c.Limits.Grace) // end leaves it
	}

	err = c.watch(ctx, p)
	if streamErr := c.Streams.Close(); err != nil || streamErr != nil {
		err = c.fail(ctx, err, streamErr)
	}
	return p.Finish(err)
}

// watch makes the attempts under the watchdog, which returns on time even if they do not.
func (c *Call) watch(ctx context.Context, p Plan) error {
	limits := watchdog.Limits{Total: watchdog.Never, Grace: c.Limits.Grace + tasks.AbandonAfter}
	return c.group.Tasks.Watch(ctx, c.Streams.Name, limits, func(ctx context.Context, progress watchdog.Progress) error {
		c.Streams.Begin(ctx, c.cancel)
		c.locked(func() { c.clock = clock{ctx: ctx, progress: progress, limits: c.limitSet()} })
		if c.group.Events.Wants(events.Kill) {
			defer c.logKillOnCancel(ctx)()
		}
		err := c.retry(ctx, p)
		c.locked(func() { c.attempt.err = err })
		return err
	})
}

// fail collects the facts of a call that has failed, and returns its error.
func (c *Call) fail(ctx context.Context, watchdogErr, streamErr error) error {
	c.mu.Lock()
	f := facts{
		host: c.host, op: c.op, limits: c.limitSet(), via: c.clock.via,
		caller: c.caller, fired: tasks.FiredLimit(ctx, c.clock.ctx),
		watchdogErr: watchdogErr, attemptErr: c.attempt.err, previousErr: c.attempt.previousErr, streamErr: streamErr,
		effect: c.attempt.effect(watchdogErr == nil), delays: c.Streams.Delays(),
	}
	f.phase = c.clock.stop(f.fired)
	abandoned := c.attempt.slot
	c.mu.Unlock()

	if f.fired != nil {
		f.cause = f.fired
	} else if ctx.Err() != nil {
		f.cause = causeOf(ctx)
	}
	if abandoned != nil {
		abandoned.Release(pool.Broken)
	}
	e := f.decide()
	e.Diagnosis = CleanDiagnosis(e.Diagnosis, c.secrets(), c.lastLine())
	return e
}

// causeOf returns why ctx ended. After a deadline that also matches [context.DeadlineExceeded].
func causeOf(ctx context.Context) error {
	cause := context.Cause(ctx)
	if err := ctx.Err(); errors.Is(err, context.DeadlineExceeded) && !errors.Is(cause, err) {
		return errtext.New(cause.Error(), cause, err)
	}
	return cause
}

// Beat restarts the idle limit. The work calls it for output, or for bytes moved.
func (c *Call) Beat() {
	c.clock.progress.Beat()
	c.lastActive.Store(int64(time.Since(c.start)))
}

// Age returns the time since [Group.New].
func (c *Call) Age() time.Duration { return time.Since(c.start) }

// An Exit is what is known of a command that came to its end, beyond its status.
type Exit struct {
	OutputOpen, Signaled bool // as in runner.Result
	// Killed is set if the work itself ended the command, as a final prompt does.
	Killed *transport.Effect
}

// Exit returns what has been reported of the command's end.
func (c *Call) Exit() Exit {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attempt.exit
}

// Killed records that the work ended the command on purpose, with this effect.
func (c *Call) Killed(effect transport.Effect) { c.locked(func() { c.attempt.exit.Killed = &effect }) }

func (c *Call) locked(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fn()
}
