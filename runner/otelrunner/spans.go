package otelrunner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

const (
	// maxSpanEvents is how many of its latest events a span gets.
	maxSpanEvents = 32
	// maxPending bounds the operations in a pendingEvents. One whose result event was
	// dropped would otherwise stay there for ever.
	maxPending = 1 << 16
)

// A spanEvent is an event that waits for its operation's span.
type spanEvent struct {
	name       string
	time       time.Time
	attributes []attribute.KeyValue
}

// A pendingEvents holds span events by operation. It needs no lock, because one
// Client's hooks are called one at a time.
type pendingEvents map[uint64][]spanEvent

func (p pendingEvents) add(name string, e runner.Event) {
	if len(p) >= maxPending {
		for _, id := range slices.Sorted(maps.Keys(p))[:maxPending/2] {
			delete(p, id)
		}
	}
	event := spanEvent{name, e.Time, []attribute.KeyValue{phaseKey.String(string(e.Phase)), attribute.Int("inhaul.attempt", e.Attempt)}}
	if e.Err != nil {
		event.attributes = append(event.attributes, attribute.String("inhaul.reason", e.Err.Error()))
	}
	events := p[e.ID]
	p[e.ID] = append(events[max(0, len(events)-maxSpanEvents+1):], event)
}

func (p pendingEvents) take(id uint64) []spanEvent {
	defer delete(p, id)
	return p[id]
}

// trace makes the spans of an operation that has ended, and returns its context.
func (t *Telemetry) trace(result runner.Event, labels []attribute.KeyValue, events []spanEvent) context.Context {
	ctx, span := t.tracer.Start(contextOf(result), "inhaul "+result.Op,
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(result.Time.Add(-result.Age)), trace.WithAttributes(labels...),
		trace.WithAttributes(subject(result)...))
	defer span.End(trace.WithTimestamp(result.Time))
	if !span.IsRecording() {
		return ctx
	}
	for p, end := range phases(result) {
		_, child := t.tracer.Start(ctx, string(p.Phase), trace.WithTimestamp(p.Start))
		if p.Via != "" {
			child.SetAttributes(attribute.String("inhaul.via", p.Via))
		}
		child.End(trace.WithTimestamp(end))
	}
	for _, event := range events {
		span.AddEvent(event.name, trace.WithTimestamp(event.time), trace.WithAttributes(event.attributes...))
	}
	if result.Address != "" {
		span.SetAttributes(attribute.String("inhaul.address", result.Address))
	}
	if result.OutputOpen {
		span.SetAttributes(attribute.Bool("inhaul.output_open", true))
	}
	if result.Err != nil {
		span.SetStatus(codes.Error, result.Err.Error())
	}
	if e, ok := errors.AsType[*transport.Error](result.Err); ok {
		span.SetAttributes(details(e)...)
	}
	return ctx
}

// subject returns the host of an operation and its attempts, if it has a host.
func subject(result runner.Event) []attribute.KeyValue {
	if result.Host == "" {
		return nil
	}
	return []attribute.KeyValue{attribute.String("inhaul.host", result.Host), attribute.Int("inhaul.attempts", result.Attempt)}
}

// details returns what an error says beyond its labels.
func details(e *transport.Error) []attribute.KeyValue {
	var all []attribute.KeyValue
	if e.Kind == transport.ErrExit {
		all = append(all, attribute.Int("process.exit.code", e.ExitCode))
	}
	if len(e.Survivors) > 0 {
		all = append(all, attribute.IntSlice("inhaul.survivors", e.Survivors))
	}
	if e.Diagnosis != nil {
		all = append(all, attribute.String("inhaul.diagnosis.detail", e.Diagnosis.Detail))
	}
	return all
}
