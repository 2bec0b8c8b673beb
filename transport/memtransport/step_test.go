package memtransport_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	grace     = 5 * time.Second
	lostAfter = 3 * time.Minute
	command   = transport.PhaseCommand
)

func returning(status int, err error) mem.Step {
	return mem.Func(func(context.Context, *mem.Process) (int, error) { return status, err })
}

func TestSteps(t *testing.T) {
	type steps = []mem.Step
	for _, tt := range []struct {
		name     string
		steps    steps
		cmd      transport.Command
		deadline time.Duration
		want     ending
		running  int           // when Run has returned
		lingers  time.Duration // and for how much longer
	}{
		{name: "no steps", steps: steps{{}}},
		{
			name:  "steps compose",
			steps: steps{mem.Reply("a"), mem.Sleep(time.Minute), mem.Stderr("b"), mem.Reply("c"), mem.Exit(3), mem.Reply("d")},
			want:  ending{Status: 3, Stdout: "ac", Stderr: "b", Took: time.Minute},
		},
		{name: "exit 0 ends the script", steps: steps{mem.Exit(0), mem.Hang()}},
		{
			name: "a terminal merges the streams", cmd: transport.Command{PTY: true},
			steps: steps{mem.Reply("a"), mem.Stderr("b")}, want: ending{Stdout: "ab"},
		},
		{
			name: "four hours", cmd: transport.Command{Limits: transport.Limits{Command: watchdog.Never}},
			steps: steps{mem.Sleep(4 * time.Hour)}, want: ending{Took: 4 * time.Hour},
		},
		{
			name: "a hang ends with the context", deadline: time.Minute, steps: steps{mem.Reply("a"), mem.Hang(), mem.Reply("b")},
			want: ending{Stdout: "a", Kind: transport.ErrTimeout, Phase: command, Effect: transport.Stopped, Took: time.Minute},
		},
		{
			name: "the host applies the command limit", steps: steps{mem.Hang()},
			want: ending{
				Kind: transport.ErrTimeout, Phase: command, Effect: transport.Stopped,
				Limit: 30 * time.Minute, Took: 30*time.Minute + time.Millisecond,
			},
		},
		{
			name: "the client's limit wins a tie", deadline: 30 * time.Minute, steps: steps{mem.Hang()},
			want: ending{Kind: transport.ErrTimeout, Phase: command, Effect: transport.Stopped, Took: 30 * time.Minute},
		},
		{
			name: "ignoring TERM uses the grace period", deadline: time.Second,
			steps: steps{mem.IgnoreTerm(), mem.Sleep(2 * time.Second), mem.Reply("still here"), mem.Hang()},
			want:  ending{Stdout: "still here", Kind: transport.ErrTimeout, Phase: command, Effect: transport.Stopped, Took: time.Second + grace},
		},
		{
			name: "an end during the grace period is no success", deadline: time.Second,
			steps: steps{mem.IgnoreTerm(), mem.Sleep(2 * time.Second)},
			want:  ending{Kind: transport.ErrTimeout, Phase: command, Effect: transport.Stopped, Took: 2 * time.Second},
		},
		{name: "survivors matter only to a kill", steps: steps{mem.LeaveSurvivors(812)}},
		{
			name: "a dropped link", steps: steps{mem.Reply("a"), mem.DropLink(), mem.Reply("b"), mem.Hang()},
			want: ending{Stdout: "a", Kind: transport.ErrLost, Phase: command},
		},
		{name: "a dropped link is never success", steps: steps{mem.DropLink()}, want: ending{Kind: transport.ErrLost, Phase: command}},
		{
			name: "the host's grace period outlasts a dropped link", steps: steps{mem.IgnoreTerm(), mem.DropLink(), mem.Hang()},
			want: ending{Kind: transport.ErrLost, Phase: command}, running: 1, lingers: grace,
		},
		{
			name: "LeaveRunning outlasts a dropped link", cmd: transport.Command{LeaveRunning: true},
			steps: steps{mem.DropLink(), mem.Reply("a"), mem.Sleep(time.Minute)},
			want:  ending{Kind: transport.ErrLost, Phase: command}, running: 1, lingers: time.Minute,
		},
		{
			name: "but not its command limit", cmd: transport.Command{LeaveRunning: true}, steps: steps{mem.DropLink(), mem.Hang()},
			want: ending{Kind: transport.ErrLost, Phase: command}, running: 1, lingers: 30*time.Minute + time.Millisecond,
		},
		{
			name: "silence", steps: steps{mem.Sleep(time.Second), mem.GoSilent(), mem.Reply("a"), mem.Hang()},
			want: ending{Kind: transport.ErrLost, Phase: command, Limit: lostAfter, Took: time.Second + lostAfter},
		},
		{
			name: "silence hides the exit", cmd: transport.Command{Limits: transport.Limits{LostAfter: time.Second}},
			steps: steps{mem.GoSilent(), mem.Exit(0)},
			want:  ending{Kind: transport.ErrLost, Phase: command, Limit: time.Second, Took: time.Second},
		},
		{
			name: "a cancel does not cross a silent link", deadline: time.Second, steps: steps{mem.GoSilent(), mem.Hang()},
			want:    ending{Kind: transport.ErrTimeout, Phase: command, Took: time.Second + grace + transport.Settle},
			running: 1, lingers: lostAfter - time.Second - grace - transport.Settle,
		},
		{
			name: "nothing ends a raw command", cmd: transport.Command{Raw: true}, deadline: time.Second,
			steps: steps{mem.Sleep(time.Hour), mem.Reply("a")},
			want:  ending{Kind: transport.ErrTimeout, Phase: command, Took: time.Second}, running: 1, lingers: time.Hour - time.Second,
		},
		{
			name: "going down ends everything", cmd: transport.Command{LeaveRunning: true},
			steps: steps{mem.IgnoreTerm(), mem.GoDown(time.Minute), mem.Hang()}, want: ending{Kind: transport.ErrLost, Phase: command},
		},
		{name: "a Func's zero goes on", steps: steps{returning(0, nil), mem.Reply("a")}, want: ending{Stdout: "a"}},
		{name: "a Func's status", steps: steps{returning(7, nil), mem.Reply("a")}, want: ending{Status: 7}},
		{name: "a Func's error", steps: steps{returning(0, io.EOF)}, want: ending{Kind: transport.ErrLocal, Phase: command}},
		{
			name: "a Func's own Error", steps: steps{returning(0, &transport.Error{Kind: transport.ErrFile, Effect: transport.NotStarted})},
			want: ending{Kind: transport.ErrFile, Effect: transport.NotStarted},
		},
		{
			name: "a Func that ignores its context", deadline: time.Second,
			steps: steps{mem.Func(func(context.Context, *mem.Process) (int, error) {
				time.Sleep(time.Minute)
				return 0, nil
			})},
			want:    ending{Kind: transport.ErrTimeout, Phase: command, Took: time.Second + grace + transport.Settle},
			running: 1, lingers: time.Minute - time.Second - grace - transport.Settle,
		},
	} {
		bubble(t, tt.name, func(t *testing.T, fleet *mem.Fleet) {
			fleet.On("*", "work", tt.steps...)
			ctx, cmd := t.Context(), tt.cmd
			if cmd.Shell = "work"; tt.deadline > 0 {
				ctx = within(t, tt.deadline)
			}
			_ = expect(ctx, t, dial(t, fleet, "web1"), cmd, tt.want)
			expectRunning(t, fleet, tt.running)
			if tt.lingers > 0 {
				sleep(tt.lingers - 1)
				expectRunning(t, fleet, 1)
				sleep(1)
				expectRunning(t, fleet, 0)
			}
		})
	}
}

