package runner_test

import (
	"bytes"
	"context"
	"log/slog"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func TestOutputAfterTheExit(t *testing.T) {
	const ms = time.Millisecond
	late := []mem.Step{mem.Sleep(900 * ms), mem.Reply("a"), mem.Sleep(900 * ms), mem.Reply("b")}
	var chatty []mem.Step
	for range 10 {
		chatty = append(chatty, mem.Sleep(900*ms), mem.Reply("a"))
	}
	daemon := []mem.Step{mem.Hang()}
	for name, tc := range map[string]struct {
		child  []mem.Step
		cmd    runner.Command
		stdout string
		open   bool
		took   time.Duration
	}{
		"no child":            {nil, runner.Command{}, "", false, 0},
		"a child that ends":   {late, runner.Command{}, "ab", false, 1800 * ms},
		"a quiet daemon":      {daemon, runner.Command{}, "", true, time.Second},
		"a chatty daemon":     {chatty, runner.Command{}, "aaaaa", true, 5 * time.Second},
		"drained fully":       {chatty, runner.Command{Drain: transport.DrainFully}, "aaaaaaaaaa", false, 9 * time.Second},
		"not drained":         {late, runner.Command{Drain: transport.DrainNone}, "", true, 0},
		"the command's limit": {daemon, runner.Command{Drain: transport.DrainFully, Limits: runner.Limits{Command: time.Minute}}, "", true, time.Minute},
		"the idle limit":      {late, runner.Command{Limits: runner.Limits{Idle: 500 * ms}}, "", true, 500 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				c := s.client()
				s.fleet.On("web", "x", append([]mem.Step{mem.ExitLeavingChild(3)}, tc.child...)...)
				tc.cmd.Shell = "x"
				check := func(res runner.Result, err error) {
					wantError(s.T, err, "exit/command/exited", "exit status 3")
					wantSame(s, "stdout", string(res.Stdout), tc.stdout)
					wantSame(s, "OutputOpen", res.OutputOpen, tc.open)
					wantSame(s, "duration", res.Duration.Truncate(10*ms), tc.took)
				}
				check(c.Run(s.Context(), s.web, tc.cmd))
				res, err := runner.Job(c, s.web, "j").Run(s.Context(), tc.cmd)
				check(res.Result, err)
				tc.cmd.Prompts = []runner.Prompt{{Pattern: regexp.MustCompile("never")}}
				check(c.Run(s.Context(), s.web, tc.cmd))
			})
		})
	}
}

func TestACancelAfterTheExitLeavesTheExitStatus(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "x", mem.ExitLeavingChild(0), mem.Hang())
		ctx, cancel := context.WithCancel(s.Context())
		wait := s.begin(ctx, s.client(), s.web, runner.Command{Shell: "x", Drain: transport.DrainFully})
		cancel()
		if end := wait(); end.err != nil || end.ExitCode != 0 || !end.OutputOpen {
			s.Errorf("got %+v", end)
		}
	})
}

func TestOutputOpenReachesScriptsLogsAndJournals(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "*run_script*", mem.ExitLeavingChild(0), mem.Hang())
		var log bytes.Buffer
		c := s.client(runner.WithHooks(runner.LogHooks(slog.New(slog.NewTextHandler(&log, nil)))))
		journal, err := runner.OpenJournal(filepath.Join(s.TempDir(), "journal"), "work")
		if err != nil {
			s.Fatal(err)
		}
		defer journal.Close()
		script := func(ctx context.Context, h inventory.Host) (runner.Result, error) {
			return runner.RunScript(ctx, c, h, runner.Script{Source: "daemon &"})
		}
		for _, resumed := range []bool{false, true} {
			for o := range runner.Each(s.Context(), []inventory.Host{s.web}, script, runner.WithJournal(journal)) {
				if o.Err != nil || !o.Value.OutputOpen || o.Resumed != resumed {
					s.Errorf("got %+v", o)
				}
			}
		}
		if err := c.Close(); err != nil || !strings.Contains(log.String(), "output_open=true") {
			s.Errorf("Close gave %v, and the log is %s", err, &log)
		}
	})
}

type jobKeeperStub struct{ connStub }

func (jobKeeperStub) Job(context.Context, transport.JobRequest) (transport.JobReply, error) {
	panic("the driver was given the job")
}

func TestADriverThatDeclaresNothingIsRefusedADrain(t *testing.T) {
	inScene(t, func(s scene) {
		ran := 0
		conn := jobKeeperStub{connStub{run: func(context.Context, transport.Command) (int, error) { ran++; return 0, nil }}}
		c := s.client(runner.WithTransport(dialStub(func(context.Context, inventory.Host) (transport.Conn, error) { return conn, nil })))
		for _, drain := range []transport.Drain{transport.DrainFully, transport.DrainNone} {
			cmd := runner.Command{Shell: "x", Drain: drain}
			wantError(s.T, s.run(c, cmd).err, "config//not-started", "does not support Drain")
			_, err := runner.Job(c, s.web, "j").Start(s.Context(), cmd)
			wantError(s.T, err, "config//not-started", "does not support Drain")
		}
		mustRun(s.T, c, s.web, runner.Shell("x"))
		wantSame(s, "commands that reached the driver", ran, 1)
	})
}

func TestRebootDoesNotWaitForItsCommandsOutput(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "later", mem.ExitLeavingChild(0), mem.Hang())
		_, _ = runner.Reboot(s.Context(), s.client(), s.web, runner.WithRebootCommand(runner.Shell("later")))
		call := s.fleet.Calls()[0]
		wantSame(s, "time in the command", call.End.Sub(call.Start), 0)
	})
}
