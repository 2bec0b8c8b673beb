package runner_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func lostWith(effect transport.Effect) error {
	return &transport.Error{Kind: transport.ErrLost, Phase: transport.PhaseSession, Effect: effect}
}

func TestWorkThatMayHaveStartedIsNeverRetried(t *testing.T) {
	for outcome, err := range map[string]error{
		"lost/session/unknown":     lostWith(transport.Unknown),
		"lost/session/stopped":     lostWith(transport.Stopped),
		"lost/session/exited":      lostWith(transport.Exited),
		"lost/session/survivors":   lostWith(transport.Survivors),
		"protocol/command/unknown": transport.ErrBusy, // and says nothing of the effect
	} {
		inScene(t, func(s scene) {
			runs := 0
			c := s.client(runner.WithWaitForHost(time.Hour), withRun(func(context.Context, transport.Command) (int, error) {
				runs++
				return 0, err
			}))
			end := s.run(c, runner.Shell("x"))
			wantError(s.T, end.err, outcome)
			wantSame(s, "exit code", end.ExitCode, -1)
			wantSame(s, "runs", runs, 1)
		})
	}
}

func TestWorkThatNeverStartedIsTriedOnThreeConnections(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithMultiplex(runner.Multiplex{NoReuse: true}))
		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseShell, transport.ErrLost)).Times(2)
		wantSame(s, "error", s.run(c, runner.Shell("true")).err, nil)
		wantSame(s, "dials", s.fleet.Stats().Dials, 3)

		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseShell, transport.ErrLost))
		wantError(s.T, s.run(c, runner.Shell("true")).err, "lost/shell/not-started")
		wantSame(s, "dials", s.fleet.Stats().Dials, 6)
		wantSame(s, "commands started", s.started(), 1)
	})
}

func TestRefusalsAreNotRetried(t *testing.T) {
	for _, tt := range []struct {
		phase transport.Phase
		kind  transport.Kind
		wait  time.Duration
	}{
		{transport.PhaseDial, transport.ErrUnreachable, 0},
		{transport.PhaseBanner, transport.ErrUnreachable, 0},
		{transport.PhaseHandshake, transport.ErrHostKey, time.Hour},
		{transport.PhaseAuth, transport.ErrAuth, time.Hour},
		{transport.PhaseBecome, transport.ErrBecome, time.Hour},
	} {
		inScene(t, func(s scene) {
			s.fleet.Inject("web", memtransport.FailAt(tt.phase, tt.kind)).Times(1)
			end := s.run(s.client(runner.WithWaitForHost(tt.wait)), runner.Command{Shell: "true", BecomeUser: "root"})
			wantError(s.T, end.err, string(tt.kind)+"/"+string(tt.phase)+"/not-started")
			wantSame(s, "duration", end.Duration, 0)
		})
	}
}

func TestRetriesSpendFromOneBudget(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseAuth, 10*time.Second))
		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseShell, transport.ErrLost))
		end := s.run(s.client(), runner.Shell("true"))
		wantError(s.T, end.err, "timeout/auth/not-started", "within 15s (WithConnectTimeout); last attempt: injected lost failure")
		wantSame(s, "duration, without the pause", end.Duration.Truncate(time.Second), 15*time.Second)
	})
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseSession, 20*time.Second))
		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseShell, transport.ErrLost))
		end := s.run(s.client(), runner.Shell("true"))
		wantError(s.T, end.err, "timeout/session/not-started", "within 30s (WithStartTimeout)")
		wantSame(s, "duration", end.Duration, 30*time.Second)
	})
	inScene(t, func(s scene) {
		s.fleet.LimitHandshakes("web", 0)
		s.wantEnding(s.run(s.client(), runner.Shell("true")), "timeout/banner/not-started",
			"web: connect: no SSH banner within 15s (WithConnectTimeout); last attempt: the server is at its limit of 0 handshakes; command not started", 15*time.Second)
	})
}

