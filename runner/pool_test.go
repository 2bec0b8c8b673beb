package runner_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func nthHost(i int) inventory.Host { return inventory.Host{Name: fmt.Sprint("web", i)} }

func TestMultiplexingPolicy(t *testing.T) {
	for _, tt := range []struct {
		name                   string
		policy                 runner.Multiplex
		commands, dials, turns int
	}{
		{"eight share a connection", runner.Multiplex{}, 8, 1, 1},
		{"the ninth gets another", runner.Multiplex{}, 9, 2, 1},
		{"four connections at most", runner.Multiplex{}, 33, 4, 2},
		{"sessions per connection", runner.Multiplex{SessionsPerConn: 2}, 6, 3, 1},
		{"connections per host", runner.Multiplex{SessionsPerConn: 2, ConnsPerHost: 1}, 6, 1, 3},
		{"connections in all", runner.Multiplex{SessionsPerConn: 1, MaxConns: 2}, 6, 2, 3},
		{"no reuse", runner.Multiplex{NoReuse: true}, 9, 9, 3},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inScene(t, func(s scene) {
				s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseAuth, time.Second))
				took := s.atOnce(s.client(runner.WithMultiplex(tt.policy)), tt.commands, s.sameHost, "work")
				wantSame(s, "turns", int(took/time.Minute), tt.turns)
				wantSame(s, "dials", s.fleet.Stats().Dials, tt.dials)
			})
		})
	}
}

func TestThePolicyDecidesWhetherSessionsAreKept(t *testing.T) {
	for policy, want := range map[runner.Multiplex]time.Duration{
		{}: time.Minute, {KeepIdle: time.Second}: time.Second, {KeepIdle: time.Hour}: time.Minute, {NoReuse: true}: 0, {FreshSessions: true}: 0,
	} {
		inScene(t, func(s scene) {
			mustRun(s.T, s.client(runner.WithMultiplex(policy)), s.web, runner.Shell("true"))
			wantSame(s, fmt.Sprintf("%+v", policy), s.fleet.Calls()[0].Command.KeepSession, want)
		})
	}
}

func TestWaitersAreServedInOrder(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 1, ConnsPerHost: 1}))
		var waits []func() ending
		for range 5 {
			waits = append(waits, s.begin(s.Context(), c, s.web, runner.Shell("work")))
		}
		wantSame(s, "stats", c.Stats(), runner.Stats{Conns: 1, Active: 1, Waiting: 4, Dials: 1})
		for i, wait := range waits {
			wantSame(s, "duration", wait().Duration, time.Duration(i+1)*time.Minute)
		}
		wantSame(s, "stats", c.Stats(), runner.Stats{Conns: 1, Idle: 1, Dials: 1, Reuses: 4})
	})
}

func TestIdleConnectionsExpire(t *testing.T) {
	for keep, want := range map[time.Duration]time.Duration{0: time.Minute, time.Hour: time.Hour} {
		inScene(t, func(s scene) {
			c := s.client(runner.WithMultiplex(runner.Multiplex{KeepIdle: keep}))
			for range 2 { // each use starts the time afresh
				mustRun(s.T, c, s.web, runner.Shell("work"))
				s.pass(want - 1)
				wantSame(s, "just before", s.fleet.Stats(), memtransport.Stats{Dials: 1, Conns: 1})
			}
			s.pass(1)
			wantSame(s, "at the limit", s.fleet.Stats().Conns, 0)
			wantSame(s, "stats", c.Stats(), runner.Stats{Dials: 1, Reuses: 1})
		})
	}
}

func TestAConnectionMayExpireJustAsItIsTaken(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		for range 200 {
			mustRun(s.T, c, s.web, runner.Shell("true"))
			time.Sleep(time.Minute)
		}
		wantSame(s, "commands started", s.started(), 200)
	})
}

