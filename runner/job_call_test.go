package runner_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func TestJobRefusesBadInput(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		for id, says := range map[string]string{
			"": "empty", "..": "dot", "../x": "slash", "/etc": "slash", "a\nb": "control", "a\x00": "control", "\xff": "UTF-8",
			strings.Repeat("x", 201): "the most is 200",
		} {
			job := runner.Job(r, jobHost, id)
			_, start := job.Start(t.Context(), runner.Shell("true"))
			_, wait := job.Wait(t.Context())
			_, stop := job.Stop(t.Context())
			for _, err := range []error{start, wait, stop, job.Remove(t.Context())} {
				wantError(t, err, "config//not-started", says)
			}
		}
		for says, cmd := range map[string]runner.Command{
			"empty":       {},
			"PTY":         {Shell: "true", PTY: true},
			"follow":      {Shell: "true", Stdout: io.Discard},
			"WithJobUser": {Shell: "true", BecomeUser: "postgres"},
			"negative":    {Shell: "true", Limits: runner.Limits{Idle: -1}},
			"16 MiB":      {Shell: "true", Stdin: bytes.NewReader(make([]byte, transport.MaxJobStdin+1))},
		} {
			_, err := runner.Job(r, jobHost, "j").Start(t.Context(), cmd)
			wantError(t, err, "config//not-started", says)
		}
		_, err := runner.Job(r, jobHost, "j", runner.WithJobReconnect(-1)).Wait(t.Context())
		wantError(t, err, "config//not-started", "WithJobReconnect")
		_, err = runner.Job(r, jobHost, "j").Start(t.Context(), runner.Command{Shell: "true", Stdin: iotest.ErrReader(io.ErrUnexpectedEOF)})
		if wantError(t, err, "local/queue/not-started", "Stdin reader"); fleet.Stats().Dials > 0 {
			t.Error("a host was dialed")
		}
	})
}

func TestJobCallComesBackFromItsCallersStreams(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "work", mem.Reply("one\n"), mem.Sleep(time.Second), mem.Reply("two\n"), mem.Hang())
		job, release := runner.Job(r, jobHost, "j"), make(chan struct{})
		defer close(release)
		blocked, unblock := io.Pipe()
		defer unblock.Close()
		_, err := job.Start(t.Context(), runner.Command{Shell: "work", Stdin: blocked})
		wantError(t, err, "local/queue/not-started", "Stdin reader")

		startJob(t, job, runner.Shell("work"))
		for want, misbehave := range map[string]func(){
			"idle/command/unknown":  func() { <-release },
			"local/command/unknown": func() { panic("oops") },
		} {
			out := &runner.JobOutput{Offset: transport.JobOffset{Stdout: 4}, Stdout: jobWriter(func([]byte) (int, error) { misbehave(); return 0, nil })}
			_, err := job.Follow(t.Context(), out)
			if wantError(t, err, want); out.Offset.Stdout != 4 {
				t.Errorf("the offset is %d, past what was written", out.Offset.Stdout)
			}
		}
		wantJobState(t, job, transport.JobRunning)
	})
}

func TestJobResultKeepsWhatARunWould(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		text := rapid.StringMatching(`[a-z]{0,12}`)
		stdout, stderr, limit := text.Draw(rt, "stdout"), text.Draw(rt, "stderr"), rapid.IntRange(1, 12).Draw(rt, "limit")
		var ran, waited runner.Result
		jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
			fleet.On("*", "work", mem.Reply(stdout), mem.Stderr(stderr))
			job := runner.Job(r, jobHost, "j")
			startJob(t, job, runner.Shell("work"))
			res, _ := job.Wait(t.Context())
			waited = res.Result
			ran, _ = r.Run(t.Context(), jobHost, runner.Shell("work"))
		}, runner.WithCaptureLimit(limit))
		if got, want := fmt.Sprint(waited), fmt.Sprint(ran); got != want {
			rt.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestJobNotifiesItsController(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "work", mem.Sleep(time.Hour), mem.Exit(1))
		job, begin, woken := runner.Job(r, jobHost, "j"), time.Now(), make(chan error, 2)
		startJob(t, job, runner.Shell("work"))
		wake := func(_ runner.JobStatus, err error) { woken <- err }
		job.Notify(t.Context(), wake)()
		if err := <-woken; !errors.Is(err, context.Canceled) {
			t.Errorf("after stop: %v", err)
		}
		defer job.Notify(t.Context(), wake)()
		if wantError(t, <-woken, "exit/command/exited"); time.Since(begin) != time.Hour {
			t.Errorf("woken after %v", time.Since(begin))
		}
	})
}

// A jobAudit is a wrapper that notes every exchange, and can step in after one.
type jobAudit struct {
	runner.Runner
	seen  []string
	after func(transport.JobRequest, error) error
}

func (a *jobAudit) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	text, err := json.Marshal(req)
	a.seen = append(a.seen, fmt.Sprintf("%s %s %+v", req.Verb, text, req))
	reply, failed := a.Runner.Job(ctx, host, req)
	if a.after != nil {
		failed = a.after(req, failed)
	}
	return reply, errors.Join(err, failed)
}

