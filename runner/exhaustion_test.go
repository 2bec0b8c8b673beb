package runner_test

import (
	"context"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// withDescriptors is the option for a fleet that can have n connections open.
func (s scene) withDescriptors(n *atomic.Int32) runner.Option {
	return runner.WithTransport(dialStub(func(_ context.Context, host inventory.Host) (transport.Conn, error) {
		conn, err := s.fleet.Dial(context.Background(), host) // reports no phase
		if err == nil && s.fleet.Stats().Conns > int(n.Load()) {
			_ = conn.Close()
			return nil, os.NewSyscallError("socket", syscall.EMFILE)
		}
		return conn, err
	}))
}

func descriptorCount(n int32) *atomic.Int32 {
	count := new(atomic.Int32)
	count.Store(n)
	return count
}

func TestIdleConnectionsGiveUpTheirDescriptors(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(s.withDescriptors(descriptorCount(3)))
		for i := range 20 {
			end := s.begin(s.Context(), c, nthHost(i), runner.Shell("true"))()
			wantSame(s, "error", end.err, nil)
			wantSame(s, "duration", end.Duration, 0)
		}
	})
}

func TestADialWaitsForTheDescriptorOfABusyConnection(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(s.withDescriptors(descriptorCount(3)))
		wantSame(s, "time for 9, 3 at once", s.atOnce(c, 9, nthHost, "work").Truncate(time.Minute), 3*time.Minute)

		for i := range 3 {
			s.begin(s.Context(), c, nthHost(i), runner.Shell("hang"))
		}
		s.wantEnding(s.run(c, runner.Command{Shell: "true", Limits: runner.Limits{Queue: 61 * time.Second}}), "local/queue/not-started",
			"web: run: no free session or connection within 1m1s (Limits.Queue); last attempt: socket: too many open files; command not started", 61*time.Second)
	})
}

func TestWithNothingToGiveUpTheErrorIsLocal(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(s.withDescriptors(descriptorCount(0)), runner.WithWaitForHost(time.Hour))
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

func TestThePoolGrowsAgainAfterAShortage(t *testing.T) {
	inScene(t, func(s scene) {
		count := descriptorCount(1)
		c := s.client(s.withDescriptors(count))
		mustRun(s.T, c, nthHost(0), runner.Shell("true"))
		mustRun(s.T, c, s.web, runner.Shell("true"))
		count.Store(100)
		wantSame(s, "time for 50", s.atOnce(c, 50, nthHost, "work"), 65*time.Second)
	})
}

func TestAnotherShortageConcernsItsHostAlone(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		mustRun(s.T, c, nthHost(0), runner.Shell("true"))
		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseDial, transport.ErrLocal))
		wantError(s.T, s.run(c, runner.Shell("true")).err, "local/dial/not-started")
		wantSame(s, "stats", c.Stats(), runner.Stats{Conns: 1, Idle: 1, Dials: 2})
	})
}

func TestASessionWithoutDescriptorsEvictsAndTriesAgain(t *testing.T) {
	inScene(t, func(s scene) {
		failures := 0
		c := s.client(withRun(func(context.Context, transport.Command) (int, error) {
			if failures--; failures < 0 {
				return 0, nil
			}
			return 0, &transport.Error{Kind: transport.ErrLocal, Phase: transport.PhaseSession, Effect: transport.NotStarted, Err: syscall.EMFILE}
		}))
		mustRun(s.T, c, nthHost(0), runner.Shell("true"))
		failures = 1
		mustRun(s.T, c, s.web, runner.Shell("true"))
		wantSame(s, "connections", c.Stats().Conns, 1)

		failures = 1
		wantError(s.T, s.run(c, runner.Shell("true")).err, "local/session/not-started")
	})
}
