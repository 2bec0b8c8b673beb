package temporalrunner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func TestResultsAreThoseOfALocalRun(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 9, 1)
	s.fleet.On("*", "work", memtransport.Reply("fine\n"))
	s.fleet.On("eu1", "work", memtransport.Reply("half\n"), memtransport.Stderr("broken\n"), memtransport.Exit(3))
	s.fleet.On("eu2", "work", memtransport.Hang())
	s.fleet.On("eu3", "work", memtransport.LeaveSurvivors(812), memtransport.Hang())
	s.fleet.Inject("eu4", memtransport.FailAt(transport.PhaseAuth, transport.ErrAuth))
	s.fleet.Inject("eu5", memtransport.FailAt(transport.PhaseDial, transport.ErrUnreachable))
	s.fleet.Inject("eu6", memtransport.HangAt(transport.PhaseBanner))
	s.fleet.Inject("eu7", memtransport.FailAt(transport.PhaseHandshake, transport.ErrHostKey))
	s.fleet.Inject("eu8", memtransport.HangAt(transport.PhaseShell))
	s.serve(s.eu, s.us)
	cmd := runner.Shell("work")
	cmd.Limits = runner.Limits{Connect: time.Second, Start: time.Second, Command: time.Second, Grace: 100 * time.Millisecond}
	h := s.start(Work{Command: cmd})

	describe := func(e *transport.Error, exitCode int) string {
		if e == nil {
			return fmt.Sprint("success ", exitCode)
		}
		return fmt.Sprintln(e.Kind, e.Phase, e.Effect, exitCode, e.ExitCode)
	}
	results, brief := s.results(h), map[string]Result{}
	for res, err := range h.Results(s.ctx, DirSink(t.TempDir())) {
		lab.Check(t, err)
		brief[res.Host] = res
	}
	run := func(ctx context.Context, host inventory.Host) (runner.Result, error) {
		return s.runner.Run(ctx, host, cmd)
	}
	for o := range runner.Each(s.ctx, s.inv.Hosts(), run) {
		want := describe(transport.ErrorOf(o.Err), o.Value.ExitCode)
		res := results[o.Host.Name]
		if got := describe(res.Err, res.ExitCode); got != want || res.Brief || string(res.Stdout) != string(o.Value.Stdout) || string(res.Stderr) != string(o.Value.Stderr) {
			t.Errorf("%s: %s with %q and %q; locally %s with %q and %q", o.Host, got, res.Stdout, res.Stderr, want, o.Value.Stdout, o.Value.Stderr)
		}
		if res = brief[o.Host.Name]; describe(res.Err, res.ExitCode) != want || !res.Brief {
			t.Errorf("%s without its sink: %+v; locally %s", o.Host, res, want)
		}
	}
	want := Progress{Hosts: 10, Succeeded: 2, Failed: 8, Wave: 1, Waves: 1, Done: true}
	if got := must(Attach(s.client, h.ID()).Progress(s.ctx))(t); got != want {
		t.Errorf("progress is %+v, want %+v", got, want)
	}
	lab.Check(t, h.Cancel(s.ctx)) // too late, and no error

	for _, e := range s.histories(h.ID())[0].Events {
		if a := e.GetActivityTaskScheduledEventAttributes(); a != nil && (a.GetRetryPolicy().GetMaximumAttempts() == 0 ||
			min(a.ScheduleToStartTimeout.AsDuration(), a.StartToCloseTimeout.AsDuration(), a.ScheduleToCloseTimeout.AsDuration(), a.HeartbeatTimeout.AsDuration()) == 0) {
			t.Errorf("an activity lacks a limit: %v", a)
		}
		if a := e.GetWorkflowExecutionStartedEventAttributes(); a != nil && (a.RetryPolicy != nil ||
			min(a.WorkflowExecutionTimeout.AsDuration(), a.WorkflowRunTimeout.AsDuration(), a.WorkflowTaskTimeout.AsDuration()) == 0) {
			t.Errorf("the workflow lacks a limit: %v", a)
		}
	}
}

