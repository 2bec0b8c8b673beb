package runner_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

// everyHook returns hooks that all call fn, with their names.
func everyHook(fn func(hook string, e runner.Event)) runner.Hooks {
	as := func(hook string) func(runner.Event) { return func(e runner.Event) { fn(hook, e) } }
	return runner.Hooks{Start: as("start"), Phase: as("phase"), Retry: as("retry"), Kill: as("kill"), Quiet: as("quiet"), Result: as("result")}
}

// eventsOf runs cmd, and returns a line for each event and the last event itself.
func eventsOf(ctx context.Context, s scene, cmd runner.Command, opts ...runner.Option) (lines []string, last runner.Event) {
	c := s.client(append(opts, runner.WithHooks(everyHook(func(hook string, e runner.Event) {
		line := fmt.Sprintf("%v %s %s #%d", e.Age.Truncate(time.Second), hook, e.Phase, e.Attempt)
		if e.Quiet > 0 {
			line += fmt.Sprintf(" %v %q", e.Quiet, e.LastLine)
		}
		if known, ok := errors.AsType[*transport.Error](e.Err); ok {
			line += " " + string(known.Kind)
		} else if errors.Is(e.Err, context.DeadlineExceeded) {
			line += " limit"
		}
		lines, last = append(lines, line), e
	})))...)
	_, _ = c.Run(ctx, s.web, cmd)
	_ = c.Close()
	return lines, last
}

func TestEventsTellAnOperationsCourse(t *testing.T) {
	inScene(t, func(s scene) {
		type key struct{}
		s.fleet.Inject("web", mem.FailAt(transport.PhaseBanner, transport.ErrUnreachable)).Times(1)
		s.fleet.On("*", "backup", mem.Sleep(50*time.Second), mem.Reply("copying\n"), mem.IgnoreTerm(), mem.Hang())
		start := time.Now()
		lines, last := eventsOf(context.WithValue(s.Context(), key{}, "mine"), s, runner.Shell("backup"),
			runner.WithQuietAfter(time.Minute), runner.WithIdleTimeout(150*time.Second), runner.WithWaitForHost(time.Minute))

		var phases []transport.Phase
		for _, p := range last.Phases {
			phases = append(phases, p.Phase)
		}
		var told []transport.Phase
		lines = slices.DeleteFunc(lines, func(line string) bool {
			fields := strings.Fields(line)
			if fields[1] == "phase" {
				told = append(told, transport.Phase(fields[2]))
			}
			return fields[1] == "phase"
		})
		want := []string{
			"0s start  #1", "0s retry banner #1 unreachable",
			`1m50s quiet command #2 1m0s "copying"`, `2m50s quiet command #2 2m0s "copying"`,
			"3m20s kill command #2 limit", "3m25s result command #2 idle",
		}
		if !slices.Equal(lines, want) {
			s.Errorf("got\n%s\nwant\n%s", strings.Join(lines, "\n"), strings.Join(want, "\n"))
		}
		wantSame(s, "the phases", fmt.Sprint(told), "[dial banner dial banner handshake auth session shell command]")
		wantSame(s, "the result's phases", fmt.Sprint(phases), fmt.Sprint(told))
		if last.ID != 1 || last.Host != "web" || last.Op != "run" || !last.Time.Equal(start.Add(last.Age)) || last.Context.Value(key{}) != "mine" {
			s.Errorf("the result is %+v", last)
		}
	})
}

func TestEventsOfACallThatKillsNothing(t *testing.T) {
	for name, tt := range map[string]struct {
		cmd  runner.Command
		last string
	}{
		"success":   {runner.Shell("work"), "1m0s result command #1"},
		"bad input": {runner.Shell(""), "0s result  #1 config"},
		"raw":       {runner.Command{Shell: "hang", Raw: true}, "30m0s result command #1 timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				lines, _ := eventsOf(s.Context(), s, tt.cmd)
				if lines[0] != "0s start  #1" || lines[len(lines)-1] != tt.last || strings.Contains(fmt.Sprint(lines), "kill") {
					s.Errorf("got %q", lines)
				}
			})
		})
	}
}