func TestNoReuseClosesAtOnce(t *testing.T) {
	inScene(t, func(s scene) {
		mustRun(s.T, s.client(runner.WithMultiplex(runner.Multiplex{NoReuse: true})), s.web, runner.Shell("true"))
		s.pass(0)
		wantSame(s, "connections", s.fleet.Stats().Conns, 0)
	})
}

func TestTheOldestIdleConnectionIsEvicted(t *testing.T) {
	for policy, room := range map[runner.Multiplex]int{{MaxConns: 1000}: 512, {MaxIdle: 3}: 3, {MaxConns: 3}: 3} {
		inScene(t, func(s scene) {
			c := s.client(runner.WithMultiplex(policy))
			for i := range room + 1 {
				mustRun(s.T, c, nthHost(i), runner.Shell("true"))
			}
			s.pass(0)
			wantSame(s, "connections", s.fleet.Stats().Conns, room)
			mustRun(s.T, c, nthHost(1), runner.Shell("true"))
			wantSame(s, "dials after the second oldest", s.fleet.Stats().Dials, room+1)
			mustRun(s.T, c, nthHost(0), runner.Shell("true"))
			wantSame(s, "dials after the oldest", s.fleet.Stats().Dials, room+2)
		})
	}
}

func TestHostsTakeTurnsUnderTheTotalCap(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithMultiplex(runner.Multiplex{MaxConns: 10}))
		wantSame(s, "time for 100 hosts", s.atOnce(c, 100, nthHost, "work"), 10*time.Minute)
	})
}

func TestABusyHostDoesNotKeepOthersOutOfAFullPool(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithMultiplex(runner.Multiplex{MaxConns: 1}))
		go func() { // its commands overlap, so that its connection is never idle
			for range 20 {
				go s.run(c, runner.Shell("work"))
				time.Sleep(40 * time.Second)
			}
		}()
		s.pass(time.Second)
		end := s.begin(s.Context(), c, nthHost(1), runner.Shell("true"))()
		wantSame(s, "error", end.err, nil)
		wantSame(s, "waited", end.Duration, 59*time.Second)
		s.pass(time.Hour)
		wantSame(s, "commands started", s.started(), 21)
	})
}

func TestThePoolLearnsASessionLimit(t *testing.T) {
	for limit, turns := range map[int]int{10: 1, 2: 4, 1: 7} {
		inScene(t, func(s scene) {
			s.fleet.LimitSessions("web", limit)
			s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseAuth, 10*time.Second))
			c := s.client(runner.WithMultiplex(runner.Multiplex{KeepIdle: time.Hour}))
			wantSame(s, "turns", int(s.atOnce(c, 25, s.sameHost, "work")/time.Minute), turns)
			wantSame(s, "commands started", s.started(), 25)

			before := len(s.fleet.Calls())
			s.atOnce(c, 25, s.sameHost, "work")
			wantSame(s, "sessions asked for, now that it is known", len(s.fleet.Calls())-before, 25)
			wantSame(s, "dials", s.fleet.Stats().Dials, 4)
		})
	}
}

func TestAServerWithNoSessionsAtAllIsAnError(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.LimitSessions("web", 0)
		wantError(s.T, s.run(s.client(), runner.Shell("true")).err, "unreachable/session/not-started", "limit of 0 sessions")
	})
}

func TestDeadConnectionsAreReplacedUnseen(t *testing.T) {
	for name, tt := range map[string]struct {
		kill func(*memtransport.Fleet)
		took time.Duration
	}{
		"closed": {func(f *memtransport.Fleet) { f.Down("web", 0) }, 0},
		"silent": {func(f *memtransport.Fleet) { f.Silence("web") }, 3 * time.Second}, // for all four together
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				c := s.client()
				s.atOnce(c, 32, s.sameHost, "work")
				tt.kill(s.fleet)
				end := s.run(c, runner.Shell("true"))
				wantSame(s, "error", end.err, nil)
				wantSame(s, "duration", end.Duration, tt.took)
				s.pass(0)
				wantSame(s, "fleet", s.fleet.Stats(), memtransport.Stats{Dials: 5, Conns: 1})
				wantSame(s, "commands started", s.started(), 33)
			})
		})
	}
}

