package runner_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/localtransport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func TestRebootWaitsForANewBootID(t *testing.T) {
	t.Parallel()
	var answers, refusals atomic.Int32
	count := runner.Hooks{Result: func(e runner.Event) {
		if errors.Is(e.Err, transport.ErrAuth) {
			refusals.Add(1)
		} else if e.Op == "job boot" && e.Err == nil {
			answers.Add(1)
		}
	}}
	// The host's shutdown only takes note; the test does the rest.
	const shutdown = "#!/bin/sh\necho \"$*\" >>/home/lab/asked\n"
	l := startJobLab(t, lab.Options{Files: map[string]string{"/usr/local/bin/shutdown": shutdown}}, runner.WithHooks(count))
	if found := mustRun(t, l.r, l.host, runner.Shell("command -v shutdown")); found != "/usr/local/bin/shutdown\n" {
		t.Fatalf("the host's shutdown is %q", found)
	}
	done := make(chan error, 1)
	go func() {
		_, err := runner.Reboot(jobContext(t), l.r, l.host, runner.WithRebootCheck(runner.Shell("touch checked")))
		done <- err
	}()

	eventually(t, "the old system has answered twice more", func() bool { return answers.Load() >= 3 })
	if err := errors.Join(l.Restart("DenyUsers lab"), l.Reboot()); err != nil {
		t.Fatal(err)
	}
	eventually(t, "a login is refused", func() bool { return refusals.Load() > 0 })
	if len(done) > 0 {
		t.Fatalf("Reboot has returned %v already", <-done)
	}
	if err := errors.Join(l.Restart("DenyUsers nobody"), <-done); err != nil || l.file("asked") != "-r now\n" {
		t.Errorf("got %v, after shutdown was given %q", err, l.file("asked"))
	}
	if _, err := os.Stat(filepath.Join(l.Home(), "checked")); err != nil {
		t.Errorf("the check has not run: %v", err)
	}
}

func TestRebootOutcomes(t *testing.T) {
	for name, tc := range map[string]struct {
		steps       []mem.Step
		want, says  string
		least, most time.Duration
	}{
		"slow to go down": {steps: []mem.Step{mem.DropLink(), mem.Sleep(time.Minute), mem.GoDown(time.Minute)}, least: 2 * time.Minute, most: 130 * time.Second},
		"goes silent":     {steps: []mem.Step{mem.GoSilent(), mem.GoDown(time.Minute)}, least: time.Minute, most: 70 * time.Second},
		"refuses":         {steps: []mem.Step{mem.Stderr("not root\n"), mem.Exit(1)}, want: "exit/command/exited", says: "not root"},
		"never goes down": {want: "timeout/command/unknown", says: "not back within 10m0s (WithRebootTimeout); last attempt: the old system still answers", least: 10 * time.Minute, most: 10 * time.Minute},
		"never comes up":  {steps: []mem.Step{mem.GoDown(time.Hour)}, want: "timeout/command/unknown", says: "the host is down", least: 10 * time.Minute, most: 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
				fleet.On("*", "restart", tc.steps...)
				took, err := runner.Reboot(t.Context(), r, jobHost, runner.WithRebootCommand(runner.Exec("restart")))
				if tc.want != "" {
					wantError(t, err, tc.want, tc.says)
				} else if err != nil {
					t.Error(err)
				}
				if took < tc.least || took > tc.most || len(fleet.Calls()) != 1 {
					t.Errorf("it took %v and %d commands", took, len(fleet.Calls()))
				}
			})
		})
	}
}

func TestRebootWaitsForItsCheck(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "healthy")
		fleet.On("*", "healthy", mem.Exit(1)).Times(3)
		took, err := runner.Reboot(t.Context(), r, jobHost, runner.WithRebootCheck(runner.Exec("healthy")))
		if err != nil || took < 30*time.Second || len(fleet.Calls()) != 5 {
			t.Errorf("got %v after %v and %d commands", err, took, len(fleet.Calls()))
		}
	})
}

// A rebootSpy runs no command, and can claim a boot id.
type rebootSpy struct {
	runner.Runner
	t      *testing.T
	bootID string
}

func (s rebootSpy) Run(_ context.Context, _ inventory.Host, cmd runner.Command) (runner.Result, error) {
	s.t.Errorf("Reboot would have run %q", cmd)
	return runner.Result{}, &transport.Error{Kind: transport.ErrSkipped, Effect: transport.NotStarted}
}

func (s rebootSpy) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	if s.bootID != "" {
		return transport.JobReply{BootID: s.bootID}, nil
	}
	return s.Runner.Job(ctx, host, req)
}

func TestRebootRefusesThisMachine(t *testing.T) {
	t.Parallel()
	local := rebootSpy{Runner: newClient(t, runner.WithTransport(localtransport.New())), t: t}
	for name, tc := range map[string]struct {
		r    runner.Runner
		host inventory.Host
	}{
		"a local host":      {rebootSpy{t: t, bootID: "other"}, inventory.Host{Name: "a", Connection: inventory.Local}},
		"a local transport": {local, inventory.Host{Name: "a"}},
		"the same kernel":   {rebootSpy{Runner: local, t: t, bootID: hostjob.OwnBootID()}, inventory.Host{Name: "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := runner.Reboot(t.Context(), tc.r, tc.host, runner.WithRebootCommand(runner.Shell("true")))
			wantError(t, err, "config//not-started", "this machine")
		})
	}
}
