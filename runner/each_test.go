package runner_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

// fleetHosts returns the hosts h0, h1 and so on.
func fleetHosts(n int) []inventory.Host {
	hosts := make([]inventory.Host, n)
	for i := range hosts {
		hosts[i].Name = fmt.Sprint("h", i)
	}
	return hosts
}

// onFleet runs test in fake time, on a fleet whose command "work" takes a second.
func onFleet(t *testing.T, test func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner), opts ...runner.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		fleet := memtransport.New()
		fleet.On("*", "work", memtransport.Sleep(time.Second), memtransport.Reply("done"))
		test(t, fleet, newClient(t, append(opts, runner.WithTransport(fleet))...))
	})
}

// eachRuns returns a function for Each that runs commands, and returns the last output.
func eachRuns(r runner.Runner, commands ...string) func(context.Context, inventory.Host) (string, error) {
	return func(ctx context.Context, h inventory.Host) (out string, _ error) {
		for _, command := range commands {
			res, err := r.Run(ctx, h, runner.Shell(command))
			if out = string(res.Stdout); err != nil {
				return out, err
			}
		}
		return out, nil
	}
}

// outcomesByHost checks that each of n hosts has exactly one outcome, and sorts them.
func outcomesByHost[T any](t interface{ Fatalf(string, ...any) }, n int, each iter.Seq[runner.Outcome[T]]) []runner.Outcome[T] {
	outcomes := slices.SortedFunc(each, func(a, b runner.Outcome[T]) int { return a.Index - b.Index })
	for i, o := range outcomes {
		if o.Index != i {
			t.Fatalf("outcome %d is for host %d", i, o.Index)
		}
	}
	if len(outcomes) != n {
		t.Fatalf("%d outcomes for %d hosts", len(outcomes), n)
	}
	return outcomes
}

// wantOutcomes checks the hosts' kinds of error, with "ok" for none.
func wantOutcomes[T any](t *testing.T, each iter.Seq[runner.Outcome[T]], want string) []runner.Outcome[T] {
	t.Helper()
	outcomes := outcomesByHost(t, len(strings.Fields(want)), each)
	var kinds []string
	for _, o := range outcomes {
		if o.Err == nil {
			kinds = append(kinds, "ok")
		} else {
			kinds = append(kinds, string(transport.ErrorOf(o.Err).Kind))
		}
	}
	if got := strings.Join(kinds, " "); got != want {
		t.Fatalf("got %s, want %s\n%v", got, want, outcomes)
	}
	return outcomes
}

func wantElapsed(t *testing.T, start time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(start); got != want {
		t.Errorf("took %v, want %v", got, want)
	}
}

func TestEachStuckHostHoldsOnlyItsOwnSlot(t *testing.T) {
	for _, c := range []struct {
		name string
		opts []runner.EachOption
		want string
	}{
		{"as they finish", nil, "h1@1s h2@2s h3@3s h0@1m0s"},
		{"in order", []runner.EachOption{runner.WithInputOrder()}, "h0@1m0s h1@1m0s h2@1m0s h3@1m0s"},
	} {
		t.Run(c.name, func(t *testing.T) {
			onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
				fleet.On("h0", "work", memtransport.Hang())
				start := time.Now()
				var got []string
				for o := range runner.Each(t.Context(), fleetHosts(4), eachRuns(r, "work"), append(c.opts, runner.WithConcurrency(2))...) {
					got = append(got, fmt.Sprint(o.Host, "@", time.Since(start)))
					if o.Index > 0 && (o.Value != "done" || o.Err != nil || o.Duration != time.Second) {
						t.Errorf("got %+v", o)
					}
				}
				if got := strings.Join(got, " "); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			}, runner.WithCommandTimeout(time.Minute))
		})
	}
}

func TestEachWaitsForItsConsumer(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		each := runner.Each(t.Context(), fleetHosts(100), eachRuns(r, "work"), runner.WithConcurrency(4))
		time.Sleep(time.Hour)
		read := 0
		for range each {
			read++
			time.Sleep(time.Hour)
			if begun, want := len(fleet.Calls()), min(read+4, 100); begun != want {
				t.Fatalf("%d hosts have begun with %d outcomes read, want %d", begun, read, want)
			}
		}
	})
}