func TestWavesAndThresholdSpanTheZones(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 6, 6)
	s.fleet.On("*", "work", memtransport.Sleep(50*time.Millisecond))
	s.fleet.On("us0", "work", memtransport.Sleep(300*time.Millisecond), memtransport.Exit(1))
	fail, letFail := held()
	defer letFail()
	s.fleet.On("eu2", "work", fail, memtransport.Exit(1))
	s.serve(s.eu, s.us)
	h := s.start(Work{Command: runner.Shell("work"), Waves: []runner.WaveSize{{Hosts: 2}, {Percent: 34}}, MaxFailures: new(1)})
	s.until("the second wave has begun", func() bool { return len(s.starts("work")) >= 6 })
	letFail()

	results := s.results(h)
	for _, host := range s.inv.Hosts()[6:] {
		wantFailure(t, results[host.Name], transport.ErrSkipped, transport.NotStarted, "more hosts failed than the 1 that the run tolerates (Work.MaxFailures)")
	}
	s.wantStartedOnce(6)
	calls := s.fleet.Calls()
	for _, first := range calls[:2] {
		for _, second := range calls[2:] {
			if !strings.HasSuffix(first.Host.Name, "0") || second.Start.Before(first.End) {
				t.Errorf("%s began before %s had ended", second.Host, first.Host)
			}
		}
	}
	if p := must(h.Wait(s.ctx))(t); p.Succeeded != 4 || p.Failed != 2 || p.Skipped != 6 || p.Waves != 4 || !strings.HasPrefix(p.Halted, "more hosts failed") {
		t.Errorf("progress is %+v", p)
	}
	if n := s.records(); n != 0 {
		t.Errorf("%d records were left", n)
	}
}

func TestThresholdLetsHostsInFlightFinish(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 8, 8)
	hold, release := held()
	defer release()
	fail, letFail := held()
	defer letFail()
	s.fleet.On("*", "work", hold, memtransport.Reply("ok"))
	s.fleet.On("eu0", "work", fail, memtransport.Exit(1))
	s.serve(s.eu, s.us)
	h := s.start(Work{Command: runner.Shell("work"), Concurrency: 2, MaxFailures: new(0)})
	s.untilRunning(4)
	letFail()
	s.until("the rest are skipped", func() bool { return s.progress(h).Skipped == 12 })
	release()

	results := s.results(h)
	for _, name := range []string{"eu1", "us0", "us1"} {
		wantSuccess(t, results[name], "ok")
	}
	s.wantStartedOnce(4)
	keep(t, "v1-threshold", s.histories(h.ID())[0])
}

// A slowSink takes its time over a failure, and calls storing as it begins.
type slowSink struct {
	Sink
	storing func()
}

func (s slowSink) Put(ctx context.Context, res Result) error {
	if res.Err != nil {
		s.storing()
		time.Sleep(3 * heartbeatInterval)
	}
	return s.Sink.Put(ctx, res)
}

func TestSlowSinkLetsNoHostPastTheThreshold(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 8, 0)
	fail, letFail := held()
	defer letFail()
	hold, release := held()
	defer release()
	s.fleet.On("*", "work", hold)
	s.fleet.On("eu0", "work", fail, memtransport.Exit(1))
	cfg := s.config()
	cfg.Sink = slowSink{cfg.Sink, release}
	s.worker(s.client, s.eu, cfg, nil)
	h := s.start(Work{Command: runner.Shell("work"), Concurrency: 2, MaxFailures: new(0)})
	s.untilRunning(2)
	letFail()
	must(h.Wait(s.ctx))(t)
	s.wantStartedOnce(2)
}

func TestStuckHostHoldsOnlyItsOwnSlot(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 30, 0)
	var mu sync.Mutex
	var now, peak int
	count := func(by int) memtransport.Step {
		return memtransport.Func(func(context.Context, *memtransport.Process) (int, error) {
			mu.Lock()
			defer mu.Unlock()
			now += by
			peak = max(peak, now)
			return 0, nil
		})
	}
	s.fleet.On("*", "work", count(1), memtransport.Sleep(20*time.Millisecond), count(-1))
	// The first two keep their shard from ending, with other shards still to come.
	s.fleet.On("eu0", "work", count(1), memtransport.Hang())
	s.fleet.On("eu1", "work", count(1), memtransport.Hang())
	s.fleet.On("eu29", "work", count(1), memtransport.Hang())
	s.serve(s.eu)
	h := s.start(Work{Command: runner.Shell("work"), Concurrency: 3})
	s.untilSucceeded(h, 27)
	s.untilRunning(3)
	lab.Check(t, h.Cancel(s.ctx))

	wantFailure(t, s.results(h)["eu0"], transport.ErrCanceled, transport.Stopped, "the run was canceled")
	mu.Lock()
	defer mu.Unlock()
	if peak != 3 {
		t.Errorf("%d hosts were in flight at once, want 3", peak)
	}
	history := s.histories(h.ID())[0]
	if last := history.Events[len(history.Events)-1].EventType; last != enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED {
		t.Errorf("the workflow ended with %v", last)
	}
	keep(t, "v1-canceled", history)
}

