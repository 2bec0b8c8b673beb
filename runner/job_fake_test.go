package runner_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

var jobHost = inventory.Host{Name: "db1"}

// jobsInFakeTime runs a test of jobs on an in-memory fleet.
func jobsInFakeTime(t *testing.T, test func(t *testing.T, fleet *mem.Fleet, r *runner.Client), opts ...runner.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		fleet := mem.New()
		test(t, fleet, newClient(t, append(opts, runner.WithTransport(fleet))...))
	})
}

func startJob(t testing.TB, job *runner.JobHandle, cmd runner.Command) runner.JobStatus {
	t.Helper()
	st, err := job.Start(context.Background(), cmd)
	if err != nil {
		t.Fatalf("Start: %v", err)
	}
	return st
}

func wantJobState(t testing.TB, job *runner.JobHandle, want transport.JobState) {
	t.Helper()
	st, err := job.Status(context.Background())
	if err != nil || st.State != want {
		t.Fatalf("Status returned %+v, %v; want the state %s", st, err, want)
	}
}

// countingSteps print n numbered lines, one after each pause.
func countingSteps(n int, pause time.Duration) (steps []mem.Step, output string) {
	for i := range n {
		line := fmt.Sprintln(i)
		steps, output = append(steps, mem.Sleep(pause), mem.Reply(line)), output+line
	}
	return steps, output
}

func TestJobOutlivesShortContextsAndItsController(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		steps, want := countingSteps(240, time.Minute)
		fleet.On("*", "migrate", steps...)
		var got bytes.Buffer
		out, begin := &runner.JobOutput{Stdout: &got}, time.Now()
		for turn := 0; ; turn++ {
			if turn == 100 {
				_ = r.Close()
				r = newClient(t, runner.WithTransport(fleet))
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			job := runner.Job(r, jobHost, "migrate-42")
			if st, err := job.Start(ctx, runner.Exec("migrate")); err != nil || st.Created != (turn == 0) {
				t.Fatalf("turn %d: Start returned %+v, %v", turn, st, err)
			}
			st, err := job.Follow(ctx, out)
			if cancel(); err == nil && st.State == transport.JobExited {
				break
			}
			if !errors.Is(err, transport.ErrTimeout) || strings.Contains(err.Error(), "stopped") {
				t.Fatalf("turn %d: %v", turn, err)
			}
		}
		if took := time.Since(begin); took != 4*time.Hour || got.String() != want || len(fleet.Calls()) != 1 {
			t.Errorf("after %v and %d runs the output is %q", took, len(fleet.Calls()), got.String())
		}
	})
}

func TestJobIsFollowedThroughAnOutage(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		steps, want := countingSteps(60, 10*time.Second)
		fleet.On("*", "work", append(steps, mem.Stderr("no luck\n"), mem.Exit(3))...)
		time.AfterFunc(65*time.Second, func() {
			fleet.Silence("*")
			time.AfterFunc(2*time.Minute, fleet.Inject("*", mem.HangAt(transport.PhaseDial)).Remove)
		})
		var got bytes.Buffer
		job := runner.Job(r, jobHost, "work")
		res, err := job.Run(t.Context(), runner.Command{Shell: "work", Stdout: &got})
		wantError(t, err, "exit/command/exited", "db1: job work: exit status 3: no luck")
		if got.String() != want || string(res.Stdout) != want || res.ExitCode != 3 || res.Duration != 10*time.Minute {
			t.Errorf("the writer got %q, and the result is %+v", got.String(), res)
		}
		if dials := fleet.Stats().Dials; dials < 3 || len(fleet.Calls()) != 1 {
			t.Errorf("%d dials and %d runs", dials, len(fleet.Calls()))
		}
		wantJobState(t, job, transport.JobAbsent)
	})
}

func TestJobMayCutItsOwnConnection(t *testing.T) {
	for name, cut := range map[string]mem.Step{"closed": mem.DropLink(), "silent": mem.GoSilent()} {
		t.Run(name, func(t *testing.T) {
			jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
				fleet.On("*", "firewall", mem.Reply("a"), mem.Sleep(time.Second), cut, mem.Reply("b"), mem.Sleep(time.Second))
				res, err := runner.Job(r, jobHost, "fw").Run(t.Context(), runner.Shell("firewall"))
				if err != nil || string(res.Stdout) != "ab" || res.Duration > 30*time.Second || fleet.Stats().Dials != 2 {
					t.Errorf("got %+v, %v, with %d dials", res, err, fleet.Stats().Dials)
				}
			})
		})
	}
}

