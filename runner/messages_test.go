package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func TestAScriptsErrorHidesOnlySecrets(t *testing.T) {
	inScene(t, func(s scene) {
		// "done" is a line of the shell code that runs a script.
		s.fleet.On("db", "*run_script*", mem.Stderr("copy not done\n"), mem.Exit(3))
		_, err := runner.RunScript(s.Context(), s.client(), inventory.Host{Name: "db"}, runner.Script{Source: "echo 'copy not done' >&2; exit 3"})
		wantError(s.T, err, "exit/command/exited", "exit status 3: copy not done")

		s.fleet.On("web", "*run_script*", mem.Stderr("copy not done: hunter22\nfalse\n"), mem.Exit(3))
		_, err = runner.RunScript(s.Context(), s.client(), s.web, runner.Script{Source: "copy\nfalse\n", Env: transport.Env{"TOKEN": "hunter22"}})
		wantError(s.T, err, "exit/command/exited", "exit status 3: copy not done: <redacted> / false")
	})
}

func TestAnExitErrorQuotesEnoughOfStderr(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "cc", mem.Stderr("1\n2\n3\n4\na.c: In function 'main':\na.c:2:3: error: 'x' undeclared\n    2 |   x++;\n\n      |   ^\n"), mem.Exit(1))
		const want = "exit status 1: 3 / 4 / a.c: In function 'main': / a.c:2:3: error: 'x' undeclared / 2 |   x++; / |   ^"
		c := s.client()
		wantError(s.T, s.run(c, runner.Shell("cc")).err, "exit/command/exited", want)
		_, err := runner.Job(c, s.web, "j").Run(s.Context(), runner.Shell("cc"))
		wantError(s.T, err, "exit/command/exited", want)
	})
}

func TestSummaryGroupsAFunctionsOwnErrorsByTheirText(t *testing.T) {
	var s runner.Summary
	check := func(_ context.Context, h inventory.Host) (int, error) {
		if h.Name == "h1" {
			return 0, errors.New("wrong version")
		}
		return 0, fmt.Errorf("disk of %s: full", h.Name)
	}
	outcomesByHost(t, 3, runner.Each(t.Context(), fleetHosts(3), check, runner.WithSummary(&s)))
	const want = "0 succeeded, 3 failed\n  2 local: h[0,2]\n    h0: disk of h0: full\n  1 local: h1\n    h1: wrong version"
	if s.String() != want {
		t.Errorf("got\n%v\nwant\n%s", s, want)
	}
}

// wantOnlyACancel checks that err says nothing of the error that was its context's cause.
func wantOnlyACancel(t *testing.T, err error, outcome string, cause *transport.Error) {
	t.Helper()
	wantError(t, err, outcome)
	if errors.Is(err, cause.Kind) || errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, cause) {
		t.Errorf("%v matches the kind of its cause %v, or does not match the cause", err, cause)
	}
}

func TestACauseThatIsATransportErrorIsOnlyACancel(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		for _, cause := range []*transport.Error{{Kind: transport.ErrLost}, {Host: "db", Kind: transport.ErrTimeout}} {
			cancelAtFirstUse := func() (context.Context, streamStub) {
				ctx, cancel := context.WithCancelCause(t.Context())
				return ctx, func(p []byte) (int, error) { cancel(cause); return len(p), nil }
			}
			limits := runner.Limits{Grace: 10 * time.Second} // for a busy host to confirm
			ctx, stream := cancelAtFirstUse()
			_, err := s.Run(ctx, s.host, runner.Command{Shell: "echo up; sleep 60", Stdout: stream, Limits: limits})
			wantOnlyACancel(t, err, "canceled/command/stopped", cause)

			ctx, stream = cancelAtFirstUse()
			_, err = s.Upload(ctx, s.host, runner.Upload{Reader: stream, Remote: s.output(t, "mktemp -d") + "/endless", Limits: limits})
			wantOnlyACancel(t, err, "canceled/transfer/stopped", cause)

			for o := range runner.Each(ctx, []inventory.Host{s.host}, eachRuns(s, "true")) {
				wantOnlyACancel(t, o.Err, "canceled/queue/not-started", cause)
			}
		}
		if dials := s.Stats().Dials; dials != 1 {
			t.Errorf("%d dials: the link was taken for dead", dials)
		}
	})
}

func TestACommandEndedAtItsFinalPromptDidNotExit(t *testing.T) {
	inScene(t, func(s scene) {
		_, err := s.client(withRun(func(ctx context.Context, cmd transport.Command) (int, error) {
			_, _ = io.WriteString(cmd.Stdout, "> ")
			_, _ = io.WriteString(cmd.Stderr, "more")
			return 0, transport.Interrupted(ctx, transport.PhaseCommand, transport.Unknown)
		})).Run(s.Context(), s.web, runner.Command{
			Raw: true, Prompts: []runner.Prompt{{Pattern: regexp.MustCompile("> $"), Final: true}},
			Stderr: streamStub(func([]byte) (int, error) { return 0, io.ErrClosedPipe }),
		})
		wantError(s.T, err, "local/command/unknown")
	})
}
