package watchdog

import (
	"cmp"
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// An operation is one call of Do. One timer serves all its limits: a beat only
// stores the time, and the timer looks again when it fires.
type operation struct {
	name   string
	limits Limits
	start  time.Time
	ctx    context.Context
	cancel context.CancelCauseFunc
	beat   atomic.Int64 // the age at the last beat

	mu          sync.Mutex
	phase       string
	phaseLimits Limits
	phaseStart  time.Duration // the age when the phase began
	timer       *time.Timer
	abandoned   bool
}

func begin(ctx context.Context, name string, limits Limits) *operation {
	op := &operation{name: name, limits: limits, start: time.Now()}
	op.ctx, op.cancel = context.WithCancelCause(ctx)
	op.mu.Lock()
	defer op.mu.Unlock()
	op.timer = time.AfterFunc(min(limits.Total, limits.Idle), func() {
		op.mu.Lock()
		defer op.mu.Unlock()
		op.enforce()
	})
	return op
}

func (op *operation) Beat() { op.beat.Store(int64(time.Since(op.start))) }

func (op *operation) Enter(phase string, limits Limits) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.Beat()
	op.phase, op.phaseLimits, op.phaseStart = phase, limits, time.Since(op.start)
	op.enforce()
}

// enforce ends the context if a limit has run out, and otherwise sets the timer
// for the nearest one. The caller holds mu.
func (op *operation) enforce() {
	if op.ctx.Err() != nil {
		return
	}
	age := time.Since(op.start)
	next := Never
	for _, c := range [...]struct {
		limit        Limit
		after, spent time.Duration
	}{
		{TotalLimit, op.limits.Total, age},
		{PhaseLimit, cmp.Or(op.phaseLimits.Total, Never), age - op.phaseStart},
		{IdleLimit, cmp.Or(op.phaseLimits.Idle, op.limits.Idle), max(0, age-time.Duration(op.beat.Load()))},
	} {
		if c.spent >= c.after {
			op.cancel(&LimitError{Op: op.name, Phase: op.phase, Limit: c.limit, After: c.after})
			return
		}
		next = min(next, c.after-c.spent)
	}
	op.timer.Reset(next)
}

// call runs fn and hands its outcome to done, however fn ends.
func call(op *operation, fn Func, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = &PanicError{Value: recover(), Stack: debug.Stack()}
		}
		done(err)
	}()
	err = fn(op.ctx, op)
	returned = true
}

// wait returns the error for Do.
func (op *operation) wait(result <-chan error) error {
	var err error
	select {
	case err = <-result:
	case <-op.ctx.Done():
		err = op.waitGrace(result)
	}
	if err == nil || op.ctx.Err() == nil {
		return err
	}
	return stopped(op.ctx, op.name, err)
}

func (op *operation) waitGrace(result <-chan error) error {
	op.mu.Lock()
	grace := time.NewTimer(cmp.Or(op.phaseLimits.Grace, op.limits.Grace))
	op.mu.Unlock()
	defer grace.Stop()
	select {
	case err := <-result:
		return err
	case <-grace.C:
		op.mu.Lock()
		defer op.mu.Unlock()
		op.abandoned = true
		return ErrAbandoned
	}
}

func (op *operation) finish() {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.cancel(nil)
	op.timer.Stop()
}

func (op *operation) describe() Op {
	op.mu.Lock()
	defer op.mu.Unlock()
	beat := time.Duration(op.beat.Load())
	age := time.Since(op.start)
	return Op{
		Name: op.name, Phase: op.phase, Age: age, Quiet: age - beat,
		Cause: context.Cause(op.ctx), Abandoned: op.abandoned,
	}
}
