package temporalrunner

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// BenchmarkFleet runs a 100 ms command on 40,000 in-memory hosts: with a local Each,
// and on Temporal with two zones, three workers and the default sink. It fails if that
// takes over twice as long, or if a history has 10,000 events.
func BenchmarkFleet(b *testing.B) {
	const hosts = 40_000
	for _, concurrency := range []int{64, 200} {
		b.Run(fmt.Sprint("concurrency=", concurrency), func(b *testing.B) {
			server := newServer(b, "")
			b.Cleanup(server.Kill)
			s := newMemSite(b, server.Addr, hosts/2, hosts/2)
			s.ctx = b.Context()
			s.fleet.StopRecording()
			s.fleet.On("*", "work", memtransport.Sleep(100*time.Millisecond), memtransport.Reply("ok\n"))
			s.serve(s.eu, s.eu, s.us)
			cmd := runner.Shell("work")

			began := time.Now()
			run := func(ctx context.Context, host inventory.Host) (runner.Result, error) {
				return s.runner.Run(ctx, host, cmd)
			}
			for o := range runner.Each(s.ctx, s.inv.Hosts(), run, runner.WithConcurrency(concurrency)) {
				lab.Check(b, o.Err)
			}
			local := time.Since(began)

			var h *Handle
			for b.Loop() {
				h = s.start(Work{Command: cmd, Concurrency: concurrency / 2})
				must(h.Wait(s.ctx))(b)
			}
			took := b.Elapsed() / time.Duration(b.N)

			for _, res := range s.results(h) {
				wantSuccess(b, res, "ok\n")
			}
			histories := s.histories(h.ID())
			var events, largest int
			for _, history := range histories {
				events = max(events, len(history.Events))
				for _, e := range history.Events {
					largest = max(largest, proto.Size(e))
				}
			}
			ratio := took.Seconds() / local.Seconds()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(local.Seconds(), "local-s")
			b.ReportMetric(took.Seconds(), "temporal-s")
			b.ReportMetric(ratio, "ratio")
			b.ReportMetric(float64(len(histories)), "histories")
			b.ReportMetric(float64(events), "max-events")
			b.ReportMetric(float64(largest)/1024, "max-event-KiB")
			if ratio > 2 || events >= 10_000 {
				b.Errorf("%v against %v locally, with up to %d events in a history", took, local, events)
			}
		})
	}
}
