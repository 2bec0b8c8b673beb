package deploytest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

func mustLock(t *testing.T, r runner.Runner, host inventory.Host, name string, opts ...runner.LockOption) *runner.HeldLock {
	t.Helper()
	lock, err := runner.Lock(t.Context(), r, host, name, opts...)
	must(t, err)
	t.Cleanup(func() { _ = lock.Unlock() })
	return lock
}

func wantLost(t *testing.T, lock *runner.HeldLock) {
	t.Helper()
	if cause := context.Cause(lock.Context()); !errors.Is(cause, runner.ErrLockLost) {
		t.Errorf("the holder's context has the cause %v", cause)
	}
	if err := lock.Unlock(); !errors.Is(err, runner.ErrLockLost) || !errors.Is(err, transport.ErrLost) {
		t.Errorf("Unlock: %v", err)
	}
}

func TestALockOutlastsTheLimitsOfCommands(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet) {
		r := newClient(t, fleet, runner.WithIdleTimeout(time.Second), runner.WithCommandTimeout(time.Minute))
		lock := mustLock(t, r, web, "deploy")
		time.Sleep(5 * time.Hour)
		_, err := runner.Lock(t.Context(), r, web, "deploy")
		if held, ok := errors.AsType[*runner.LockHeldError](err); !ok || held.Age != 5*time.Hour {
			t.Errorf("got %v", err)
		}
		must(t, lock.Unlock())
	})
}

func TestLocksLeaveRoomForWork(t *testing.T) {
	for name, c := range map[string]struct {
		policy   runner.Multiplex
		sessions int
	}{
		"one session":            {runner.Multiplex{SessionsPerConn: 1, ConnsPerHost: 1, MaxConns: 1}, 100},
		"no reuse":               {runner.Multiplex{NoReuse: true, ConnsPerHost: 1}, 100},
		"a server with one":      {runner.Multiplex{ConnsPerHost: 1}, 1},
		"more locks than a pool": {runner.Multiplex{}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, func(t *testing.T, fleet *memtransport.Fleet) {
				fleet.LimitSessions("*", c.sessions)
				r := newClient(t, fleet, runner.WithMultiplex(c.policy), runner.WithQueueTimeout(time.Second))
				var locks []*runner.HeldLock
				for i := range 40 {
					locks = append(locks, mustLock(t, r, web, fmt.Sprint(i)))
					must(t, second(runner.Ping(t.Context(), r, web)))
				}
				time.Sleep(time.Hour)
				for _, lock := range locks {
					must(t, lock.Unlock())
				}
				time.Sleep(time.Hour)
				if stats := r.Stats(); stats.Conns != 0 || stats.Active != 0 {
					t.Errorf("left: %+v", stats)
				}
			})
		})
	}
}

func TestMoreLockedHostsThanConnections(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet) {
		fleet.On("*", "work", memtransport.Sleep(time.Second))
		r := newClient(t, fleet, runner.WithMultiplex(runner.Multiplex{MaxConns: 2}))
		hosts, err := inventory.ParseHosts("web[1-8]")
		must(t, err)
		for o := range runner.Each(t.Context(), hosts, func(ctx context.Context, h inventory.Host) (any, error) {
			lock, err := runner.Lock(ctx, r, h, "deploy")
			if err != nil {
				return nil, err
			}
			work := runner.Shell("work")
			return nil, errors.Join(second(r.Run(lock.Context(), h, work)), second(r.Run(lock.Context(), h, work)), lock.Unlock())
		}) {
			must(t, o.Err)
		}
	})
}

func TestWaiting(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet) {
		r := newClient(t, fleet)
		ctx, cancel := context.WithCancel(t.Context())
		lock, err := runner.Lock(ctx, r, web, "deploy")
		must(t, err)
		cancel() // which ends the work, and keeps the lock

		began := time.Now()
		for o := range runner.Each(t.Context(), []inventory.Host{web}, func(ctx context.Context, h inventory.Host) (*runner.HeldLock, error) {
			return runner.Lock(ctx, r, h, "deploy", runner.WithLockTimeout(time.Minute))
		}) {
			if !errors.Is(o.Err, transport.ErrConflict) || !o.Untouched || time.Since(began) != time.Minute || lock.Context().Err() == nil {
				t.Errorf("after %v: %+v", time.Since(began), o)
			}
		}

		ctx, cancel = context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		told := 0
		_, err = runner.Lock(ctx, r, web, "deploy", runner.WithLockTimeout(watchdog.Never), runner.WithLockWaiting(func(*runner.LockHeldError) { told++ }))
		if _, named := errors.AsType[*runner.LockHeldError](err); !named || !errors.Is(err, transport.ErrTimeout) || told != 1 {
			t.Errorf("told %d times: %v", told, err)
		}

		time.AfterFunc(time.Minute, func() { _ = lock.Unlock() })
		must(t, mustLock(t, r, web, "deploy", runner.WithLockTimeout(63*time.Second)).Unlock())
	})
}