func TestTimeoutStopsTheJobs(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 2, 0)
	s.fleet.On("*", "work", memtransport.Hang())
	s.serve(s.eu)
	results := s.results(s.start(Work{Command: runner.Shell("work"), Concurrency: 1, Timeout: launchLimit}))
	wantFailure(t, results["eu0"], transport.ErrTimeout, transport.Stopped, "the run did not end within 10s (Work.Timeout)")
	wantFailure(t, results["eu1"], transport.ErrTimeout, transport.NotStarted, "the run did not end within 10s (Work.Timeout)")
	if n := s.fleet.Stats().Running; n != 0 {
		t.Errorf("%d jobs are still running", n)
	}
}

func TestRunContinuesAsNewWhileAJobRuns(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 20, 20)
	hold, release := held()
	defer release()
	s.fleet.On("*", "work", memtransport.Reply("ok"))
	s.fleet.On("us0", "work", hold, memtransport.Reply("ok"))
	s.serve(s.eu, s.us)
	p := must(s.request(Work{Command: runner.Shell("work"), Concurrency: 2, Waves: []runner.WaveSize{{Hosts: 36}, {Hosts: 2}}}).plan())(t)
	p.Events = 30
	h := must(start(s.ctx, s.client, s.eu, s.eu, p))(t)
	s.untilSucceeded(h, 35)
	if len(s.histories(h.ID())) < 2 {
		t.Error("the run waits for the job before it continues as new")
	}
	release()

	for _, res := range s.results(h) {
		wantSuccess(t, res, "ok")
	}
	s.wantStartedOnce(40)
	if n := s.records(); n != 0 {
		t.Errorf("%d records were left", n)
	}
	histories := s.histories(h.ID())
	for _, history := range histories {
		replay(t, history)
	}
	keep(t, "v1-continued", histories[len(histories)-2])
}

func TestExecuteInAWorkflowOfOnesOwn(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 1, 2)
	s.fleet.On("*", "build", memtransport.Reply("built"))
	s.fleet.On("*", "serve", memtransport.Hang())
	own := func(ctx workflow.Context) (all []Result, _ error) {
		if _, err := Execute(ctx, s.us, []string{"us0", "us0"}, Work{Command: runner.Shell("build")}); !errors.Is(err, transport.ErrConfig) {
			return nil, fmt.Errorf("a repeated host gave %w", err)
		}
		for _, command := range []string{"build", "build", "serve"} {
			results, err := Execute(ctx, s.us, []string{"us0", "us1"}, Work{Command: runner.Shell(command)})
			if all = append(all, results...); errors.Is(err, workflow.ErrCanceled) != (command == "serve") {
				return nil, fmt.Errorf("%s gave %w", command, err)
			}
		}
		return all, nil
	}
	s.worker(s.client, s.eu, s.config(), func(w worker.Worker) { w.RegisterWorkflowWithOptions(own, workflow.RegisterOptions{Name: "own"}) })
	s.serve(s.us)
	run := must(s.client.ExecuteWorkflow(s.ctx, client.StartWorkflowOptions{TaskQueue: TaskQueue(s.eu)}, "own"))(t)
	s.until("both serve", func() bool { return len(s.starts("serve")) == 2 })
	lab.Check(t, s.client.CancelWorkflow(s.ctx, run.GetID(), ""))

	var results []Result
	lab.Check(t, run.Get(s.ctx, &results))
	if len(results) != 6 || s.starts("build")["us0"] != 2 || s.fleet.Stats().Running != 0 {
		t.Fatalf("results %+v, builds %v, fleet %+v", results, s.starts("build"), s.fleet.Stats())
	}
	for _, res := range results[:4] {
		wantSuccess(t, must(DirSink(s.dir).Get(s.ctx, res.Run, res.Host))(t), "built")
	}
	for _, res := range results[4:] {
		wantFailure(t, res, transport.ErrCanceled, transport.Stopped, "")
	}
}

