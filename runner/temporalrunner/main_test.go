package temporalrunner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/runner/temporalrunner/internal/devserver"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// patience is how long a test waits for what should take a few seconds.
const patience = 90 * time.Second

// launchLimit is the Work.LaunchTimeout of the tests that wait for it. Their healthy zones
// have to meet it too, on a busy machine.
const launchLimit = 10 * time.Second

func TestMain(m *testing.M) {
	if settings := os.Getenv(workerEnv); settings != "" {
		if err := workerMain(settings); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	lab.Main(m)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		lab.Check(t, err)
		return value
	}
}

func newServer(t testing.TB, database string) *devserver.Server {
	t.Helper()
	s, err := devserver.Start(context.Background(), database)
	if errors.Is(err, devserver.ErrMissing) {
		err = fmt.Errorf("%w: %w", lab.ErrUnavailable, err)
	}
	return must(s, err)(t)
}

// shared is one server for all the tests that are under way. Each has zones of its own.
var shared struct {
	sync.Mutex
	server *devserver.Server
	users  int
}

// sharedServer returns the server's address, and makes t parallel.
func sharedServer(t *testing.T) string {
	t.Helper()
	addr := func() string {
		shared.Lock()
		defer shared.Unlock()
		if shared.users == 0 {
			shared.server = newServer(t, "")
		}
		shared.users++
		return shared.server.Addr
	}()
	t.Cleanup(func() {
		shared.Lock()
		defer shared.Unlock()
		if shared.users--; shared.users == 0 {
			shared.server.Kill()
		}
	})
	t.Parallel()
	return addr
}

// A site is a client of Temporal, and the zones eu and us under names of their own.
type site struct {
	t      testing.TB
	ctx    context.Context
	addr   string
	client client.Client
	inv    *inventory.Inventory
	dir    string // of the sink
	eu, us string
}

func newSite(t testing.TB, addr string) *site {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	t.Cleanup(cancel)
	own := strings.ToLower(rand.Text()[:6])
	s := &site{t: t, ctx: ctx, addr: addr, dir: t.TempDir(), eu: "eu-" + own, us: "us-" + own}
	s.client = s.dial(addr)
	return s
}

func (s *site) dial(addr string) client.Client {
	c := must(devserver.Dial(s.ctx, addr))(s.t)
	s.t.Cleanup(c.Close)
	return c
}

// populate makes the inventory: eu0, us0, eu1 and so on. Each has its name in "name".
func (s *site) populate(eu, us int, host func(name string) inventory.Host) {
	var b inventory.Builder
	for i := range max(eu, us) {
		if name := fmt.Sprint("eu", i); i < eu {
			b.AddHost(host(name), map[string]any{"zone": s.eu, "name": name})
		}
		if name := fmt.Sprint("us", i); i < us {
			b.AddHost(host(name), map[string]any{"zone": s.us, "name": name})
		}
	}
	s.inv = must(b.Build())(s.t)
}

func (s *site) request(work Work) Request {
	return Request{Inventory: s.inv, Pattern: "all", ZoneVar: "zone", HomeZone: s.eu, Work: work}
}

func (s *site) start(work Work) *Handle {
	s.t.Helper()
	return must(Start(s.ctx, s.client, s.request(work)))(s.t)
}

// results waits for the run, and checks that each host has one result, in order.
func (s *site) results(h *Handle) map[string]Result {
	s.t.Helper()
	hosts, results := s.inv.Hosts(), map[string]Result{}
	for res, err := range h.Results(s.ctx, DirSink(s.dir)) {
		lab.Check(s.t, err)
		if i := len(results); i >= len(hosts) || hosts[i].Name != res.Host {
			s.t.Fatalf("result %d is for %s", i, res.Host)
		}
		results[res.Host] = res
	}
	if len(results) != len(hosts) {
		s.t.Fatalf("%d results for %d hosts", len(results), len(hosts))
	}
	return results
}