func TestStdinIsWholeOrNotRetried(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(withRun(func(_ context.Context, cmd transport.Command) (int, error) {
			_, _ = cmd.Stdin.Read(make([]byte, 2))
			return 0, lostWith(transport.NotStarted)
		}))
		input := strings.NewReader("abcdef")
		wantError(s.T, s.run(c, runner.Command{Shell: "cat", Stdin: input}).err, "lost/session/not-started")
		wantSame(s, "bytes left", input.Len(), 4)
	})
	inScene(t, func(s scene) {
		var earlier io.Reader
		c := s.client(withRun(func(_ context.Context, cmd transport.Command) (int, error) {
			if earlier == nil {
				earlier = cmd.Stdin
				return 0, lostWith(transport.NotStarted)
			}
			_, _ = earlier.Read(make([]byte, 2)) // as a goroutine left from the first attempt would
			_, err := io.Copy(cmd.Stdout, cmd.Stdin)
			return 0, err
		}))
		wantSame(s, "output", mustRun(s.T, c, s.web, runner.Command{Shell: "cat", Stdin: strings.NewReader("abcdef")}), "abcdef")
	})
}

func TestWaitForHostRidesOutAnOutageWithBackoff(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Down("web", 5*time.Minute)
		end := s.run(s.client(runner.WithWaitForHost(time.Hour)), runner.Shell("true"))
		wantSame(s, "error", end.err, nil)
		if late := end.Duration - 5*time.Minute; late < 0 || late > 10*time.Second {
			s.Errorf("ran %v after the host was back", late)
		}
		if dials := s.fleet.Stats().Dials; dials < 30 || dials > 70 {
			s.Errorf("%d dials in 5 minutes, want one every 5 to 10 s", dials)
		}
	})
}

func TestWaitForHostBoundsEachAttemptByTheConnectLimit(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithWaitForHost(time.Minute), runner.WithMultiplex(runner.Multiplex{NoReuse: true}))
		s.fleet.Inject("web", memtransport.HangAt(transport.PhaseBanner)).Times(2)
		end := s.run(c, runner.Shell("true"))
		wantSame(s, "error", end.err, nil)
		wantSame(s, "duration, without the pauses", end.Duration.Truncate(5*time.Second), 30*time.Second)

		s.fleet.Inject("web", memtransport.HangAt(transport.PhaseBanner))
		s.wantEnding(s.run(c, runner.Shell("true")), "timeout/banner/not-started",
			"web: connect: not reached within 1m0s (WithWaitForHost); last attempt: no SSH banner within 15s; command not started", time.Minute)
	})
}

func TestWaitForHostOutlastsAHostThatDropsSessions(t *testing.T) {
	inScene(t, func(s scene) {
		booting := s.fleet.Inject("web", memtransport.FailAt(transport.PhaseSession, transport.ErrLost))
		c := s.client(runner.WithWaitForHost(10 * time.Minute))
		end := s.run(c, runner.Shell("true"))
		wantError(s.T, end.err, "timeout/dial/not-started", "not reached within 10m0s (WithWaitForHost); last attempt: injected lost failure")
		wantSame(s, "duration", end.Duration, 10*time.Minute)

		time.AfterFunc(5*time.Minute, booting.Remove)
		wantSame(s, "error", s.run(c, runner.Shell("true")).err, nil)
	})
}

func TestWaitForHostKeepsTheLastCause(t *testing.T) {
	inScene(t, func(s scene) {
		refused := errors.New("connection refused")
		var dials atomic.Int32
		c := s.client(runner.WithWaitForHost(time.Minute), runner.WithTransport(dialStub(func(context.Context, inventory.Host) (transport.Conn, error) {
			dials.Add(1)
			return nil, refused
		})))
		err := s.run(c, runner.Shell("true")).err
		wantSame(s, "matches the cause", errors.Is(err, refused), true)
		wantSame(s, "dials counted", c.Stats().Dials, int64(dials.Load()))
	})
}

// A retiredConn is found dead when it is about to be used.
type retiredConn struct{ transport.Conn }

func (retiredConn) Err() error {
	return &transport.Error{Kind: transport.ErrLost, Effect: transport.NotStarted, Err: errors.New("gone")}
}

type retiringTransport struct{ transport.Transport }

func (r retiringTransport) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	conn, err := r.Transport.Dial(ctx, host)
	return retiredConn{conn}, err
}

func TestADeadConnectionsErrorGivesTheEffectOnce(t *testing.T) {
	inScene(t, func(s scene) {
		err := s.run(s.client(runner.WithTransport(retiringTransport{s.fleet})), runner.Shell("true")).err
		wantError(s.T, err, "lost/session/not-started", "gone")
		wantSame(s, "mentions of the effect", strings.Count(err.Error(), "not started"), 1)
	})
}