func TestResultKeepsTheFirstAndLatestPhases(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", mem.FailAt(transport.PhaseBanner, transport.ErrUnreachable)).Times(400)
		start := time.Now()
		_, last := eventsOf(s.Context(), s, runner.Shell("true"), runner.WithWaitForHost(24*time.Hour))
		if p := last.Phases; last.Err != nil || len(p) != 256 || !p[0].Start.Equal(start) || p[255].Phase != transport.PhaseCommand {
			s.Errorf("%d phases, from %+v to %+v: %v", len(p), p[0], p[len(p)-1], last.Err)
		}
	})
}

func TestSlowHookDelaysNoRunAndNoOtherHook(t *testing.T) {
	inScene(t, func(s scene) {
		var slow, quick int
		c := s.client(
			runner.WithHooks(runner.Hooks{Result: func(runner.Event) { time.Sleep(time.Hour); slow++ }}),
			runner.WithHooks(runner.Hooks{Result: func(runner.Event) { quick++ }}))
		start := time.Now()
		for range 3 {
			mustRun(s, c, s.web, runner.Shell("true"))
		}
		wantSame(s, "the runs' time", time.Since(start), 0)
		time.Sleep(time.Second)
		synctest.Wait()
		wantSame(s, "results that the quick hook had", quick, 3)
		time.Sleep(3 * time.Hour)
		synctest.Wait()
		wantSame(s, "results that the slow hook had", slow, 3)
		wantSame(s, "drops", c.Stats().DroppedEvents, 0)
	})
}

func TestBlockedHookLosesPhasesFirstAndEveryLossIsCounted(t *testing.T) {
	inScene(t, func(s scene) {
		const runs = 5000
		s.fleet.StopRecording()
		all, got := map[string]int{}, map[string]int{}
		release := make(chan struct{})
		c := s.client(
			runner.WithHooks(everyHook(func(hook string, _ runner.Event) { all[hook]++ })),
			runner.WithHooks(everyHook(func(hook string, _ runner.Event) { <-release; got[hook]++ })))
		for range runs {
			mustRun(s, c, s.web, runner.Shell("true"))
			time.Sleep(time.Millisecond)
		}
		close(release)
		_ = c.Close()
		lost := all["start"] - got["start"] + all["phase"] - got["phase"]
		if dropped := c.Stats().DroppedEvents; lost == 0 || dropped != int64(lost) || all["start"] != runs || got["result"] != runs {
			s.Errorf("got %v of %v, and %d drops were counted", got, all, dropped)
		}
	})
}

func TestCloseReportsABlockedHook(t *testing.T) {
	inScene(t, func(s scene) {
		release := make(chan struct{})
		defer close(release)
		c := s.unclosed(runner.WithHooks(runner.Hooks{Result: func(runner.Event) { <-release }}))
		for range 3 {
			mustRun(s, c, s.web, runner.Shell("true"))
			time.Sleep(time.Second)
		}
		start := time.Now()
		err := c.Close()
		if took := time.Since(start); !errors.Is(err, watchdog.ErrAbandoned) || !strings.Contains(err.Error(), "event hook") || took > 2*time.Second {
			s.Errorf("after %v: %v", took, err)
		}
		wantSame(s, "drops", c.Stats().DroppedEvents, 2)
		if got := c.Snapshot(); len(got) != 1 || !got[0].Abandoned || got[0].Op != "event hook" {
			s.Errorf("the snapshot is %+v", got)
		}
	})
}