func TestJobIsSeenByAWrapperWithoutItsSecrets(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "work", mem.Stderr("bad token hunter2\n"), mem.Exit(1))
		audit := &jobAudit{Runner: r}
		_, err := runner.Job(audit, jobHost, "j").Run(t.Context(), runner.Command{Shell: "work", Env: transport.Env{"TOKEN": "hunter2"}})
		wantError(t, err, "exit/command/exited", "bad token <redacted>")
		var verbs []string
		for _, line := range audit.seen {
			if verbs = append(verbs, strings.Fields(line)[0]); strings.Contains(line, "hunter2") {
				t.Errorf("the secret is in %s", line)
			}
		}
		if !slices.Equal(verbs, []string{"start", "read", "remove"}) {
			t.Errorf("the wrapper saw %v", verbs)
		}
	})
}

func TestJobStartWhoseAnswerIsLost(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "work", mem.Hang())
		audit := &jobAudit{Runner: r}
		audit.after = func(_ transport.JobRequest, err error) error {
			if len(audit.seen) > 1 {
				return err
			}
			r.Reset()
			fleet.Inject("*", mem.FailAt(transport.PhaseDial, transport.ErrUnreachable)).Times(2)
			return &transport.Error{Kind: transport.ErrLost}
		}
		job := runner.Job(audit, jobHost, "j")
		_, err := job.Start(t.Context(), runner.Shell("work"))
		wantError(t, err, "unreachable/dial/unknown")
		if st := startJob(t, job, runner.Shell("work")); st.State != transport.JobRunning || len(fleet.Calls()) != 1 {
			t.Errorf("the status is %+v, after %d runs", st, len(fleet.Calls()))
		}
	})
}

func TestJobIsNotMistakenForItsSuccessor(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "first", mem.Hang())
		fleet.On("*", "second", mem.Reply("other\n"))
		other := runner.Job(r, jobHost, "j")
		startJob(t, other, runner.Shell("first"))
		audit := &jobAudit{Runner: r}
		audit.after = func(_ transport.JobRequest, err error) error {
			if len(audit.seen) == 1 {
				_, _ = other.Stop(t.Context())
				_ = other.Remove(t.Context())
				startJob(t, other, runner.Shell("second"))
			}
			return err
		}
		var got bytes.Buffer
		_, err := runner.Job(audit, jobHost, "j").Follow(t.Context(), &runner.JobOutput{Stdout: &got})
		if wantError(t, err, "conflict/command/unknown", "another has taken its id"); got.Len() > 0 {
			t.Errorf("the output is %q", got.String())
		}
	})
}

func TestJobsArePrunedByAge(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		for id, step := range map[string]mem.Step{"old": {}, "recent": mem.Sleep(2 * time.Hour), "running": mem.Hang()} {
			fleet.On("*", id, step)
			startJob(t, runner.Job(r, jobHost, id), runner.Shell(id))
		}
		time.Sleep(3 * time.Hour)
		pruned, err := runner.PruneJobs(t.Context(), r, jobHost, 2*time.Hour)
		left, err2 := runner.ListJobs(t.Context(), r, jobHost)
		if errors.Join(err, err2) != nil || len(pruned) != 1 || pruned[0].ID != "old" || len(left) != 2 || left[0].ID != "recent" {
			t.Errorf("pruned %+v, %v; left %+v, %v", pruned, err, left, err2)
		}
	})
}

func TestJobCallLimitsBoundTheCallAndNotTheJob(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "work", mem.Sleep(time.Hour), mem.Reply("0123456789"))
		job := runner.Job(r, jobHost, "j", runner.WithJobCallLimits(runner.Limits{Connect: time.Second, Command: time.Minute, Capture: 4}))

		mute, begin := fleet.Inject("*", mem.HangAt(transport.PhaseBanner)), time.Now()
		if _, err := job.Status(t.Context()); !errors.Is(err, transport.ErrTimeout) || time.Since(begin) != time.Second {
			t.Errorf("Status returned %v after %v", err, time.Since(begin))
		}
		mute.Remove()

		startJob(t, job, runner.Shell("work"))
		if res, err := job.Wait(t.Context()); err != nil || string(res.Stdout) != "0189" {
			t.Errorf("Wait returned %+v, %v", res, err)
		}
	})
}

func TestAClosedRunnerDoesNotSayThatAJobNeverStarted(t *testing.T) {
	jobsInFakeTime(t, func(t *testing.T, fleet *mem.Fleet, r *runner.Client) {
		fleet.On("*", "migrate", mem.Sleep(time.Minute))
		job := runner.Job(r, jobHost, "j")
		startJob(t, job, runner.Shell("migrate"))
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
		_, status := job.Status(t.Context())
		_, wait := job.Wait(t.Context())
		_, stop := job.Stop(t.Context())
		for _, err := range []error{status, wait, stop} {
			if !errors.Is(err, runner.ErrClosed) || transport.ErrorOf(err).Effect != transport.Unknown {
				t.Errorf("got %v", err)
			}
		}
	})
}