func TestEachSurvivesItsFunction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, own := make(chan struct{}), errors.New("unhealthy")
		defer close(release)
		start := time.Now()
		got := wantOutcomes(t, runner.Each(t.Context(), fleetHosts(7), func(ctx context.Context, h inventory.Host) (int, error) {
			switch h.Name {
			case "h0":
				panic("boom")
			case "h1":
				runtime.Goexit()
			case "h2":
				<-release
			case "h3":
				<-ctx.Done()
				return 3, ctx.Err()
			case "h4":
				return 4, own
			case "h5":
				return 5, (*transport.Error)(nil)
			}
			return 6, nil
		}, runner.WithHostTimeout(time.Minute)), "local local timeout timeout local local ok")
		if took := time.Since(start); took > time.Minute+2*time.Second {
			t.Errorf("took %v", took)
		}
		if p, ok := errors.AsType[*watchdog.PanicError](got[0].Err); !ok || !strings.Contains(string(p.Stack), "each_test.go") {
			t.Errorf("no stack in %v", got[0].Err)
		}
		wantError(t, got[0].Err, "local//unknown", "h0: panic: boom")
		wantError(t, got[2].Err, "timeout//unknown", "h2:", "within 1m0s", "abandoned", "WithHostTimeout")
		wantError(t, got[3].Err, "timeout//unknown", "h3:", "within 1m0s (WithHostTimeout)")
		if errors.Is(got[3].Err, context.Canceled) || got[3].Value != 3 {
			t.Errorf("got %+v", got[3])
		}
		if got[4].Err != own || got[4].Value != 4 || got[4].Untouched { //nolint:errorlint // it must be the very same
			t.Errorf("got %+v", got[4])
		}
	})
}

func TestEachCanceled(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		fleet.On("h1", "work", memtransport.IgnoreTerm(), memtransport.Hang())
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(time.Minute, cancel).Stop()
		start := time.Now()
		each := runner.Each(ctx, fleetHosts(4), eachRuns(r, "work"), runner.WithConcurrency(1), runner.WithMaxFailures(0))
		got := wantOutcomes(t, each, "ok canceled canceled canceled")
		wantError(t, got[1].Err, "canceled/command/stopped") // not abandoned: Each waited out the long grace
		wantError(t, got[3].Err, "canceled/queue/not-started", "h3")
		wantElapsed(t, start, time.Minute+30*time.Second)
	}, runner.WithGrace(30*time.Second))
}

func TestEachStopSparesHostsInFlight(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		stop := make(chan struct{})
		time.AfterFunc(1500*time.Millisecond, func() { close(stop) })
		each := runner.Each(t.Context(), fleetHosts(6), eachRuns(r, "work"), runner.WithConcurrency(2), runner.WithStop(stop))
		got := wantOutcomes(t, each, "ok ok ok ok skipped skipped")
		wantError(t, got[5].Err, "skipped/queue/not-started", "h5: skipped: the run was stopped")
		if n := len(fleet.Calls()); n != 4 {
			t.Errorf("%d commands ran", n)
		}
	})
}