// While events wait for a hook, they must not keep what their commands printed.
func TestWaitingEventsHoldNoOutput(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.StopRecording()
		s.fleet.On("*", "dump", mem.Reply(strings.Repeat("x", 1<<20)))
		release := make(chan struct{})
		defer close(release)
		c := s.client(runner.WithHooks(everyHook(func(string, runner.Event) { <-release })))
		heap := func() int64 {
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			return int64(m.HeapAlloc)
		}
		before := heap()
		for range 64 {
			mustRun(s, c, s.web, runner.Shell("dump"))
		}
		if grown := heap() - before; grown > 12<<20 {
			s.Errorf("the heap grew by %d MiB", grown>>20)
		}
	})
}

func TestPanicInAHookIsThatHostsError(t *testing.T) {
	inScene(t, func(s scene) {
		results := 0
		c := s.unclosed(runner.WithHooks(runner.Hooks{
			Phase: func(e runner.Event) {
				if e.Host == "web1" && e.Phase == transport.PhaseCommand {
					panic("bad hook")
				}
			},
			Result: func(runner.Event) { results++ },
		}))
		other := s.begin(s.Context(), c, nthHost(2), runner.Shell("work"))
		_, err := c.Run(s.Context(), nthHost(1), runner.Shell("hang"))
		wantError(s, err, "local/command/stopped", "event hook", "panic: bad hook")
		wantSame(s, "the other host's error", other().err, nil)
		if p, ok := errors.AsType[*watchdog.PanicError](c.Close()); !ok || p.Value != "bad hook" || results != 2 {
			s.Errorf("Close gave %v after %d results", c.Close(), results)
		}
	})
}

func TestCloseReportsAHookThatEndedItsGoroutine(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.unclosed(runner.WithHooks(runner.Hooks{Start: func(runner.Event) { runtime.Goexit() }}))
		mustRun(s, c, s.web, runner.Shell("work"))
		wantError(s, c.Close(), "local//unknown", "event hook", "exited without returning")
	})
}

func TestLogHooks(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", mem.FailAt(transport.PhaseDial, transport.ErrUnreachable)).Times(1)
		s.fleet.On("*", "df", mem.Reply("Filesystem\x1b\n"), mem.Diagnosed(deadMount()), mem.Hang())
		var warnings, everything bytes.Buffer
		logTo := func(b *bytes.Buffer, level slog.Level) runner.Option {
			return runner.WithHooks(runner.LogHooks(slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{
				Level: level,
				ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
					if a.Key == slog.TimeKey || a.Key == "age" { // a retry's pause is random
						return slog.Attr{}
					}
					return a
				},
			}))))
		}
		c := s.client(logTo(&warnings, slog.LevelInfo), logTo(&everything, slog.LevelDebug),
			runner.WithQuietAfter(time.Minute), runner.WithIdleTimeout(90*time.Second), runner.WithWaitForHost(time.Minute))
		_, _ = c.Run(s.Context(), s.web, runner.Shell("df"))
		mustRun(s, c, s.web, runner.Shell("true"))
		_ = c.Close()

		wantSame(s, "the log", warnings.String(), `level=WARN msg="trying again" host=web op=run id=1 phase=dial error="web: connect: injected unreachable failure; command not started" kind=unreachable effect=not-started
level=WARN msg=quiet host=web op=run id=1 phase=command last_line=Filesystem\x1b attempt=2 quiet=1m0s
level=WARN msg="ending the command" host=web op=run id=1 phase=command attempt=2 error="web: run: command: no progress for 1m30s"
level=ERROR msg=failed host=web op=run id=1 phase=command attempt=2 error="web: run: no output for 1m30s (WithIdleTimeout); df (pid 812) is blocked on the nfs mount /mnt; command stopped" kind=idle effect=stopped diagnosis=mount
level=INFO msg=succeeded host=web op=run id=2 phase=command
`)
		for _, line := range []string{"level=DEBUG msg=started host=web op=run id=1\n", `level=DEBUG msg="entered phase" host=web op=run id=2 phase=shell`} {
			if !strings.Contains(everything.String(), line) {
				s.Errorf("%q is missing from\n%s", line, &everything)
			}
		}
	})
}