func (s *site) until(what string, holds func() bool) {
	s.t.Helper()
	for limit := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(limit) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// progress asks until it gets an answer: on a busy server a query can miss its 10 seconds.
func (s *site) progress(h *Handle) (p Progress) {
	s.t.Helper()
	s.until("the run answers a query", func() bool {
		var err error
		p, err = h.Progress(s.ctx)
		return err == nil
	})
	return p
}

func (s *site) untilSucceeded(h *Handle, n int) {
	s.t.Helper()
	s.until(fmt.Sprint(n, " hosts have succeeded"), func() bool { return s.progress(h).Succeeded >= n })
}

// histories returns the run's histories, the last first.
func (s *site) histories(id string) (all []*history.History) {
	s.t.Helper()
	for runID := ""; ; {
		h := new(history.History)
		for events := s.client.GetWorkflowHistory(s.ctx, id, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			h.Events = append(h.Events, must(events.Next())(s.t))
		}
		all = append(all, h)
		if runID = h.Events[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId(); runID == "" {
			return all
		}
	}
}

// A memSite is a site whose hosts are in memory, and whose workers are in this process.
type memSite struct {
	*site
	fleet  *memtransport.Fleet
	runner *runner.Client
}

func newMemSite(t testing.TB, addr string, eu, us int) *memSite {
	s := &memSite{site: newSite(t, addr), fleet: memtransport.New()}
	s.populate(eu, us, func(name string) inventory.Host { return inventory.Host{Name: name} })
	s.runner = must(runner.New(runner.WithTransport(s.fleet)))(t)
	t.Cleanup(func() { lab.Check(t, s.runner.Close()) })
	return s
}

func (s *memSite) config() Config {
	return Config{Runner: s.runner, Inventory: s.inv, Sink: DirSink(s.dir)}
}

// serve starts a worker for each zone.
func (s *memSite) serve(zones ...string) {
	for _, zone := range zones {
		s.worker(s.client, zone, s.config(), nil)
	}
}

// worker starts a worker, and returns the function that stops it.
func (s *memSite) worker(c client.Client, zone string, cfg Config, register func(worker.Worker)) (stop func()) {
	w := worker.New(c, TaskQueue(zone), workerOptions())
	lab.Check(s.t, Register(w, cfg))
	if register != nil {
		register(w)
	}
	lab.Check(s.t, w.Start())
	stop = sync.OnceFunc(w.Stop)
	s.t.Cleanup(stop)
	return stop
}

func workerOptions() worker.Options {
	// The race detector on a busy machine can pass for a deadlock.
	return worker.Options{WorkerStopTimeout: 15 * time.Second, DeadlockDetectionTimeout: time.Minute, StickyScheduleToStartTimeout: time.Second}
}

// starts returns how often command has started on each host.
func (s *memSite) starts(command string) map[string]int {
	counts := map[string]int{}
	for _, call := range s.fleet.Calls() {
		if call.Started && call.Command.String() == command {
			counts[call.Host.Name]++
		}
	}
	return counts
}

// wantStartedOnce checks that "work" has started on so many hosts, and on none twice.
func (s *memSite) wantStartedOnce(hosts int) {
	s.t.Helper()
	const command = "work"
	starts := s.starts(command)
	for host, n := range starts {
		if n != 1 {
			s.t.Errorf("%s ran %d times on %s", command, n, host)
		}
	}
	if len(starts) != hosts {
		s.t.Errorf("%s ran on %d hosts, want %d", command, len(starts), hosts)
	}
}

func (s *memSite) untilRunning(n int) {
	s.t.Helper()
	s.until(fmt.Sprint(n, " jobs are running"), func() bool { return s.fleet.Stats().Running == n })
}

// records counts the job records in the fleet.
func (s *memSite) records() (n int) {
	for _, host := range s.inv.Hosts() {
		n += len(must(runner.ListJobs(s.ctx, s.runner, host))(s.t))
	}
	return n
}

// held returns a step that lasts until release is called.
func held() (step memtransport.Step, release func()) {
	released := make(chan struct{})
	return memtransport.Func(func(ctx context.Context, _ *memtransport.Process) (int, error) {
		select {
		case <-released:
		case <-ctx.Done():
		}
		return 0, nil
	}), sync.OnceFunc(func() { close(released) })
}

func wantSuccess(t testing.TB, res Result, stdout string) {
	t.Helper()
	if res.Err != nil || res.Brief || res.ExitCode != 0 || string(res.Stdout) != stdout {
		t.Errorf("%s: error %v, brief %v, exit code %d, stdout %.80q; want success and %.80q", res.Host, res.Err, res.Brief, res.ExitCode, res.Stdout, stdout)
	}
}

func wantFailure(t testing.TB, res Result, kind transport.Kind, effect transport.Effect, says string) {
	t.Helper()
	if e := res.Err; e == nil {
		t.Errorf("%s succeeded; want %s", res.Host, kind)
	} else if e.Kind != kind || e.Effect != effect || e.Host != res.Host || !strings.Contains(e.Error(), says) {
		t.Errorf("%s: %s, %s, %q; want %s, %s, %q", res.Host, e.Kind, e.Effect, e, kind, effect, says)
	}
}