func TestEachHostTimeout(t *testing.T) {
	t.Run("covers all the operations", func(t *testing.T) {
		onFleet(t, func(t *testing.T, _ *memtransport.Fleet, r runner.Runner) {
			each := runner.Each(t.Context(), fleetHosts(1), eachRuns(r, "work", "work", "work"), runner.WithHostTimeout(2500*time.Millisecond))
			o := wantOutcomes(t, each, "timeout")[0]
			e := wantError(t, o.Err, "timeout/command/stopped", "h0: run: the host was not done within 2.5s (WithHostTimeout); command stopped")
			if e.Limit != 2500*time.Millisecond || o.Duration != e.Limit {
				t.Errorf("the limit is %v and the duration %v", e.Limit, o.Duration)
			}
		})
	})
	t.Run("leaves out the wait for a turn", func(t *testing.T) {
		onFleet(t, func(t *testing.T, _ *memtransport.Fleet, r runner.Runner) {
			each := runner.Each(t.Context(), fleetHosts(5), eachRuns(r, "work"), runner.WithConcurrency(1), runner.WithHostTimeout(2*time.Second))
			wantOutcomes(t, each, "ok ok ok ok ok")
		})
	})
	t.Run("leaves out the wait for a connection", func(t *testing.T) {
		onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
			fleet.On("h4", "work", memtransport.Hang())
			each := runner.Each(t.Context(), fleetHosts(5), eachRuns(r, "work"), runner.WithHostTimeout(1500*time.Millisecond))
			start := time.Now()
			wantOutcomes(t, each, "ok ok ok ok timeout")
			wantElapsed(t, start, 5500*time.Millisecond)
		}, runner.WithMultiplex(runner.Multiplex{MaxConns: 1}))
	})
	t.Run("reaches into a nested Each", func(t *testing.T) {
		onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
			fleet.On("*", "work", memtransport.IgnoreTerm(), memtransport.Hang())
			each := runner.Each(t.Context(), fleetHosts(1), func(ctx context.Context, _ inventory.Host) (string, error) {
				return "", slices.Collect(runner.Each(ctx, fleetHosts(1), eachRuns(r, "work")))[0].Err
			}, runner.WithHostTimeout(time.Minute))
			wantError(t, wantOutcomes(t, each, "timeout")[0].Err, "timeout/command/stopped", "WithHostTimeout")
		})
	})
}

func TestEachRefusesBadOptions(t *testing.T) {
	var calls atomic.Int32
	count := func(context.Context, inventory.Host) (int32, error) { return calls.Add(1), nil }
	for want, opt := range map[string]runner.EachOption{
		"WithConcurrency is negative": runner.WithConcurrency(-1),
		"WithMaxFailures is negative": runner.WithMaxFailures(-1),
		"WithHostTimeout is negative": runner.WithHostTimeout(-time.Second),
		"at least one host":           runner.WithWaves(runner.WaveSize{}),
		"150%":                        runner.WithWaves(runner.WaveSize{Percent: 150}),
	} {
		got := wantOutcomes(t, runner.Each(t.Context(), fleetHosts(2), count, opt), "config config")
		wantError(t, got[1].Err, "config//not-started", "h1", want)
	}
	wantOutcomes(t, runner.Each[int](t.Context(), fleetHosts(1), nil), "config")
	wantOutcomes(t, runner.Each(t.Context(), nil, count), "")
	if calls.Load() != 0 {
		t.Error("the function was called")
	}
}

func TestEachConsumerStopsReading(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	r := sshClient(t, s.KnownHosts(t), runner.WithGrace(100*time.Millisecond))
	var hosts []inventory.Host
	for _, h := range fleetHosts(20) {
		hosts = append(hosts, s.Host(h.Name))
	}
	work := func(ctx context.Context, h inventory.Host) (runner.Result, error) {
		if h.Name == "h0" {
			return runner.Result{}, nil
		}
		return r.Run(ctx, h, runner.Shell("trap '' TERM; sleep 1000"))
	}
	var summary runner.Summary
	for range runner.Each(t.Context(), hosts, work, runner.WithConcurrency(3), runner.WithSummary(&summary)) {
		eventually(t, "three commands run", func() bool { return len(s.Find(t, "sleep 1000")) == 3 })
		break
	}
	if left := s.Find(t, "sleep 1000"); len(left) > 0 {
		t.Errorf("still running after the loop: %v", left)
	}
	if summary.Succeeded != 1 || summary.Failed != 19 || len(summary.Untouched) != 16 {
		t.Errorf("got %v\nwith %d untouched", summary, len(summary.Untouched))
	}
}

func TestEachConsumerPanics(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		fleet.On("h1", "work", memtransport.IgnoreTerm(), memtransport.Hang())
		defer func() {
			if got := recover(); got != "boom" || fleet.Stats().Running != 0 {
				t.Errorf("recovered %v, with %+v", got, fleet.Stats())
			}
		}()
		for range runner.Each(t.Context(), fleetHosts(9), eachRuns(r, "work"), runner.WithConcurrency(2)) {
			panic("boom")
		}
	})
}
