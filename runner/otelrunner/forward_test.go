package otelrunner_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

var web1 = inventory.Host{Name: "web1"}

func discard(c net.Conn) { _, _ = io.Copy(io.Discard, c) }

func TestStartListenAndTheWaitsEachGiveASpan(t *testing.T) {
	inRig(t, func(r rig) {
		r.fleet.Serve("*", "tcp", "db:5432", discard)
		ctx, parent := r.tracers.Tracer("test").Start(r.Context(), "deploy")
		seen := 0
		wantSpan := func(call, want string) {
			r.Helper()
			time.Sleep(time.Second)
			synctest.Wait()
			var got []string
			for _, span := range r.spans.Ended()[seen:] {
				seen++
				if span.Parent().SpanID() != parent.SpanContext().SpanID() {
					continue
				}
				line := span.Name()
				for _, a := range span.Attributes() {
					if a.Key == "inhaul.address" {
						line = span.Name() + " at " + a.Value.AsString()
					}
				}
				got = append(got, line)
			}
			r.want("the spans of "+call, got, want)
		}

		p, err := runner.Start(ctx, r.client, web1, runner.Shell("true"))
		r.check(err)
		_, err = p.Wait()
		r.check(err)
		wantSpan("Start", "inhaul run")

		l, err := runner.Listen(ctx, r.client, web1, "tcp", "127.0.0.1:8080")
		r.check(err)
		r.check(l.Close())
		wantSpan("Listen", "inhaul listen at tcp 127.0.0.1:8080")

		r.check(runner.WaitForPort(ctx, r.client, web1, "tcp", "db:5432", time.Minute))
		wantSpan("WaitForPort", "inhaul tunnel at tcp db:5432")

		_, err = runner.WaitForCommand(ctx, r.client, web1, runner.Shell("true"), time.Minute)
		r.check(err)
		wantSpan("WaitForCommand", "inhaul run")
	})
}

func TestSignalResizeDropIdentityAndShutdownEachGiveASpan(t *testing.T) {
	inRig(t, func(r rig) {
		r.fleet.On("*", "top", mem.Hang())
		ctx, parent := r.tracers.Tracer("test").Start(r.Context(), "session")
		ann := inventory.Host{Name: "web1", Identity: "ann"}
		p, err := runner.Start(r.Context(), r.client, ann, runner.Command{Shell: "top", PTY: true})
		r.check(err)
		r.check(p.Resize(ctx, runner.Size{Columns: 100, Rows: 30}))
		r.check(p.Signal(ctx, transport.SIGWINCH))
		r.client.DropIdentity("ann")
		<-p.Done()
		_ = p.Signal(ctx, transport.SIGTERM)

		_, err = runner.Start(r.Context(), r.client, web1, runner.Shell("top"))
		r.check(err)
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		_ = r.client.Shutdown(ctx)

		var got []string
		for _, span := range r.spans.Ended() {
			if name, ok := strings.CutPrefix(span.Name(), "inhaul "); ok && name != "run" {
				attributes := attribute.NewSet(span.Attributes()...)
				host, _ := attributes.Value("inhaul.host")
				kind, _ := attributes.Value("error.type")
				got = append(got, fmt.Sprintf("%s on %q for %v: error %q, child %v", name, host.AsString(),
					span.EndTime().Sub(span.StartTime()), kind.AsString(), span.Parent().SpanID() == parent.SpanContext().SpanID()))
			}
		}
		r.want("spans", got,
			`resize on "web1" for 0s: error "", child true`,
			`signal on "web1" for 0s: error "", child true`,
			`drop identity on "" for 0s: error "", child false`,
			`signal on "web1" for 0s: error "conflict", child true`,
			`shutdown on "" for 1m0s: error "timeout", child true`)
	})
}

func TestOpenTunnelsAndListenersAreCounted(t *testing.T) {
	inRig(t, func(r rig) {
		r.fleet.Serve("*", "tcp", "db:5432", discard)
		_, err := r.telemetry.ObservePool(r.client)
		r.check(err)
		want := func(series string) {
			r.Helper()
			r.want("open", append(r.series("inhaul.tunnels"), r.series("inhaul.listeners")...), strings.Split(series, ", ")...)
		}
		l, err := r.client.Listen(r.Context(), web1, "tcp", "127.0.0.1:8080")
		r.check(err)
		open := []io.Closer{l}
		for range 2 {
			c, err := r.client.Tunnel(r.Context(), web1, "tcp", "db:5432")
			r.check(err)
			open = append(open, c)
		}
		want("inhaul.tunnels{} 2, inhaul.listeners{} 1")
		for _, c := range open {
			r.check(c.Close())
		}
		want("inhaul.tunnels{} 0, inhaul.listeners{} 0")
	})
}
