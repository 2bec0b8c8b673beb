package otelrunner_test

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/runner/otelrunner"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func Example() {
	spans := tracetest.NewSpanRecorder()
	telemetry, err := otelrunner.New(otelrunner.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	if err != nil {
		panic(err)
	}
	r, err := runner.New(runner.WithTransport(memtransport.New()), runner.WithHooks(telemetry.Hooks()))
	if err != nil {
		panic(err)
	}
	if _, err := r.Run(context.Background(), inventory.Host{Name: "web1"}, runner.Shell("true")); err != nil {
		panic(err)
	}
	_ = r.Close() // delivers the last events

	for _, span := range spans.Started() {
		fmt.Println(span.Name())
	}
	// Output:
	// inhaul run
	// dial
	// banner
	// handshake
	// auth
	// session
	// shell
	// command
}
