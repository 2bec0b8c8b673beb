package temporalrunner

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"google.golang.org/protobuf/proto"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/runner/temporalrunner/internal/child"
	"github.com/inhaul/inhaul/runner/temporalrunner/internal/devserver"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

const (
	// workerEnv makes the test binary a worker, and holds its workerSettings.
	workerEnv = "INHAUL_TEST_WORKER"

	password = "planted-password-91c4"
	token    = "planted-token-5be2"
	perZone  = 4
)

type workerSettings struct{ Temporal, Zone, Inventory, KnownHosts, Sink, Files string }

func workerMain(settings string) error {
	var s workerSettings
	if err := json.Unmarshal([]byte(settings), &s); err != nil {
		return err
	}
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	inv, err := inventory.Load(ctx, []string{s.Inventory})
	if err != nil {
		return err
	}
	ssh, err := sshtransport.New(sshtransport.WithKnownHosts(s.KnownHosts))
	if err != nil {
		return err
	}
	defer ssh.Close()
	r, err := runner.New(runner.WithTransport(ssh))
	if err != nil {
		return err
	}
	defer r.Close()
	c, err := devserver.Dial(ctx, s.Temporal)
	if err != nil {
		return err
	}
	defer c.Close()
	w := worker.New(c, TaskQueue(s.Zone), workerOptions())
	cfg := Config{Runner: r, Inventory: inv, Sink: DirSink(s.Sink)}
	if s.Files != "" {
		root, err := os.OpenRoot(s.Files)
		if err != nil {
			return err
		}
		defer root.Close()
		cfg.Files = root.FS()
	}
	if err := Register(w, cfg); err != nil {
		return err
	}
	if err := w.Start(); err != nil {
		return err
	}
	<-ctx.Done()
	w.Stop()
	return nil
}

// A realSite has an OpenSSH server for each zone, and workers that are processes. Only
// a zone's own workers have its address and password.
type realSite struct {
	*site
	servers map[string]*lab.Server // by zone
	files   string                 // the directory that the next worker may upload from, if any
}

func newRealSite(t *testing.T, addr string) *realSite {
	s := &realSite{site: newSite(t, addr), servers: map[string]*lab.Server{}}
	s.populate(perZone, perZone, func(name string) inventory.Host { return inventory.Host{Name: name} })
	for _, zone := range []string{s.eu, s.us} {
		s.servers[zone] = lab.Start(t, lab.Options{Password: password, Sudo: lab.SudoPassword, Shell: lab.Dash})
	}
	return s
}

func (s *realSite) worker(zone, sink string) *child.Process {
	server := s.servers[zone]
	path := filepath.Join(s.t.TempDir(), "hosts.ini")
	var hosts strings.Builder
	for i := range perZone {
		fmt.Fprintf(&hosts, "%s%d name=%[1]s%[2]d ansible_host=%s ansible_port=%d ansible_user=%s ansible_password=%s ansible_become_password=%[6]s token=%s\n",
			zone[:2], i, server.Address, server.Port, server.User, password, token)
	}
	lab.Check(s.t, os.WriteFile(path, []byte(hosts.String()), 0o600))
	settings := must(json.Marshal(workerSettings{s.addr, zone, path, server.KnownHosts(s.t), sink, s.files}))(s.t)
	cmd := exec.Command(must(os.Executable())(s.t))
	var output bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), workerEnv+"="+string(settings)), &output, &output
	p := must(child.Start(cmd))(s.t)
	s.t.Cleanup(func() {
		if p.Kill(); output.Len() > 0 {
			s.t.Errorf("a worker of %s printed:\n%s", zone, &output)
		}
	})
	return p
}

// heldWork notes each start, and then waits for release, except on eu0 and us0. So in
// each zone one host finishes, two run and one waits for its turn.
func heldWork() Work {
	return Work{
		Command: runner.Shell(`echo "$NAME" >>ran; case $NAME in *0) ;; *) until [ -e go ]; do sleep 0.2; done;; esac; echo "done $NAME"`),
		EnvVars: map[string]string{"NAME": "name"}, Concurrency: 2, WorkerLostAfter: 4 * time.Second,
	}
}

func (s *realSite) release() {
	for _, server := range s.servers {
		lab.Check(s.t, os.WriteFile(filepath.Join(server.Home(), "go"), nil, 0o644))
	}
}