// A pickySink refuses eu0's result for good, eu1's once, and panics at eu2's.
type pickySink struct {
	Sink
	refused atomic.Bool
}

func (p *pickySink) Put(ctx context.Context, res Result) error {
	if res.Host == "eu2" {
		panic("no room")
	}
	if res.Host == "eu0" || res.Host == "eu1" && !p.refused.Swap(true) {
		return errors.New("no room")
	}
	return p.Sink.Put(ctx, res)
}

func TestRecordStaysUntilTheResultIsStored(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 3, 0)
	s.fleet.On("*", "work", memtransport.Reply("ok"))
	cfg := s.config()
	cfg.Sink = &pickySink{Sink: cfg.Sink}
	s.worker(s.client, s.eu, cfg, nil)
	h := s.start(Work{Command: runner.Shell("work")})

	results := s.results(h)
	wantSuccess(t, results["eu1"], "ok")
	for _, name := range []string{"eu0", "eu2"} {
		host, _ := s.inv.Host(name)
		res := results[name]
		if kept, err := runner.Job(s.runner, host, res.Job).Wait(s.ctx); res.Err != nil || !res.Brief || err != nil || string(kept.Stdout) != "ok" {
			t.Errorf("%s has the result %+v, and on the host %q, %v", name, res, kept.Stdout, err)
		}
	}
	if p := must(h.Wait(s.ctx))(t); p.Succeeded != 3 || p.Unstored != 2 || s.records() != 2 {
		t.Errorf("progress is %+v, with %d records", p, s.records())
	}
	s.wantStartedOnce(3)
}

type panickyRunner struct{ runner.Runner }

func (p panickyRunner) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	if host.Name == "us2" {
		panic("the wrapper is broken")
	}
	return p.Runner.Job(ctx, host, req)
}

func TestWorkerFailsOnlyTheHostsItCannotServe(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 2, 4)
	s.fleet.On("*", "work", memtransport.Reply("ok"))
	var known, asked inventory.Builder
	known.AddHost(inventory.Host{Name: "eu0"}, nil)
	eu, us, whole := s.config(), s.config(), s.inv
	eu.Inventory = must(known.Build())(t)
	us.Runner, us.Inventory, us.Resolve = panickyRunner{s.runner}, nil, func(_ context.Context, name string) (inventory.Host, error) {
		switch host, _ := whole.Host(name); name {
		case "us0":
			return host, errors.New("the vault is sealed")
		case "us1":
			panic("the resolver is broken")
		default:
			return host, nil
		}
	}
	s.worker(s.client, s.eu, eu, nil)
	s.worker(s.client, s.us, us, nil)
	for _, host := range whole.Hosts() {
		asked.AddHost(host, host.Vars())
	}
	asked.AddHost(inventory.Host{Name: "localhost"}, map[string]any{"zone": s.eu})
	s.inv = must(asked.Build())(t)

	results := s.results(s.start(Work{Command: runner.Shell("work"), EnvVars: map[string]string{"NAME": "name"}}))
	wantFailure(t, results["eu0"], transport.ErrConfig, transport.NotStarted, `Work.EnvVars["NAME"]`)
	wantFailure(t, results["eu1"], transport.ErrConfig, transport.NotStarted, "the worker's inventory does not list eu1")
	wantFailure(t, results["localhost"], transport.ErrConfig, transport.NotStarted, "does not list localhost")
	wantFailure(t, results["us0"], transport.ErrConfig, transport.NotStarted, "the vault is sealed")
	wantFailure(t, results["us1"], transport.ErrConfig, transport.NotStarted, "the resolver is broken")
	wantFailure(t, results["us2"], transport.ErrLocal, transport.Unknown, "the wrapper is broken")
	wantSuccess(t, results["us3"], "ok")
}
