package runner_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

// A limitKnob is the ways to set one limit.
type limitKnob struct {
	standard      time.Duration // zero if it is off
	option, field string
	with          func(time.Duration) runner.Option
	in            func(*runner.Limits) *time.Duration
}

func TestEachLimitFiresAndNamesItself(t *testing.T) {
	type limits = runner.Limits
	var (
		queue   = limitKnob{30 * time.Minute, "WithQueueTimeout", "Queue", runner.WithQueueTimeout, func(l *limits) *time.Duration { return &l.Queue }}
		connect = limitKnob{15 * time.Second, "WithConnectTimeout", "Connect", runner.WithConnectTimeout, func(l *limits) *time.Duration { return &l.Connect }}
		wait    = limitKnob{0, "WithWaitForHost", "WaitForHost", runner.WithWaitForHost, func(l *limits) *time.Duration { return &l.WaitForHost }}
		start   = limitKnob{30 * time.Second, "WithStartTimeout", "Start", runner.WithStartTimeout, func(l *limits) *time.Duration { return &l.Start }}
		command = limitKnob{30 * time.Minute, "WithCommandTimeout", "Command", runner.WithCommandTimeout, func(l *limits) *time.Duration { return &l.Command }}
		idle    = limitKnob{0, "WithIdleTimeout", "Idle", runner.WithIdleTimeout, func(l *limits) *time.Duration { return &l.Idle }}
		lost    = limitKnob{3 * time.Minute, "WithLostAfter", "LostAfter", runner.WithLostAfter, func(l *limits) *time.Duration { return &l.LostAfter }}
	)
	hangAt := func(phase transport.Phase) func(scene, *runner.Client) {
		return func(s scene, _ *runner.Client) { s.fleet.Inject("web", memtransport.HangAt(phase)) }
	}
	occupy := func(s scene, c *runner.Client) {
		s.begin(s.Context(), c, s.web, runner.Command{Shell: "hang", Limits: limits{Command: watchdog.Never}})
	}
	for _, tt := range []struct {
		knob             limitKnob
		stage            func(scene, *runner.Client)
		outcome, message string
	}{
		{queue, occupy, "timeout/queue/not-started", "web: run: no free session or connection within %v (%s); command not started"},
		{connect, hangAt(transport.PhaseDial), "timeout/dial/not-started", "web: connect: no connection within %v (%s); command not started"},
		{connect, hangAt(transport.PhaseBanner), "timeout/banner/not-started", "web: connect: no SSH banner within %v (%s); command not started"},
		{connect, hangAt(transport.PhaseHandshake), "timeout/handshake/not-started", "web: connect: key exchange not finished within %v (%s); command not started"},
		{connect, hangAt(transport.PhaseAuth), "timeout/auth/not-started", "web: connect: no answer to the login within %v (%s); command not started"},
		{
			wait, func(s scene, _ *runner.Client) { s.fleet.Down("web", time.Hour) },
			"timeout/dial/not-started", "web: connect: not reached within %v (%s); last attempt: the host is down; command not started",
		},
		{start, hangAt(transport.PhaseSession), "timeout/session/not-started", "web: run: no session within %v (%s); command not started"},
		{start, hangAt(transport.PhaseShell), "timeout/shell/not-started", "web: run: the login shell did not start within %v (%s); command not started"},
		{start, hangAt(transport.PhaseBecome), "timeout/become/not-started", "web: run: sudo did not finish within %v (%s); command not started"},
		{command, func(scene, *runner.Client) {}, "timeout/command/stopped", "web: run: still running after %v (%s); command stopped"},
		{idle, func(scene, *runner.Client) {}, "idle/command/stopped", "web: run: no output for %v (%s); command stopped"},
		{
			lost, func(s scene, _ *runner.Client) {
				s.fleet.On("web", "hang", memtransport.GoSilent(), memtransport.Hang())
			},
			"lost/command/unknown", "web: run: link silent for %v (%s); outcome unknown",
		},
	} {
		for _, set := range []struct {
			name              string
			option, own, want time.Duration
			setting           string
		}{
			{"default", 0, 0, tt.knob.standard, tt.knob.option},
			{"option", 7 * time.Second, 0, 7 * time.Second, tt.knob.option},
			{"shorter for the command", 7 * time.Second, 3 * time.Second, 3 * time.Second, "Limits." + tt.knob.field},
			{"longer for the command", 7 * time.Second, 20 * time.Minute, 20 * time.Minute, "Limits." + tt.knob.field},
		} {
			if set.want == 0 {
				continue
			}
			t.Run(tt.knob.field+"/"+tt.outcome+"/"+set.name, func(t *testing.T) {
				inScene(t, func(s scene) {
					c := s.client(tt.knob.with(set.option), runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 1, ConnsPerHost: 1}))
					tt.stage(s, c)
					cmd := runner.Command{Shell: "hang", BecomeUser: "root"}
					*tt.knob.in(&cmd.Limits) = set.own
					end := s.run(c, cmd)
					s.wantEnding(end, tt.outcome, fmt.Sprintf(tt.message, set.want, set.setting), set.want)
					e := wantError(s.T, end.err, tt.outcome)
					wantSame(s, "fields", fmt.Sprint(e.Host, e.Limit, e.Option, end.ExitCode), fmt.Sprint("web", set.want, set.setting, -1))
					wantSame(s, "matches DeadlineExceeded", errors.Is(end.err, context.DeadlineExceeded), e.Kind != transport.ErrLost)
					wantSame(s, "matches Canceled", errors.Is(end.err, context.Canceled), false)
				})
			})
		}
	}
}