// ran returns a name for each time that a command has started, sorted.
func (s *realSite) ran() (names []string) {
	for _, server := range s.servers {
		log, _ := os.ReadFile(filepath.Join(server.Home(), "ran")) // absent until the first
		names = append(names, strings.Fields(string(log))...)
	}
	slices.Sort(names)
	return names
}

func (s *realSite) untilRan(n int) {
	s.t.Helper()
	s.until(fmt.Sprint(n, " commands have started"), func() bool { return len(s.ran()) >= n })
}

func (s *realSite) wantEachRanOnce() {
	s.t.Helper()
	if got, want := strings.Join(s.ran(), " "), "eu0 eu1 eu2 eu3 us0 us1 us2 us3"; got != want {
		s.t.Errorf("the commands that started were %s, want %s", got, want)
	}
}

func (s *realSite) wantAllDone(h *Handle) {
	s.t.Helper()
	for name, res := range s.results(h) {
		wantSuccess(s.t, res, "done "+name+"\n")
	}
	s.wantEachRanOnce()
}

func TestKilledWorkerLosesNothingAndRepeatsNothing(t *testing.T) {
	s := newRealSite(t, sharedServer(t))
	doomed := s.worker(s.eu, s.dir) // it has the workflow too
	s.worker(s.us, s.dir)
	h := s.start(heldWork())
	s.untilRan(6)
	doomed.Kill()
	s.worker(s.eu, s.dir)
	s.release()
	s.wantAllDone(h)
	for _, history := range s.histories(h.ID()) {
		replay(t, history)
	}
}

func TestServerRestartLosesNothingAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	server := newServer(t, filepath.Join(t.TempDir(), "temporal.db"))
	t.Cleanup(server.Kill)
	s := newRealSite(t, server.Addr)
	for _, zone := range []string{s.eu, s.eu, s.us} {
		s.worker(zone, s.dir)
	}
	work := heldWork()
	h := s.start(work)
	s.untilRan(6)

	// The jobs end while the server is down, which lasts until the workers count as lost.
	server.Kill()
	s.release()
	time.Sleep(work.WorkerLostAfter)
	lab.Check(t, server.Revive(s.ctx))
	s.wantAllDone(h)
}

func TestStoppedWorkerLeavesItsJobsRunning(t *testing.T) {
	s := newRealSite(t, sharedServer(t))
	s.worker(s.eu, s.dir)
	leaving := s.worker(s.us, s.dir)
	work := heldWork()
	work.WorkerLostAfter = 30 * time.Second // a busy server can lose the next shard on its way
	h := s.start(work)
	s.untilRan(6)
	lab.Check(t, leaving.Process.Signal(syscall.SIGTERM))
	<-leaving.Exited
	s.servers[s.us].WaitProcess(t, "sleep 0.2")
	s.worker(s.us, s.dir)
	s.release()
	s.wantAllDone(h)

	handedOver := slices.ContainsFunc(s.histories(h.ID())[0].Events, func(e *history.HistoryEvent) bool {
		var r report
		lab.Check(t, converter.GetDefaultDataConverter().FromPayloads(e.GetActivityTaskCompletedEventAttributes().GetResult(), &r))
		return strings.ContainsAny(r.Marks, string([]mark{returnedBegun, returnedInDoubt}))
	})
	if !handedOver {
		t.Error("the worker stopped without handing its jobs over")
	}
}

func TestCancelLeavesNoProcessEvenIfTheWorkerIsDead(t *testing.T) {
	s := newRealSite(t, sharedServer(t))
	eu, doomed := s.worker(s.eu, s.dir), s.worker(s.us, s.dir)
	work := heldWork()
	work.Command = runner.Shell(`echo "began $NAME"; setsid sleep 1000 & echo "$NAME" >>ran; sleep 1000`)
	h := s.start(work)
	s.untilRan(4)
	doomed.Kill()
	lab.Check(t, h.Cancel(s.ctx))
	us := s.worker(s.us, s.dir)

	for name, res := range s.results(h) {
		if !slices.Contains(s.ran(), name) {
			wantFailure(t, res, transport.ErrCanceled, transport.NotStarted, "the run was canceled")
			continue
		}
		wantFailure(t, res, transport.ErrCanceled, transport.Stopped, "the run was canceled")
		if want := "began " + name + "\n"; string(res.Stdout) != want {
			t.Errorf("%s printed %q, want %q", name, res.Stdout, want)
		}
	}
	if ran := s.ran(); len(ran) != 4 {
		t.Errorf("the commands that started were %v, want four", ran)
	}
	for _, server := range s.servers {
		if left := server.Find(t, "sleep 1000"); len(left) > 0 {
			t.Errorf("the run has ended, and left %v", left)
		}
	}
	// What remains is the workers' idle sessions.
	eu.Kill()
	us.Kill()
	for _, server := range s.servers {
		server.WaitNoProcesses(t)
	}
}

