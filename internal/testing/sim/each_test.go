package sim

import (
	"context"
	"errors"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A turn is one host's part in a fanout. The world's mu guards it.
type turn struct {
	steps []*run
	vice  vice // shown after them

	calls, outcomes int
	began           time.Duration
}

// A fanout is one range over Each.
type fanout struct {
	*world
	list        []inventory.Host
	turns       []*turn
	concurrency int
	hostTimeout time.Duration
	leaveAfter  int // outcomes; zero to read all
	grace       time.Duration
}

func (w *world) newEach() func() {
	f := &fanout{world: w, concurrency: oneOf(w.dice, 1, 2, 5, 16), hostTimeout: rarely(w.dice, 40, w.span(), time.Hour), leaveAfter: rarely(w.dice, 20, 1, 3)}
	for i := range 1 + w.IntN(15) {
		host := oneOf(w.dice, w.hosts...)
		host.Port = 1 + i // tells the turns apart
		t := &turn{vice: rarely(w.dice, 10, panics, plain), began: never}
		if f.hostTimeout > 0 && w.percent(10) {
			t.vice = stuck
		}
		for range 1 + w.IntN(2) {
			r := w.newRun(host)
			t.steps, f.grace = append(t.steps, r), max(f.grace, r.limits.Grace)
		}
		f.list, f.turns = append(f.list, host), append(f.turns, t)
	}
	newContext := w.newContext()
	return func() {
		ctx, cancel := newContext()
		defer cancel()
		w.count("ranges over Each")
		f.perform(ctx)
	}
}

func (f *fanout) visit(ctx context.Context, host inventory.Host) (int, error) {
	t := f.turns[host.Port-1]
	f.locked(func() {
		t.calls, t.began = t.calls+1, f.now()
		f.expect(t.calls == 1, nothingTwice, "Each called the function twice for %s", host)
	})
	for _, step := range t.steps {
		if err := step.perform(ctx); err != nil {
			return 0, err
		}
	}
	return host.Port, f.indulge(t.vice, 0)
}

func (f *fanout) perform(ctx context.Context) {
	var (
		start, ended, left = f.now(), f.endOf(ctx), never
		delivered          []time.Duration
	)
	for o := range runner.Each(ctx, f.list, f.visit, runner.WithConcurrency(f.concurrency), runner.WithHostTimeout(f.hostTimeout)) {
		f.locked(func() { f.checkOutcome(o) })
		if delivered = append(delivered, f.now()); len(delivered) == f.leaveAfter {
			left = f.now()
			break
		}
	}
	over := min(ended(), left)
	f.locked(func() {
		f.expect(f.now() <= sum(over, f.grace, slack), everyCallReturns, "Each returned %v after its end, with a grace of %v", f.now()-over, f.grace)
		for i, t := range f.turns {
			f.expect(t.outcomes == 1 || t.outcomes == 0 && left != never, ownSlotOnly, "Each gave %d outcomes for a host", t.outcomes)
			// A host's turn comes as soon as enough others have had theirs, whichever they are.
			free := start
			if before := i - f.concurrency; before >= len(delivered) {
				continue
			} else if before >= 0 {
				free = delivered[before]
			}
			f.expect(t.began == free || free >= over, ownSlotOnly, "a slot of Each was free at %v, and its host began at %v", free, t.began)
		}
	})
}

func (f *fanout) checkOutcome(o runner.Outcome[int]) {
	t := f.turns[o.Index]
	t.outcomes++
	f.expect(o.Host == f.list[o.Index], ownSlotOnly, "an outcome has another's host")
	f.expect(o.Err != nil || o.Value == o.Index+1 && t.vice == sound, errorSaysWhy, "Each gave a false success for %s", o.Host)
	e, ok := errors.AsType[*transport.Error](o.Err)
	f.expect(o.Err == nil || errors.Is(o.Err, errPlain) || ok && e.Host == o.Host.Name, errorSaysWhy, "Each does not name %s: %v", o.Host, o.Err)
	for _, step := range t.steps {
		f.expect(!o.Untouched || step.program.starts == 0, nothingTwice, "Each calls %s untouched, though %s ran: %v", o.Host, step.name, o.Err)
		_, open := f.open[step.call]
		f.expect(!open, nothingLeft, "Each gave up on %s while %s was winding up: %v", o.Host, step.name, o.Err)
	}
}
