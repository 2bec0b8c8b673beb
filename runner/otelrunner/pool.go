package otelrunner

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/inhaul/inhaul/runner"
)

// ObservePool reports c's [runner.Client.Stats] at each collection, until stop is
// called. The labels tell one Client from another, where there are several.
func (t *Telemetry) ObservePool(c *runner.Client, labels ...attribute.KeyValue) (stop func() error, err error) {
	if c == nil {
		return nil, errors.New("otelrunner: ObservePool needs a Client")
	}
	level := func(name, unit, description string) metric.Int64Observable {
		instrument, failure := t.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, failure)
		return instrument
	}
	count := func(name, unit, description string) metric.Int64Observable {
		instrument, failure := t.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, failure)
		return instrument
	}
	var (
		connections = level("inhaul.pool.connections", "{connection}", "Connections, by state.")
		operations  = level("inhaul.pool.operations", "{operation}", "Operations that have a session, or wait for one.")
		tunnels     = level("inhaul.tunnels", "{tunnel}", "Open tunnels, and connections that listeners have accepted.")
		listeners   = level("inhaul.listeners", "{listener}", "Open listeners on hosts.")
		dials       = count("inhaul.pool.dials", "{attempt}", "Attempts to connect.")
		reuses      = count("inhaul.pool.reuses", "{operation}", "Operations that were given an open connection.")
		dropped     = count("inhaul.events.dropped", "{event}", "Events that hooks were too slow for.")
	)
	if err != nil {
		return nil, fmt.Errorf("otelrunner: %w", err)
	}
	own := metric.WithAttributes(labels...)
	registration, err := t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		inState := func(instrument metric.Int64Observable, state string, n int) {
			o.ObserveInt64(instrument, int64(n), own, metric.WithAttributes(attribute.String("inhaul.state", state)))
		}
		s := c.Stats()
		inState(connections, "used", s.Conns-s.Idle)
		inState(connections, "idle", s.Idle)
		inState(connections, "dialing", s.Dialing)
		inState(operations, "active", s.Active)
		inState(operations, "waiting", s.Waiting)
		o.ObserveInt64(tunnels, int64(s.Tunnels), own)
		o.ObserveInt64(listeners, int64(s.Listeners), own)
		o.ObserveInt64(dials, s.Dials, own)
		o.ObserveInt64(reuses, s.Reuses, own)
		o.ObserveInt64(dropped, s.DroppedEvents, own)
		return nil
	}, connections, operations, tunnels, listeners, dials, reuses, dropped)
	if err != nil {
		return nil, fmt.Errorf("otelrunner: %w", err)
	}
	return registration.Unregister, nil
}
