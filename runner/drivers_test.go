package runner_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

func TestADialThatIgnoresItsContextIsAbandoned(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithTransport(dialStub(func(ctx context.Context, host inventory.Host) (transport.Conn, error) {
			time.Sleep(time.Hour)
			return s.fleet.Dial(context.WithoutCancel(ctx), host)
		})))
		s.wantEnding(s.run(c, runner.Shell("true")), "timeout/dial/not-started",
			"web: connect: no connection within 15s (WithConnectTimeout); the transport did not return, and was abandoned; command not started",
			15*time.Second+transport.Settle)
		wantSame(s, "abandoned", c.Snapshot()[0].Op, "connect")

		s.pass(time.Hour)
		wantSame(s, "the connection that came too late", s.fleet.Stats(), memtransport.Stats{Dials: 1})
		wantSame(s, "in flight", len(c.Snapshot()), 0)
	})
}

func TestARunThatIgnoresItsContextIsAbandoned(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithCommandTimeout(time.Minute), runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 1, MaxConns: 1}),
			withRun(func(_ context.Context, cmd transport.Command) (int, error) {
				if cmd.Shell == "deaf" {
					_, _ = io.WriteString(cmd.Stdout, "so far")
					time.Sleep(time.Hour)
				}
				return 0, nil
			}))
		end := s.run(c, runner.Shell("deaf"))
		s.wantEnding(end, "timeout/command/unknown",
			"web: run: still running after 1m0s (WithCommandTimeout); the transport did not return, and was abandoned; outcome unknown", 66700*time.Millisecond)
		wantSame(s, "output", string(end.Stdout), "so far")
		wantSame(s, "wait for its place", s.run(c, runner.Shell("true")).Duration, 0)
		s.pass(time.Hour)
		wantSame(s, "stats", c.Stats(), runner.Stats{Dials: 2})
	})
}

// Whichever wins, the command has run.
func TestADriverThatReturnsJustAsItIsAbandoned(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithCommandTimeout(time.Minute), withRun(func(context.Context, transport.Command) (int, error) {
			time.Sleep(66700 * time.Millisecond)
			return 0, nil
		}))
		for range 300 {
			if end := s.run(c, runner.Shell("x")); end.err != nil {
				wantError(s.T, end.err, "timeout/command/unknown")
			}
		}
	})
}

func TestADriversPanicOrPlainErrorIsThatHostsError(t *testing.T) {
	for _, tt := range []struct {
		outcome, message string
		dial             dialStub
	}{
		{"local/dial/not-started", "web: connect: panic: boom; command not started", func(context.Context, inventory.Host) (transport.Conn, error) { panic("boom") }},
		{"unreachable/dial/not-started", "web: connect: EOF; command not started", func(context.Context, inventory.Host) (transport.Conn, error) { return nil, io.EOF }},
		{
			"protocol/dial/not-started", "web: connect: the transport returned no connection and no error; command not started",
			func(context.Context, inventory.Host) (transport.Conn, error) { return nil, nil },
		},
		{"local/command/unknown", "web: run: panic: boom; outcome unknown", func(context.Context, inventory.Host) (transport.Conn, error) {
			return connStub{run: func(context.Context, transport.Command) (int, error) { panic("boom") }, close: func() { panic("again") }}, nil
		}},
		{"protocol/command/unknown", "web: run: EOF; outcome unknown", func(context.Context, inventory.Host) (transport.Conn, error) {
			return connStub{run: func(context.Context, transport.Command) (int, error) { return 0, io.EOF }}, nil
		}},
	} {
		inScene(t, func(s scene) {
			c := s.client(runner.WithTransport(tt.dial))
			s.wantEnding(s.run(c, runner.Shell("x")), tt.outcome, tt.message, 0)
			s.pass(0)
			wantSame(s, "stats", c.Stats(), runner.Stats{Dials: 1})
		})
	}
}

func TestADriverThatReportsNothingIsTimedAsTheCommand(t *testing.T) {
	inScene(t, func(s scene) {
		killed := errors.New("signal: killed")
		c := s.client(withRun(func(ctx context.Context, cmd transport.Command) (int, error) {
			if cmd.Shell == "true" {
				return 0, nil
			}
			<-ctx.Done()
			return 0, killed
		}))
		mustRun(s.T, c, s.web, runner.Shell("true")) // nor is its pooled connection taken for stale
		end := s.run(c, runner.Shell("x"))
		s.wantEnding(end, "timeout/command/unknown", "web: run: still running after 30m0s (WithCommandTimeout); outcome unknown", 30*time.Minute)
		wantSame(s, "matches the driver's error", errors.Is(end.err, killed), true)
	})
}

func TestTheErrorNamesTheJumpHost(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithTransport(dialStub(func(ctx context.Context, _ inventory.Host) (transport.Conn, error) {
			transport.Enter(ctx, transport.PhaseBanner, "gate")
			<-ctx.Done()
			return nil, ctx.Err()
		})))
		s.wantEnding(s.run(c, runner.Shell("x")), "timeout/banner/not-started",
			"web: connect via gate: no SSH banner within 15s (WithConnectTimeout); command not started", 15*time.Second)
	})
}

// A tagWatchdog renames and records what it is given, or refuses it.
type tagWatchdog struct {
	watchdog.Watchdog
	refusal error

	mu    sync.Mutex
	names []string
}

func (w *tagWatchdog) Do(ctx context.Context, name string, limits watchdog.Limits, fn watchdog.Func) error {
	w.mu.Lock()
	w.names = append(w.names, name)
	w.mu.Unlock()
	if w.refusal != nil {
		return w.refusal
	}
	return w.Watchdog.Do(ctx, "fleet/"+name, limits, fn)
}

func TestACustomWatchdogSeesAndBoundsEveryCall(t *testing.T) {
	inScene(t, func(s scene) {
		dog := &tagWatchdog{Watchdog: watchdog.New()}
		wait := s.begin(s.Context(), s.client(runner.WithWatchdog(dog)), s.web, runner.Shell("hang"))
		s.pass(time.Minute)
		if got, want := dog.Snapshot(), []watchdog.Op{{Name: "fleet/web: run", Phase: "command", Age: time.Minute, Quiet: time.Minute}}; !slices.Equal(got, want) {
			s.Errorf("got %+v, want %+v", got, want)
		}
		s.wantEnding(wait(), "timeout/command/stopped", "web: run: still running after 30m0s (WithCommandTimeout); command stopped", 30*time.Minute)
		wantSame(s, "what it was given", slices.Equal(dog.names, []string{"web: run", "web: connect"}), true)
	})
	inScene(t, func(s scene) {
		c := s.client(runner.WithWatchdog(&tagWatchdog{refusal: errors.New("shedding load")}))
		s.wantEnding(s.run(c, runner.Shell("true")), "local//not-started", "web: run: shedding load; command not started", 0)
	})
}
