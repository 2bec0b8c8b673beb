package otelrunner_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/runner/otelrunner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a Client on a scripted fleet, reporting to the real SDK.
type rig struct {
	*testing.T
	fleet     *mem.Fleet
	client    *runner.Client
	telemetry *otelrunner.Telemetry
	tracers   *sdktrace.TracerProvider
	spans     *tracetest.SpanRecorder
	reader    *sdkmetric.ManualReader
}

func inRig(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{T: t, fleet: mem.New(), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
		r.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
		var err error
		r.telemetry, err = otelrunner.New(otelrunner.WithTracerProvider(r.tracers),
			otelrunner.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))))
		r.check(err)
		r.client, err = runner.New(runner.WithTransport(r.fleet), runner.WithHooks(r.telemetry.Hooks()),
			runner.WithIdleTimeout(90*time.Second), runner.WithQuietAfter(time.Minute), runner.WithWaitForHost(time.Hour))
		r.check(err)
		defer func() { r.check(r.client.Close()) }()
		r.fleet.On("*", "df", mem.Diagnosed(transport.Diagnosis{Kind: transport.BlockedOnMount, Detail: "df is blocked"}), mem.LeaveSurvivors(812), mem.Hang())
		test(r)
	})
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// run runs cmd, and lets the hooks catch up.
func (r rig) run(ctx context.Context, host string, cmd runner.Command) {
	_, _ = r.client.Run(ctx, inventory.Host{Name: host}, cmd)
	time.Sleep(time.Second)
	synctest.Wait()
}

func (r rig) want(what string, got []string, want ...string) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("%s:\n%s\nwant\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// series returns a line for each series whose name starts with prefix.
func (r rig) series(prefix string) []string {
	var all metricdata.ResourceMetrics
	r.check(r.reader.Collect(context.Background(), &all))
	var lines []string
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					lines = append(lines, fmt.Sprintf("%s{%s} %d", m.Name, p.Attributes.Encoded(attribute.DefaultEncoder()), p.Value))
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					lines = append(lines, fmt.Sprintf("%s{%s} %d in %vs", m.Name, p.Attributes.Encoded(attribute.DefaultEncoder()), p.Count, p.Sum))
				}
			}
		}
	}
	slices.Sort(lines)
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func TestSpansOfAStuckCommand(t *testing.T) {
	inRig(t, func(r rig) {
		r.fleet.Inject("*", mem.DelayAt(transport.PhaseAuth, 2*time.Second))
		ctx, parent := r.tracers.Tracer("test").Start(r.Context(), "deploy")
		start := time.Now()
		r.run(ctx, "web17", runner.Shell("df"))

		spans := r.spans.Ended()
		op := spans[len(spans)-1]
		var phases, events, attributes []string
		for _, s := range spans[:len(spans)-1] {
			if phases = append(phases, fmt.Sprint(s.Name(), " ", s.StartTime().Sub(start), "-", s.EndTime().Sub(start))); !s.Parent().Equal(op.SpanContext()) {
				r.Errorf("%s is not a child of the operation", s.Name())
			}
		}
		for _, e := range op.Events() {
			events = append(events, fmt.Sprint(e.Name, " ", e.Time.Sub(start)))
		}
		for _, a := range op.Attributes() {
			attributes = append(attributes, string(a.Key)+"="+a.Value.String())
		}
		r.want("phases", phases, "dial 0s-0s", "banner 0s-0s", "handshake 0s-0s", "auth 0s-2s", "session 2s-2s", "shell 2s-2s", "command 2s-1m37s")
		r.want("events", events, "quiet 1m2s", "kill 1m32s")
		r.want("attributes", attributes, "inhaul.op=run", "error.type=idle", "inhaul.effect=survivors", "inhaul.phase=command", "inhaul.diagnosis=mount",
			"inhaul.host=web17", "inhaul.attempts=1", "inhaul.survivors=[812]", "inhaul.diagnosis.detail=df is blocked")
		if op.Name() != "inhaul run" || !op.Parent().Equal(parent.SpanContext()) || !op.StartTime().Equal(start) || op.EndTime().Sub(start) != 97*time.Second {
			r.Errorf("the operation is %q under %v, from %v to %v", op.Name(), op.Parent().SpanID(), op.StartTime(), op.EndTime())
		}
		if status := op.Status(); status.Code != codes.Error || !strings.Contains(status.Description, "no output for 1m30s") {
			r.Errorf("the status is %+v", status)
		}
	})
}

func TestSpanKeepsTheLatestRetries(t *testing.T) {
	inRig(t, func(r rig) {
		r.fleet.Inject("*", mem.FailAt(transport.PhaseBanner, transport.ErrUnreachable)).Times(50)
		r.run(r.Context(), "web1", runner.Shell("true"))
		op := r.spans.Started()[0]
		if events := op.Events(); op.Status().Code != codes.Unset || len(events) != 32 || !slices.Contains(events[31].Attributes, attribute.Int("inhaul.attempt", 50)) {
			r.Errorf("got %+v with the events %+v", op.Status(), events)
		}
		r.want("retries", r.series("inhaul.retries"), "inhaul.retries{error.type=unreachable,inhaul.op=run} 50")
	})
}

