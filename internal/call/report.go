package call

import (
	"context"
	"time"

	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/text/hosttext"
)

// Report runs fn between a Start and a Result event. It is for an operation that is no
// [Call], as it needs no slot and has no phases: a signal, say. host is empty if it concerns
// the whole group. Once the group is closed, there are no events.
func (g *Group) Report(ctx context.Context, host, op string, fn func(context.Context) error) error {
	id, ok := g.beginReport()
	if !ok {
		return fn(ctx)
	}
	defer g.Tasks.Add(-1)
	source := &events.Source{ID: id, Host: hosttext.Line(host), Op: op, Start: time.Now(), Context: ctx}
	ctx, source.Cancel = context.WithCancelCause(ctx)
	defer source.Cancel(nil)

	g.Events.Send(events.Event{Source: source, Kind: events.Start, Attempt: 1})
	err := fn(ctx)
	g.Events.Send(events.Event{Source: source, Kind: events.Result, Attempt: 1, Age: time.Since(source.Start), Detail: &events.Detail{Err: err}})
	return err
}

func (g *Group) beginReport() (id uint64, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || !g.Events.HasHooks() {
		return 0, false
	}
	g.Tasks.Add(1) // so that Close delivers the Result event
	g.lastID++
	return g.lastID, true
}