func TestALostLockInMemory(t *testing.T) {
	for name, c := range map[string]struct {
		fault       func(*memtransport.Fleet)
		least, most time.Duration
	}{
		"silence": {func(f *memtransport.Fleet) { f.Silence("web") }, 3*time.Minute + grace, 4 * time.Minute},
		"drop": {func(f *memtransport.Fleet) {
			f.On("*", "drop", memtransport.DropLink())
		}, grace, 10 * time.Second},
		"reboot": {func(f *memtransport.Fleet) { f.Down("web", 0) }, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, func(t *testing.T, fleet *memtransport.Fleet) {
				holder := newClient(t, fleet)
				lock := mustLock(t, holder, web, "deploy")
				time.Sleep(100 * time.Second)
				began := time.Now()
				if c.fault(fleet); name == "drop" {
					_, _ = holder.Run(t.Context(), web, runner.Shell("drop"))
				}
				mustLock(t, newClient(t, fleet), web, "deploy", runner.WithLockTimeout(time.Hour))
				if took := time.Since(began); took < c.least || took > c.most {
					t.Errorf("free after %v", took)
				}
				time.Sleep(time.Second) // a reboot frees it before the holder knows
				wantLost(t, lock)
			})
		})
	}
}

func TestALockDoesNotHoldUpClose(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet) {
		const short = 500 * time.Millisecond
		holder := newClient(t, fleet, runner.WithGrace(short))
		lock := mustLock(t, holder, web, "deploy")
		fleet.Silence("web")
		began := time.Now()
		must(t, holder.Close())
		if took := time.Since(began); took > short+2*time.Second {
			t.Errorf("Close took %v", took)
		}
		<-lock.Context().Done()
	})
}

func TestALostLockWaitsForItsCommands(t *testing.T) {
	t.Parallel()
	const stubborn = "sleep 1000"
	for name, fault := range map[string]func(*testing.T, *lab.Server, *lab.Proxy){
		"cut":    func(_ *testing.T, _ *lab.Server, link *lab.Proxy) { link.Cut() },
		"frozen": func(_ *testing.T, _ *lab.Server, link *lab.Proxy) { link.Freeze() },
		"killed on the host": func(t *testing.T, s *lab.Server, _ *lab.Proxy) {
			processes, err := s.Processes()
			must(t, err)
			for _, p := range processes {
				if slices.Contains(p.Argv, "inhaul-lock") {
					_ = s.Signal(p.PID, 9) // it may be a child that has just exited
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := lab.Start(t, lab.Options{Sudo: lab.SudoPassword})
			link := lab.StartProxy(t, s.Addr())
			driver := sshDriver(t, s, link.Addr())
			// The holder is root, so the waiter can neither signal it nor remove its claim.
			holder, host := newClient(t, driver, runner.WithLostAfter(6*time.Second), runner.WithGrace(3*time.Second)), asRoot(s.HostAt("web", link.Addr()))
			lock := mustLock(t, holder, host, "deploy")
			worked := make(chan error, 1)
			go func() {
				worked <- second(holder.Run(lock.Context(), host, runner.Shell("trap '' TERM HUP; "+stubborn)))
			}()
			s.WaitProcess(t, stubborn)

			fault(t, s, link)
			next := mustLock(t, newClient(t, driver), s.Host("web"), "deploy", runner.WithLockTimeout(patience))
			if left := s.Find(t, stubborn); len(left) > 0 {
				t.Errorf("the lock is free while %v runs", left)
			}
			wantLost(t, lock)
			if err := <-worked; err == nil {
				t.Error("the holder's command succeeded")
			}
			must(t, next.Unlock())
		})
	}
}

func TestRealLocks(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Config: []string{"MaxSessions 1"}})
	r, host := newClient(t, sshDriver(t, s), runner.WithLostAfter(8*time.Second), runner.WithMultiplex(runner.Multiplex{ConnsPerHost: 1})), s.Host("web")
	awaitLoss := func(lock *runner.HeldLock) {
		select {
		case <-lock.Context().Done():
		case <-time.After(patience):
		}
		wantLost(t, lock)
	}

	lock := mustLock(t, r, host, "deploy")
	must(t, second(runner.Ping(lock.Context(), r, host)))
	s.MustRun(t, "until rm -r /tmp/inhaul-lock.*; do :; done")
	awaitLoss(lock)

	// Text in a claim is not run, and a claim that cannot be read holds nothing.
	s.MustRun(t, `mkdir /tmp/inhaul-lock.deploy@x; echo "$(cat /proc/sys/kernel/random/boot_id) 1 a[\$(>/tmp/ran)] held x" >/tmp/inhaul-lock.deploy@x/claim`)
	must(t, mustLock(t, r, host, "deploy").Unlock())
	if left := s.MustRun(t, "ls -d /tmp/inhaul-lock.* /tmp/ran 2>/dev/null || :"); strings.TrimSpace(left) != "/tmp/inhaul-lock.deploy@x" {
		t.Errorf("left: %q", left)
	}

	s.MustRun(t, "mkdir -m 1777 /var/tmp/locks") // which outlasts a reboot
	lock = mustLock(t, r, host, "deploy", runner.WithLockDir("/var/tmp/locks"))
	must(t, s.Reboot())
	awaitLoss(lock)
	if claims := s.MustRun(t, "ls /var/tmp/locks"); claims == "" {
		t.Fatal("the reboot has removed the claim")
	}
	must(t, mustLock(t, r, host, "deploy", runner.WithLockDir("/var/tmp/locks")).Unlock())
}
