package runner_test

import (
	"context"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func TestADialOutlivesTheWaiterThatBeganIt(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseAuth, 10*time.Second))
		c := s.client()
		ctx, cancel := context.WithCancel(s.Context())
		first := s.begin(ctx, c, s.web, runner.Shell("true"))
		second := s.begin(s.Context(), c, s.web, runner.Shell("true"))
		s.pass(time.Second)
		cancel()
		s.wantEnding(first(), "canceled/auth/not-started", "web: connect: context canceled; command not started", time.Second)
		end := second()
		wantSame(s, "error", end.err, nil)
		wantSame(s, "duration", end.Duration, 10*time.Second)
		wantSame(s, "dials", s.fleet.Stats().Dials, 1)
	})
}

func TestTheLastWaiterToLeaveEndsTheDial(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.HangAt(transport.PhaseAuth))
		c := s.client()
		ctx, cancel := context.WithCancel(s.Context())
		wait := s.begin(ctx, c, s.web, runner.Shell("true"))
		cancel()
		wait()
		wantSame(s, "stats", c.Stats(), runner.Stats{Dials: 1})
	})
}

func TestWaitersShareARefusedLogin(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseBanner, time.Second))
		s.fleet.Inject("web", memtransport.FailAt(transport.PhaseAuth, transport.ErrAuth))
		c := s.client()
		var waits []func() ending
		for range 20 {
			waits = append(waits, s.begin(s.Context(), c, s.web, runner.Shell("true")))
		}
		for _, wait := range waits {
			s.wantEnding(wait(), "auth/auth/not-started", "web: connect: injected auth failure; command not started", time.Second)
		}
		wantSame(s, "logins tried", s.fleet.Stats().Dials, 1)
	})
}

func TestALateWaiterGetsAnAttemptOfItsOwn(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.HangAt(transport.PhaseBanner)).Times(1)
		c := s.client()
		first := s.begin(s.Context(), c, s.web, runner.Shell("true"))
		s.pass(10 * time.Second)
		wantSame(s, "the second's error", s.run(c, runner.Shell("true")).err, nil)
		wantError(s.T, first().err, "timeout/banner/not-started")
	})
}

func TestHandshakesAreCappedForEachEndpoint(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.SetEndpoint("web*", "shared")
		s.fleet.LimitHandshakes("*", 10)
		s.fleet.Inject("*", memtransport.DelayAt(transport.PhaseAuth, 10*time.Second))
		c := s.client()
		// The wait for a turn is queueing, which the 15 s to connect do not cover.
		wantSame(s, "time for 50, 8 at once", s.atOnce(c, 50, nthHost, "true"), 70*time.Second)
		wantSame(s, "dials", s.fleet.Stats().Dials, 50)
	})
	inScene(t, func(s scene) {
		s.fleet.Inject("*", memtransport.DelayAt(transport.PhaseAuth, 10*time.Second))
		wantSame(s, "time for 50 endpoints", s.atOnce(s.client(), 50, nthHost, "true"), 10*time.Second)
	})
}

func TestTheHandshakeCapFollowsTheServer(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.SetEndpoint("web*", "shared")
		s.fleet.LimitHandshakes("*", 2)
		s.fleet.Inject("*", memtransport.DelayAt(transport.PhaseAuth, time.Second))
		s.atOnce(s.client(), 50, nthHost, "true")
		if refused := s.fleet.Stats().Dials - 50; refused > 10 {
			s.Errorf("%d handshakes were refused", refused)
		}
	})
	inScene(t, func(s scene) {
		s.fleet.SetEndpoint("web*", "shared")
		s.fleet.LimitHandshakes("*", 1)
		time.AfterFunc(5*time.Second, func() { s.fleet.LimitHandshakes("*", 10) })
		s.fleet.Inject("*", memtransport.DelayAt(transport.PhaseAuth, time.Second))
		if took := s.atOnce(s.client(), 600, nthHost, "true"); took > 150*time.Second {
			s.Errorf("600 handshakes of a second took %v after a moment's trouble", took)
		}
	})
}

func TestAHangUpInACrowdIsTriedAgain(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.SetEndpoint("web*", "shared")
		s.fleet.Inject("web0", memtransport.DelayAt(transport.PhaseAuth, time.Second))
		s.fleet.Inject("web1", memtransport.FailAt(transport.PhaseBanner, transport.ErrUnreachable)).Times(1)
		s.fleet.Inject("web2", memtransport.FailAt(transport.PhaseBanner, transport.ErrUnreachable))
		c := s.client()
		var waits []func() ending
		for i := range 3 {
			waits = append(waits, s.begin(s.Context(), c, nthHost(i), runner.Shell("true")))
		}
		wantSame(s, "the first", waits[0]().err, nil)
		wantSame(s, "the one turned away once", waits[1]().err, nil)
		wantError(s.T, waits[2]().err, "unreachable/banner/not-started")
	})
}

func TestAWaiterThatJoinsADialBetweenAttemptsKeepsItsLimit(t *testing.T) {
	inScene(t, func(s scene) {
		refused := false
		c := s.client(runner.WithTransport(dialStub(func(ctx context.Context, _ inventory.Host) (transport.Conn, error) {
			if !refused {
				refused = true
				return nil, transport.ErrBusy
			}
			<-ctx.Done()
			return nil, ctx.Err()
		})))
		s.begin(s.Context(), c, s.web, runner.Command{Shell: "x", Limits: runner.Limits{Connect: time.Hour}})
		s.wantEnding(s.run(c, runner.Shell("x")), "timeout/dial/not-started",
			"web: connect: no connection within 15s (WithConnectTimeout); command not started", 15*time.Second)
	})
}
