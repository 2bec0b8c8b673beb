package temporalrunner

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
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

// A memorySink keeps results in memory, so that the disk does not pace a benchmark.
type memorySink struct{ results sync.Map }

func (m *memorySink) Put(_ context.Context, res Result) error {
	m.results.LoadOrStore(res.Host, res)
	return nil
}

func (m *memorySink) Get(_ context.Context, _, host string) (Result, error) {
	if res, ok := m.results.Load(host); ok {
		return res.(Result), nil
	}
	return Result{}, fs.ErrNotExist
}

// twice is a gRPC interceptor that sends each signal two times, side by side.
func twice(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if signal, ok := request.(*workflowservice.SignalWorkflowExecutionRequest); ok {
		second := proto.CloneOf(signal)
		second.RequestId += "-2"
		var sending sync.WaitGroup
		defer sending.Wait()
		sending.Go(func() { _ = invoke(ctx, method, second, new(workflowservice.SignalWorkflowExecutionResponse), conn) })
	}
	return invoke(ctx, method, request, reply, conn, opts...)
}

// BenchmarkManyShards has 400 senders signal one workflow, each with a host that ends
// in every second. Temporal fails a workflow task during which over 100 events arrive.
// A run packs its hosts into 200 shards, and only shards that are nearly done take it
// up to 400, so here each of 200 sends every signal twice.
//
// It fails if the run does not end within five minutes, if a host does not run exactly
// once, or if a history has 10,000 events.
func BenchmarkManyShards(b *testing.B) {
	const zones, hosts = 2, maxShards * shardSlots
	server := newServer(b, "")
	b.Cleanup(server.Kill)
	s := newMemSite(b, server.Addr, hosts/zones, hosts/zones)
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(b.Context(), 5*time.Minute)
	defer cancel()
	s.fleet.StopRecording()
	var begun atomic.Int64
	s.fleet.On("*", "work", memtransport.Func(func(ctx context.Context, _ *memtransport.Process) (int, error) {
		begun.Add(1)
		sleep(ctx, 10*time.Second+rand.N(shardSlots*time.Second))
		return 0, nil
	}))
	lab.Check(b, s.runner.Close())
	s.runner = must(runner.New(runner.WithTransport(s.fleet), runner.WithMultiplex(runner.Multiplex{MaxConns: 2 * hosts})))(b)
	cfg := s.config()
	cfg.Sink = new(memorySink)
	c := must(client.DialContext(s.ctx, client.Options{
		HostPort: server.Addr, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(twice)}},
	}))(b)
	b.Cleanup(c.Close)
	s.worker(c, s.eu, cfg, nil)
	s.worker(c, s.us, cfg, nil)

	h := s.start(Work{Command: runner.Shell("work"), Concurrency: hosts / zones})
	progress, err := h.Wait(s.ctx)
	if err != nil || progress.Succeeded != hosts || begun.Load() != hosts {
		b.Errorf("%d commands began, and the run gave %+v, %v", begun.Load(), progress, err)
	}
	b.StopTimer()

	s.ctx = b.Context()
	histories := s.histories(h.ID())
	var longest, signals, peak, forced int
	perSecond := map[int64]int{}
	for _, history := range histories {
		longest = max(longest, len(history.Events))
		for _, e := range history.Events {
			if second := e.EventTime.GetSeconds(); e.EventType == enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED {
				signals++
				perSecond[second]++
				peak = max(peak, perSecond[second])
			}
			if e.GetWorkflowTaskFailedEventAttributes().GetCause() == enums.WORKFLOW_TASK_FAILED_CAUSE_FORCE_CLOSE_COMMAND {
				forced++
			}
		}
	}
	b.ReportMetric(float64(len(histories)), "histories")
	b.ReportMetric(float64(longest), "max-events")
	b.ReportMetric(float64(signals), "signals")
	b.ReportMetric(float64(peak), "max-signals/s")
	b.ReportMetric(float64(forced), "overrun-tasks")
	if longest >= 10_000 {
		b.Errorf("a history has %d events, with up to %d signals a second and %d overrun tasks", longest, peak, forced)
	}
}