func TestJobLaunchWaitsForItsHost(t *testing.T) {
	for _, down := range []time.Duration{4 * time.Minute, 20 * time.Hour} {
		t.Run(down.String(), func(t *testing.T) {
			var (
				mu      sync.Mutex
				retries []runner.Event
			)
			hooks := runner.Hooks{Retry: func(e runner.Event) { mu.Lock(); defer mu.Unlock(); retries = append(retries, e) }}
			jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
				fleet.Down("*", down)
				begin := time.Now()
				st, err := runner.Job(r, jobHost, "j").Start(t.Context(), runner.Command{Shell: "true", Limits: runner.Limits{WaitForHost: 10 * time.Minute}})
				if took := time.Since(begin); down > 10*time.Minute {
					wantError(t, err, "timeout/dial/not-started", "not reached within 10m0s", "the host is down", "Limits.WaitForHost")
					if took != 10*time.Minute || st.State != "" || len(fleet.Calls()) != 0 {
						t.Errorf("after %v the status is %+v", took, st)
					}
				} else if err != nil || !st.Created || took < down || took > down+10*time.Second {
					t.Errorf("after %v Start returned %+v, %v", took, st, err)
				}
				_ = r.Close()
				if failed := fleet.Stats().Dials - len(fleet.Calls()); len(retries) != failed || failed < 20 {
					t.Errorf("%d events for %d failed attempts", len(retries), failed)
				}
				for i, e := range retries {
					if e.Attempt != i+1 || e.Op != "job start" || !errors.Is(e.Err, transport.ErrUnreachable) {
						t.Fatalf("event %d is %+v", i, e)
					}
				}
			}, runner.WithHooks(hooks))
		})
	}
}

func TestJobOutcomesAreThoseOfARun(t *testing.T) {
	onLock := mem.Diagnosed(transport.Diagnosis{Kind: transport.BlockedOnLock, Detail: "apt waits for a lock"})
	for name, tc := range map[string]struct {
		steps  []mem.Step
		limits runner.Limits
		want   string
		state  transport.JobState
		says   string
	}{
		"exit":      {[]mem.Step{mem.Exit(2)}, runner.Limits{}, "exit/command/exited", transport.JobExited, "exit status 2"},
		"default":   {[]mem.Step{mem.Hang()}, runner.Limits{}, "timeout/command/stopped", transport.JobTimedOut, "still running after 24h0m0s"},
		"idle":      {[]mem.Step{mem.Reply("x"), onLock, mem.Hang()}, runner.Limits{Idle: time.Minute}, "idle/command/stopped", transport.JobTimedOut, "apt waits for a lock"},
		"survivors": {[]mem.Step{mem.LeaveSurvivors(812), mem.Hang()}, runner.Limits{Command: time.Hour}, "timeout/command/survivors", transport.JobTimedOut, "1 process survived"},
		"reboot":    {[]mem.Step{mem.Sleep(time.Minute), mem.GoDown(time.Minute)}, runner.Limits{}, "lost/command/unknown", transport.JobLost, "rebooted"},
	} {
		t.Run(name, func(t *testing.T) {
			jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
				fleet.On("*", "work", tc.steps...)
				cmd, job := runner.Command{Shell: "work", Limits: tc.limits}, runner.Job(r, jobHost, "j")
				startJob(t, job, cmd)
				res, err := job.Wait(t.Context())
				wantError(t, err, tc.want, tc.says)
				if again := startJob(t, job, cmd); res.Status.State != tc.state || again.State != tc.state || len(fleet.Calls()) != 1 {
					t.Errorf("the state is %s and then %s, after %d runs", res.Status.State, again.State, len(fleet.Calls()))
				}
				_, err = r.Run(t.Context(), jobHost, cmd)
				wantError(t, err, tc.want)
			})
		})
	}
}

func TestJobWaitingEnds(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "work", mem.Hang())
		job := runner.Job(r, jobHost, "j", runner.WithJobReconnect(time.Hour))
		if _, err := job.Wait(t.Context()); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("waiting for no job: %v", err)
		}
		startJob(t, job, runner.Shell("work"))
		r.Reset()
		rule := fleet.Inject("*", mem.FailAt(transport.PhaseDial, transport.ErrUnreachable))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := job.Wait(ctx)
		wantError(t, err, "timeout/command/unknown", "last attempt: injected unreachable")
		res, err := job.Wait(t.Context())
		wantError(t, err, "lost/command/unknown", "within 1h0m0s", "WithJobReconnect")
		if res.Duration != time.Hour || res.ExitCode != -1 {
			t.Errorf("the result is %+v", res)
		}

		rule.Remove()
		dials := fleet.Stats().Dials
		rule = fleet.Inject("*", mem.FailAt(transport.PhaseAuth, transport.ErrAuth))
		_, err = job.Wait(t.Context())
		if wantError(t, err, "auth/auth/unknown"); fleet.Stats().Dials != dials+1 {
			t.Error("a refused login was tried again")
		}

		rule.Remove()
		time.AfterFunc(time.Hour, func() { _ = r.Close() })
		if _, err := job.Wait(t.Context()); !errors.Is(err, runner.ErrClosed) || fleet.Stats().Running != 1 {
			t.Errorf("at Close: %v, with %d running", err, fleet.Stats().Running)
		}
	})
}
