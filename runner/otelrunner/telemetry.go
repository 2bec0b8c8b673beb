package otelrunner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

const scope = "github.com/inhaul/inhaul/runner/otelrunner"

const (
	opKey        attribute.Key = "inhaul.op"
	phaseKey     attribute.Key = "inhaul.phase"
	effectKey    attribute.Key = "inhaul.effect"
	diagnosisKey attribute.Key = "inhaul.diagnosis"
	errorKey     attribute.Key = "error.type"
)

// An Option configures [New].
type Option func(*settings)

type settings struct {
	tracers trace.TracerProvider
	meters  metric.MeterProvider
}

// WithTracerProvider sends spans to p. The default is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(s *settings) { s.tracers = p } }

// WithMeterProvider sends metrics to p. The default is the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(s *settings) { s.meters = p } }

// Telemetry turns events into spans and metrics. It is safe for concurrent use.
type Telemetry struct {
	tracer             trace.Tracer
	meter              metric.Meter
	operations, phases metric.Float64Histogram
	retries            metric.Int64Counter
}

// New returns a Telemetry, or the meter provider's reason for refusing an instrument.
func New(opts ...Option) (*Telemetry, error) {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	t := &Telemetry{
		tracer: cmp.Or(s.tracers, otel.GetTracerProvider()).Tracer(scope),
		meter:  cmp.Or(s.meters, otel.GetMeterProvider()).Meter(scope),
	}
	// The SDK's own buckets are for milliseconds.
	seconds := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, 7200)
	var errs [3]error
	t.operations, errs[0] = t.meter.Float64Histogram("inhaul.operation.duration", metric.WithUnit("s"), seconds,
		metric.WithDescription("How long operations took, from the queue to the result."))
	t.phases, errs[1] = t.meter.Float64Histogram("inhaul.phase.duration", metric.WithUnit("s"), seconds,
		metric.WithDescription("How long each phase of an operation took."))
	t.retries, errs[2] = t.meter.Int64Counter("inhaul.retries", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts that failed and were followed by another."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("otelrunner: %w", err)
	}
	return t, nil
}

// Hooks returns hooks for [runner.WithHooks]. Call it anew for each Client.
func (t *Telemetry) Hooks() runner.Hooks {
	events := pendingEvents{}
	return runner.Hooks{
		Retry: func(e runner.Event) {
			events.add("retry", e)
			t.retries.Add(contextOf(e), 1, metric.WithAttributes(opKey.String(e.Op), errorType(e.Err)))
		},
		Quiet: func(e runner.Event) { events.add("quiet", e) },
		Kill:  func(e runner.Event) { events.add("kill", e) },
		Result: func(e runner.Event) {
			labels := outcome(e)
			ctx := t.trace(e, labels, events.take(e.ID)) // so that exemplars lead to the span
			t.operations.Record(ctx, e.Age.Seconds(), metric.WithAttributes(labels...))
			for p, end := range phases(e) {
				t.phases.Record(ctx, end.Sub(p.Start).Seconds(), metric.WithAttributes(opKey.String(e.Op), phaseKey.String(string(p.Phase))))
			}
		},
	}
}

// contextOf returns the values of the operation's context, which may have ended.
func contextOf(e runner.Event) context.Context {
	return context.WithoutCancel(cmp.Or(e.Context, context.Background()))
}

// phases yields a result's phases, with their ends.
func phases(result runner.Event) iter.Seq2[runner.PhaseTime, time.Time] {
	return func(yield func(runner.PhaseTime, time.Time) bool) {
		for i, p := range result.Phases {
			end := result.Time
			if i+1 < len(result.Phases) {
				end = result.Phases[i+1].Start
			}
			if !yield(p, end) {
				return
			}
		}
	}
}

// outcome returns a result's labels. Each has only a few possible values.
func outcome(result runner.Event) []attribute.KeyValue {
	labels := []attribute.KeyValue{opKey.String(result.Op)}
	if result.Err != nil {
		labels = append(labels, errorType(result.Err))
	}
	if e, ok := errors.AsType[*transport.Error](result.Err); ok {
		labels = append(labels, effectKey.String(e.Effect.String()))
		if e.Phase != "" {
			labels = append(labels, phaseKey.String(string(e.Phase)))
		}
		if e.Diagnosis != nil {
			labels = append(labels, diagnosisKey.String(string(e.Diagnosis.Kind)))
		}
	}
	return labels
}

func errorType(err error) attribute.KeyValue {
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Kind != "" {
		return errorKey.String(string(e.Kind))
	}
	return errorKey.String("_OTHER")
}