func TestNeverMeansNoLimit(t *testing.T) {
	inScene(t, func(s scene) {
		const week, never = 7 * 24 * time.Hour, watchdog.Never
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseBanner, week))
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseShell, week))
		s.fleet.On("web", "slow", memtransport.Sleep(week))
		c := s.client(runner.WithIdleTimeout(time.Second))
		end := s.run(c, runner.Command{Shell: "slow", Limits: runner.Limits{Connect: never, Start: never, Command: never, Idle: never}})
		wantSame(s, "error", end.err, nil)
		wantSame(s, "duration", end.Duration, 3*week)
	})
}

func TestEachLimitCountsFromItsOwnBeginning(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseAuth, 14*time.Second))
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseShell, 29*time.Second))
		c := s.client(runner.WithCommandTimeout(61*time.Second), runner.WithIdleTimeout(61*time.Second),
			runner.WithQueueTimeout(2*time.Minute), runner.WithMultiplex(runner.Multiplex{NoReuse: true, ConnsPerHost: 1}))
		wantSame(s, "time for two in turn", s.atOnce(c, 2, s.sameHost, "work"), 2*103*time.Second)
	})
}

func TestPhasesShareTheirBudget(t *testing.T) {
	inScene(t, func(s scene) {
		for _, phase := range []transport.Phase{transport.PhaseDial, transport.PhaseBanner, transport.PhaseHandshake} {
			s.fleet.Inject("web", memtransport.DelayAt(phase, 6*time.Second)).Times(1)
		}
		c := s.client()
		s.wantEnding(s.run(c, runner.Shell("true")), "timeout/handshake/not-started",
			"web: connect: key exchange not finished within 15s (WithConnectTimeout); command not started", 15*time.Second)

		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseSession, 20*time.Second))
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseShell, 20*time.Second))
		s.wantEnding(s.run(c, runner.Shell("true")), "timeout/shell/not-started",
			"web: run: the login shell did not start within 30s (WithStartTimeout); command not started", 30*time.Second)
	})
}

func TestQueueLimitCoversDialsThatServeOthers(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseAuth, 10*time.Second))
		c := s.client(runner.WithMultiplex(runner.Multiplex{NoReuse: true}))
		var ahead []func() ending
		for range 5 {
			ahead = append(ahead, s.begin(s.Context(), c, s.web, runner.Shell("true")))
		}
		s.wantEnding(s.run(c, runner.Command{Shell: "true", Limits: runner.Limits{Queue: 20 * time.Second}}), "timeout/queue/not-started",
			"web: run: no free session or connection within 20s (Limits.Queue); command not started", 20*time.Second)
		for i, wait := range ahead { // none of them pays for the others' dials from its 15 s
			end := wait()
			wantSame(s, "error", end.err, nil)
			wantSame(s, "duration", end.Duration, time.Duration(i+1)*10*time.Second)
		}
	})
}

func TestOutputOnEitherStreamPutsOffTheIdleLimit(t *testing.T) {
	inScene(t, func(s scene) {
		pause := memtransport.Sleep(9 * time.Second)
		s.fleet.On("web", "talk", pause, memtransport.Reply("a"), pause, memtransport.Stderr("b"), memtransport.Hang())
		end := s.run(s.client(runner.WithIdleTimeout(10*time.Second)), runner.Shell("talk"))
		s.wantEnding(end, "idle/command/stopped", "web: run: no output for 10s (WithIdleTimeout); command stopped", 28*time.Second)
		wantSame(s, "the output so far", string(end.Stdout)+string(end.Stderr), "ab")
	})
}

