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
	// maxNotes is how many of its latest events a span gets.
	maxNotes = 32
	// maxNoted bounds the operations with notes, whose results may have been dropped.
	maxNoted = 1 << 16
)

// A note is an event that waits for its operation's span.
type note struct {
	name       string
	time       time.Time
	attributes []attribute.KeyValue
}

// A notebook holds notes by operation. One Client's hooks are called one at a time.
type notebook map[uint64][]note

func (b notebook) add(name string, e runner.Event) {
	if len(b) >= maxNoted {
		for _, id := range slices.Sorted(maps.Keys(b))[:maxNoted/2] {
			delete(b, id)
		}
	}
	n := note{name, e.Time, []attribute.KeyValue{phaseKey.String(string(e.Phase)), attribute.Int("inhaul.attempt", e.Attempt)}}
	if e.Err != nil {
		n.attributes = append(n.attributes, attribute.String("inhaul.reason", e.Err.Error()))
	}
	notes := b[e.ID]
	b[e.ID] = append(notes[max(0, len(notes)-maxNotes+1):], n)
}

func (b notebook) take(id uint64) []note {
	defer delete(b, id)
	return b[id]
}

// trace makes the spans of an operation that has ended, and returns its context.
func (t *Telemetry) trace(result runner.Event, labels []attribute.KeyValue, notes []note) context.Context {
	ctx, span := t.tracer.Start(contextOf(result), "inhaul "+result.Op,
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(result.Time.Add(-result.Age)), trace.WithAttributes(labels...),
		trace.WithAttributes(attribute.String("inhaul.host", result.Host), attribute.Int("inhaul.attempts", result.Attempt)))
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
	for _, n := range notes {
		span.AddEvent(n.name, trace.WithTimestamp(n.time), trace.WithAttributes(n.attributes...))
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