func TestAbandonedCommandsHoldNoGoroutine(t *testing.T) {
	// The bubble fails if one is left.
	bubble(t, "raw", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("*", "*", mem.Hang())
		_, _ = run(within(t, time.Second), dial(t, fleet, "switch"), transport.Command{Shell: "show", Raw: true})
		expectRunning(t, fleet, 1)
	})
}

func TestSurvivors(t *testing.T) {
	bubble(t, "pids", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("*", "df", mem.LeaveSurvivors(812, 813), mem.Hang())
		err := expect(within(t, time.Second), t, dial(t, fleet, "web1"), sh("df"),
			ending{Kind: transport.ErrTimeout, Phase: command, Effect: transport.Survivors, Took: time.Second + grace})
		if e, ok := errors.AsType[*transport.Error](err); !ok || !slices.Equal(e.Survivors, []int{812, 813}) {
			t.Errorf("got %#v, want the survivors 812 and 813", err)
		}
	})
}

func TestFuncThatDoesNotReturn(t *testing.T) {
	for name, leave := range map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		bubble(t, name, func(t *testing.T, fleet *mem.Fleet) {
			fleet.On("*", "*", mem.Func(func(context.Context, *mem.Process) (int, error) {
				leave()
				return 0, nil
			}))
			err := expect(t.Context(), t, dial(t, fleet, "web1"), sh("x"), ending{Kind: transport.ErrLocal, Phase: command})
			if _, ok := errors.AsType[*watchdog.PanicError](err); !ok {
				t.Errorf("got %v, want a PanicError", err)
			}
			expectRunning(t, fleet, 0)
		})
	}
}

func TestLostLinkIsNotEndOfInput(t *testing.T) {
	for name, lose := range map[string]mem.Step{"dropped": mem.DropLink(), "silent": mem.GoSilent()} {
		bubble(t, name, func(t *testing.T, fleet *mem.Fleet) {
			fleet.On("*", "*", lose, mem.ReadStdin(), mem.Func(func(context.Context, *mem.Process) (int, error) {
				t.Error("the script saw the end of its input")
				return 0, nil
			}))
			stdin, _ := io.Pipe()
			got, _ := run(t.Context(), dial(t, fleet, "web1"), transport.Command{Shell: "x", Stdin: stdin, LeaveRunning: true})
			if got.Kind != transport.ErrLost {
				t.Errorf("got %+v, want a lost link", got)
			}
			sleep(0)
			expectRunning(t, fleet, 0)
		})
	}
}