func TestGraceIsTheTimeFromTermToKill(t *testing.T) {
	for _, tt := range []struct{ option, own, want time.Duration }{
		{0, 0, 5 * time.Second}, {time.Minute, 0, time.Minute}, {time.Minute, time.Second, time.Second},
	} {
		inScene(t, func(s scene) {
			s.fleet.On("web", "stubborn", memtransport.LeaveSurvivors(812), memtransport.Hang())
			end := s.run(s.client(runner.WithGrace(tt.option)), runner.Command{Shell: "stubborn", Limits: runner.Limits{Grace: tt.own}})
			s.wantEnding(end, "timeout/command/survivors",
				"web: run: still running after 30m0s (WithCommandTimeout); 1 process survived KILL", 30*time.Minute+tt.want)
			wantSame(s, "survivors", fmt.Sprint(wantError(s.T, end.err, "timeout/command/survivors").Survivors), "[812]")
		})
	}
}

func TestTheHostsOwnDeadlineNamesTheOption(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(withRun(func(_ context.Context, cmd transport.Command) (int, error) {
			return 0, &transport.Error{Kind: transport.ErrTimeout, Effect: transport.Stopped, Limit: cmd.Limits.Command, Err: errors.New("ended by the host")}
		}))
		s.wantEnding(s.run(c, runner.Shell("x")), "timeout/command/stopped", "web: run: ended by the host (WithCommandTimeout); command stopped", 0)
	})
}

func TestTheContextEndsEveryPhase(t *testing.T) {
	for _, phase := range []transport.Phase{"dial", "banner", "handshake", "auth", "session", "shell", "command"} {
		inScene(t, func(s scene) {
			effect := "/stopped"
			if phase != transport.PhaseCommand {
				s.fleet.Inject("web", memtransport.HangAt(phase))
				effect = "/not-started"
			}
			c, why := s.client(), errors.New("shutting down")

			ctx, cancel := context.WithCancelCause(s.Context())
			wait := s.begin(ctx, c, s.web, runner.Shell("hang"))
			cancel(why)
			end := wait()
			wantError(s.T, end.err, "canceled/"+string(phase)+effect, ": shutting down; command")
			wantSame(s, "matches", errors.Is(end.err, why) && errors.Is(end.err, context.Canceled), true)

			ctx, stop := context.WithTimeout(s.Context(), time.Second)
			defer stop()
			end = s.begin(ctx, c, s.web, runner.Shell("hang"))()
			e := wantError(s.T, end.err, "timeout/"+string(phase)+effect, "context deadline exceeded")
			wantSame(s, "option", e.Option, "")
			wantSame(s, "duration", end.Duration, time.Second)
		})
	}
}

func TestAnEndedContextTriesNothing(t *testing.T) {
	inScene(t, func(s scene) {
		ctx, cancel := context.WithCancel(s.Context())
		cancel()
		s.wantEnding(s.begin(ctx, s.client(), s.web, runner.Shell("true"))(), "canceled//not-started", "web: run: context canceled; command not started", 0)
		wantSame(s, "dials", s.fleet.Stats().Dials, 0)
	})
}

// Under errgroup.WithContext, one call's error is the cause of the others' context.
func TestAnotherCallsErrorIsOnlyACancel(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		ctx, cancel := context.WithCancelCause(s.Context())
		wait := s.begin(ctx, c, s.web, runner.Shell("hang"))
		cancel(s.run(c, runner.Command{Shell: "hang", Limits: runner.Limits{Command: time.Second}}).err)
		wantSame(s, "limit", wantError(s.T, wait().err, "canceled/command/stopped").Limit, 0)

		// Nor does the other's effect become this one's, if the driver returns the cause as it is.
		c = s.client(withRun(func(ctx context.Context, _ transport.Command) (int, error) {
			<-ctx.Done()
			return 0, context.Cause(ctx)
		}))
		ctx, cancel = context.WithCancelCause(s.Context())
		wait = s.begin(ctx, c, s.web, runner.Shell("hang"))
		cancel(&transport.Error{Host: "db", Kind: transport.ErrAuth, Effect: transport.NotStarted})
		err := wantError(s.T, wait().err, "canceled/command/unknown", "canceled, because a call on db failed")
		wantSame(s, "matching the other's kind", errors.Is(&err, transport.ErrAuth), false)
	})
}