func TestMetricsDoNotGrowWithTheFleet(t *testing.T) {
	inRig(t, func(r rig) {
		r.fleet.On("*", "work", mem.Sleep(2*time.Second))
		r.fleet.On("web1*", "work", mem.Exit(3))
		r.fleet.On("web7", "work", mem.Diagnosed(transport.Diagnosis{Kind: transport.BlockedOnLock, Target: "/web7"}), mem.Hang())
		for i := range 50 {
			ctx, cancel := context.WithCancel(r.Context())
			_, _ = r.client.Run(ctx, inventory.Host{Name: fmt.Sprint("web", i)}, runner.Shell("work"))
			cancel() // before the hook has its turn
		}
		r.check(r.client.Close())
		r.want("outcomes", r.series("inhaul.operation"),
			"inhaul.operation.duration{error.type=exit,inhaul.effect=exited,inhaul.op=run,inhaul.phase=command} 11 in 0s",
			"inhaul.operation.duration{error.type=idle,inhaul.diagnosis=lock,inhaul.effect=stopped,inhaul.op=run,inhaul.phase=command} 1 in 90s",
			"inhaul.operation.duration{inhaul.op=run} 38 in 76s")
		r.want("the command phase", r.series("inhaul.phase.duration{inhaul.op=run,inhaul.phase=c"), "inhaul.phase.duration{inhaul.op=run,inhaul.phase=command} 50 in 166s")
		if all := fmt.Sprint(r.series("")); strings.Contains(all, "web") {
			r.Errorf("a label names a host: %s", all)
		}
	})
}

func TestPoolMetrics(t *testing.T) {
	inRig(t, func(r rig) {
		stop, err := r.telemetry.ObservePool(r.client, attribute.String("zone", "a"))
		r.check(err)
		r.run(r.Context(), "web1", runner.Shell("true"))
		r.run(r.Context(), "web2", runner.Shell("true"))
		go func() { _, _ = r.client.Run(r.Context(), inventory.Host{Name: "web2"}, runner.Shell("df")) }()
		synctest.Wait()
		r.want("the pool", append(r.series("inhaul.pool"), r.series("inhaul.events")...),
			"inhaul.pool.connections{inhaul.state=dialing,zone=a} 0", "inhaul.pool.connections{inhaul.state=idle,zone=a} 1",
			"inhaul.pool.connections{inhaul.state=used,zone=a} 1", "inhaul.pool.dials{zone=a} 2",
			"inhaul.pool.operations{inhaul.state=active,zone=a} 1", "inhaul.pool.operations{inhaul.state=waiting,zone=a} 0",
			"inhaul.pool.reuses{zone=a} 1", "inhaul.events.dropped{zone=a} 0")
		r.check(stop())
		r.want("after stop", r.series("inhaul.pool"))
		if _, err := r.telemetry.ObservePool(nil); err == nil {
			r.Error("a nil Client was accepted")
		}
	})
}

func TestNoSecretInASpanOrAMetric(t *testing.T) {
	inRig(t, func(r rig) {
		const printed = "login-Pl4nted sudo-Pl4nted env-Pl4nted"
		r.fleet.On("*", "fail*", mem.Stderr(printed), mem.Exit(1))
		r.fleet.On("*", "hang*", mem.Reply(printed), mem.Diagnosed(transport.Diagnosis{Kind: transport.BlockedOnInput, Detail: printed}), mem.Hang())
		host := inventory.Host{Name: "web1", Password: inventory.NewSecret("login-Pl4nted")}
		host.Become.Enabled, host.Become.Password = true, inventory.NewSecret("sudo-Pl4nted")
		for _, verb := range []string{"fail ", "hang "} {
			_, _ = r.client.Run(r.Context(), host, runner.Command{Shell: verb + printed, Env: transport.Env{"TOKEN": "env-Pl4nted"}})
		}
		r.check(r.client.Close())
		shown := []string{fmt.Sprint(r.series(""))}
		for _, s := range r.spans.Ended() {
			shown = append(shown, fmt.Sprint(s.Name(), s.Attributes(), s.Events(), s.Status()))
		}
		all := strings.Join(shown, "\n")
		if strings.Contains(all, "Pl4nted") || !strings.Contains(all, "exit status 1: <redacted>") || !strings.Contains(all, `after printing "<redacted>`) {
			r.Error(all)
		}
	})
}

func TestSpanSaysWhetherOutputWasLeftOpen(t *testing.T) {
	for command, want := range map[string]bool{"daemon": true, "true": false} {
		inRig(t, func(r rig) {
			r.fleet.On("*", "daemon", mem.ExitLeavingChild(0), mem.Hang())
			r.run(r.Context(), "web1", runner.Shell(command))
			attributes := r.spans.Started()[0].Attributes()
			if slices.Contains(attributes, attribute.Bool("inhaul.output_open", true)) != want {
				r.Errorf("%s has the attributes %v", command, attributes)
			}
		})
	}
}
