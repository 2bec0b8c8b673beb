// Package otelrunner reports what a [runner.Client] does to OpenTelemetry.
//
//	telemetry, err := otelrunner.New()
//	if err != nil {
//		return err
//	}
//	r, err := runner.New(runner.WithHooks(telemetry.Hooks()))
//	if err != nil {
//		return err
//	}
//	defer r.Close()
//	stop, err := telemetry.ObservePool(r)
//
// # Spans
//
// Each operation is a span named for it, such as "inhaul run", under the span of
// the caller's context. Its children are its phases, and its events are its
// retries, silences and kill. They are made when the operation ends, with their
// true times; [runner.Client.Snapshot] shows what is still in flight. They name
// the host, and hold neither the command nor a secret. A command whose result
// has [runner.Result.OutputOpen] gets the attribute inhaul.output_open. The span of a
// tunnel or a listener covers its opening, and has inhaul.address. Those of
// [runner.Client.Shutdown] and [runner.Client.DropIdentity] name no host.
//
// # Metrics
//
//	inhaul.operation.duration  histogram by inhaul.op, and for a failure error.type,
//	                           inhaul.phase, inhaul.effect and inhaul.diagnosis
//	inhaul.phase.duration      histogram by inhaul.op and inhaul.phase
//	inhaul.retries             counter by inhaul.op and error.type
//	inhaul.pool.connections    by inhaul.state: used, idle or dialing
//	inhaul.pool.operations     by inhaul.state: active or waiting
//	inhaul.tunnels, inhaul.listeners
//	inhaul.pool.dials, inhaul.pool.reuses, inhaul.events.dropped
//
// No label names a host, so a fleet of any size has the same number of series.
// The count of inhaul.operation.duration is the count of outcomes.
package otelrunner