func TestOnlyAConnectionInDoubtIsGivenUp(t *testing.T) {
	for name, tt := range map[string]struct {
		stage func(*memtransport.Fleet)
		dials int
	}{
		"exit":    {func(f *memtransport.Fleet) { f.On("web", "hang", memtransport.Exit(1)) }, 1},
		"timeout": {func(*memtransport.Fleet) {}, 1},
		"shell":   {func(f *memtransport.Fleet) { f.Inject("web", memtransport.HangAt(transport.PhaseShell)).Times(1) }, 1},
		"session": {func(f *memtransport.Fleet) { f.Inject("web", memtransport.HangAt(transport.PhaseSession)).Times(1) }, 2},
		"lost":    {func(f *memtransport.Fleet) { f.On("web", "hang", memtransport.DropLink()) }, 2},
	} {
		inScene(t, func(s scene) {
			tt.stage(s.fleet)
			c := s.client()
			wantSame(s, name+": failed", s.run(c, runner.Shell("hang")).err != nil, true)
			mustRun(s.T, c, s.web, runner.Shell("true"))
			wantSame(s, name+": dials", s.fleet.Stats().Dials, tt.dials)
		})
	}
}

func TestThePoolKeyIsEverySetting(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		for round := range 2 {
			hosts := []inventory.Host{
				{Name: "web"}, {Name: "alias", Address: "web"}, {Name: "web", Address: "192.0.2.1"}, {Name: "web", Port: 2222},
				{Name: "web", User: "deploy"}, {Name: "web", KeyFile: "key"}, {Name: "web", SSHArgs: "-J gate"},
				{Name: "web", Connection: inventory.Local}, {Name: "web", Become: inventory.Become{Enabled: true}},
				{Name: "web", Password: inventory.NewSecret("a")}, {Name: "web", Password: inventory.NewSecret("b")},
			}
			for i, host := range hosts {
				mustRun(s.T, c, host, runner.Shell("true"))
				wantSame(s, "reached as", s.fleet.Calls()[round*len(hosts)+i].Host, host)
			}
			wantSame(s, "dials", s.fleet.Stats().Dials, len(hosts))
		}
	})
}

func TestResetLogsInAfresh(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithMultiplex(runner.Multiplex{ConnsPerHost: 1, KeepIdle: time.Hour}))
		mustRun(s.T, c, nthHost(1), runner.Shell("true"))
		underWay := s.begin(s.Context(), c, s.web, runner.Shell("work"))

		c.Reset(inventory.Host{Name: "web", Port: 1})
		wantSame(s, "wait for a new connection", s.run(c, runner.Shell("true")).Duration, 0)
		mustRun(s.T, c, nthHost(1), runner.Shell("true"))
		wantSame(s, "fleet", s.fleet.Stats(), memtransport.Stats{Dials: 3, Conns: 3, Running: 1})
		wantSame(s, "the command under way", underWay().err, nil)
		s.pass(0)
		wantSame(s, "connections once it is over", s.fleet.Stats().Conns, 2)

		c.Reset()
		s.pass(0)
		wantSame(s, "connections after resetting all", s.fleet.Stats().Conns, 0)
	})
}

func TestResetOutdatesALoginUnderWay(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("web", memtransport.DelayAt(transport.PhaseAuth, 10*time.Second))
		c := s.client()
		wait := s.begin(s.Context(), c, s.web, runner.Shell("true"))
		wantSame(s, "stats", c.Stats(), runner.Stats{Dialing: 1, Waiting: 1, Dials: 1})
		c.Reset()
		wantSame(s, "error", wait().err, nil)
		wantSame(s, "dials", s.fleet.Stats().Dials, 2)
	})
}