func TestMissingZoneFailsOnTimeWhileTheOthersFinish(t *testing.T) {
	s := newRealSite(t, sharedServer(t))
	for _, zone := range []string{s.eu, s.eu, s.us} {
		s.worker(zone, s.dir)
	}
	s.release()
	s.wantAllDone(s.start(heldWork())) // the workers are up
	for _, server := range s.servers {
		lab.Check(t, os.Remove(filepath.Join(server.Home(), "ran")))
	}

	var b inventory.Builder
	for i := range 100 { // many times the concurrency, and the limit is still spent once
		b.AddHost(inventory.Host{Name: fmt.Sprint("ap", i)}, map[string]any{"zone": "ap"})
	}
	for _, host := range s.inv.Hosts() {
		b.AddHost(host, host.Vars())
	}
	s.inv = must(b.Build())(t)
	work := heldWork()
	work.LaunchTimeout = launchLimit
	began := time.Now()
	h := s.start(work)
	s.until("the zone has failed", func() bool { return s.progress(h).Failed == 100 })
	if took := time.Since(began); took < work.LaunchTimeout || took > work.LaunchTimeout+20*time.Second {
		t.Errorf("the zone failed after %v, with a limit of %v", took, work.LaunchTimeout)
	}
	for name, res := range s.results(h) {
		if res.Zone == "ap" {
			wantFailure(t, res, transport.ErrTimeout, transport.NotStarted, "no worker on the task queue inhaul-ap within 10s (Work.LaunchTimeout)")
		} else {
			wantSuccess(t, res, "done "+name+"\n")
		}
	}
	s.wantEachRanOnce()
}

func TestHistoryHoldsNoSecretAndNoOutput(t *testing.T) {
	s := newRealSite(t, sharedServer(t))
	s.worker(s.eu, s.dir)
	s.worker(s.us, s.dir)
	// The starter has a password too, which it has no business sending.
	s.populate(1, 1, func(name string) inventory.Host {
		return inventory.Host{Name: name, Password: inventory.NewSecret(password)}
	})
	cmd := runner.Shell(`id -un; echo "$TOKEN"; seq 500000; sleep 1.5; echo "denied: $TOKEN" | tr a-z A-Z >&2; [ "$NAME" = eu0 ]`)
	cmd.BecomeUser = lab.OtherUser
	h := s.start(Work{Command: cmd, EnvVars: map[string]string{"TOKEN": "token", "NAME": "name"}})

	results := s.results(h)
	if res := results["eu0"]; res.Err != nil || !res.Truncated || len(res.Stdout) != 1<<20 || !bytes.HasPrefix(res.Stdout, []byte("other\n"+token+"\n1\n")) {
		t.Errorf("eu0: error %v, truncated %v, %d bytes: %.60q", res.Err, res.Truncated, len(res.Stdout), res.Stdout)
	}
	// In capitals no redaction knows it, so the message has to stay out of the history.
	wantFailure(t, results["us0"], transport.ErrExit, transport.Exited, strings.ToUpper(token))

	history := bytes.ToLower(must(proto.Marshal(s.histories(h.ID())[0]))(t))
	if !bytes.Contains(history, []byte("seq 500000")) {
		t.Error("the scan does not even find the command")
	}
	for _, text := range []string{password, token, "499999"} {
		if bytes.Contains(history, []byte(text)) {
			t.Errorf("the history holds %q", text)
		}
	}
	if len(history) > 64<<10 {
		t.Errorf("the history has %d bytes", len(history))
	}
	for _, server := range s.servers {
		if left := server.MustRun(t, "find /home/other/.inhaul -name 'temporal-*'"); left != "" {
			t.Errorf("records were left:\n%s", left)
		}
	}
}
