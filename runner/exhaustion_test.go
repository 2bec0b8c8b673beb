package runner_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// withDescriptors is the option for a fleet that can have n connections open.
func (s scene) withDescriptors(n int) runner.Option {
	return runner.WithTransport(dialStub(func(_ context.Context, host inventory.Host) (transport.Conn, error) {
		conn, err := s.fleet.Dial(context.Background(), host) // reports no phase
		if err == nil && s.fleet.Stats().Conns > n {
			_ = conn.Close()
			return nil, os.NewSyscallError("socket", syscall.EMFILE)
		}
		return conn, err
	}))
}

func TestIdleConnectionsGiveUpTheirDescriptors(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(s.withDescriptors(3))
		for i := range 20 {
			end := s.begin(s.Context(), c, nthHost(i), runner.Shell("true"))()
			wantSame(s, "error", end.err, nil)
			wantSame(s, "duration", end.Duration, 0)
		}
	})
}

func TestADialWaitsForTheDescriptorOfABusyConnection(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(s.withDescriptors(3))
		wantSame(s, "time for 9, 3 at once", s.atOnce(c, 9, nthHost, "work").Truncate(time.Minute), 3*time.Minute)

		for i := range 3 {
			s.begin(s.Context(), c, nthHost(i), runner.Shell("hang"))
		}
		s.wantEnding(s.run(c, runner.Command{Shell: "true", Limits: runner.Limits{Queue: 61 * time.Second}}), "local/queue/not-started",
			"web: run: no free session or connection within 1m1s (Limits.Queue); last attempt: socket: too many open files; command not started", 61*time.Second)
	})
}

func TestThePoolGrowsAgainAfterAShortage(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		mustRun(s.T, c, nthHost(0), runner.Shell("true"))
		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseDial, transport.ErrLocal)).Times(1)
		mustRun(s.T, c, s.web, runner.Shell("true"))
		wantSame(s, "time for 50", s.atOnce(c, 50, nthHost, "work"), 65*time.Second)
	})
}

func TestWithNothingToGiveUpTheErrorIsLocal(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(s.withDescriptors(0), runner.WithWaitForHost(time.Hour))
		var waits []func() ending
		for i := range 20 {
			waits = append(waits, s.begin(s.Context(), c, nthHost(i), runner.Shell("true")))
		}
		for _, wait := range waits {
			end := wait()
			wantError(s.T, end.err, "local/dial/not-started", "too many open files")
			wantSame(s, "duration", end.Duration, 0)
		}
	})
}

func TestASessionWithoutDescriptorsEvictsAndTriesAgain(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		mustRun(s.T, c, nthHost(0), runner.Shell("true"))
		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseSession, transport.ErrLocal)).Times(1)
		mustRun(s.T, c, s.web, runner.Shell("true"))
		wantSame(s, "fleet", s.fleet.Stats(), memtransport.Stats{Dials: 2, Conns: 1})

		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseSession, transport.ErrLocal))
		wantError(s.T, s.run(c, runner.Shell("true")).err, "local/session/not-started")
	})
}
