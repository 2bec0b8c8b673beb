package runner_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func inWaves(t *testing.T, list string) runner.EachOption {
	t.Helper()
	sizes, err := runner.ParseWaves(list)
	if err != nil {
		t.Fatal(err)
	}
	return runner.WithWaves(sizes...)
}

func TestWavesWaitForEachOtherAndTheHook(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		fleet.On("h2", "work", memtransport.Sleep(time.Minute), memtransport.Exit(1))
		var log []string
		hook := runner.WithBetweenWaves(func(_ context.Context, w runner.Wave) error {
			time.Sleep(time.Hour)
			log = append(log, fmt.Sprintf("%d/%d %v %v, %d failed, %d begun", w.Number, w.Total, w.Previous, w.Hosts, w.Failures, len(fleet.Calls())))
			return nil
		})
		for o := range runner.Each(t.Context(), fleetHosts(5), eachRuns(r, "work"), inWaves(t, "1,50%"), hook, runner.WithInputOrder()) {
			log = append(log, o.Host.Name)
		}
		want := []string{"h0", "2/3 [h0] [h1 h2], 0 failed, 1 begun", "h1", "h2", "3/3 [h1 h2] [h3 h4], 1 failed, 3 begun", "h3", "h4"}
		if !slices.Equal(log, want) {
			t.Errorf("got %q\nwant %q", log, want)
		}
	})
}

func TestWaveHookEndsTheRun(t *testing.T) {
	unhealthy := errors.New("error rate is up")
	for _, c := range []struct {
		name, outcome, says string
		hook                func(ctx context.Context, stop chan struct{}, cancel func()) error
	}{
		{"error", "skipped", "before wave 2: error rate is up", func(context.Context, chan struct{}, func()) error { return unhealthy }},
		{"panic", "skipped", "panic: boom", func(context.Context, chan struct{}, func()) error { panic("boom") }},
		{"stop", "skipped", "the run was stopped", func(ctx context.Context, stop chan struct{}, _ func()) error {
			close(stop)
			<-ctx.Done()
			return ctx.Err()
		}},
		{"deaf to a cancel", "canceled", "context canceled", func(_ context.Context, stop chan struct{}, cancel func()) error {
			cancel()
			<-stop
			return nil
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			onFleet(t, func(t *testing.T, _ *memtransport.Fleet, r runner.Runner) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				stop := make(chan struct{})
				var calls atomic.Int32
				hook := runner.WithBetweenWaves(func(ctx context.Context, _ runner.Wave) error {
					calls.Add(1)
					return c.hook(ctx, stop, cancel)
				})
				each := runner.Each(ctx, fleetHosts(3), eachRuns(r, "work"), inWaves(t, "1"), hook, runner.WithStop(stop))
				got := wantOutcomes(t, each, "ok "+c.outcome+" "+c.outcome)
				wantError(t, got[2].Err, c.outcome+"/queue/not-started", c.says)
				if calls.Load() != 1 || errors.Is(got[2].Err, unhealthy) != (c.name == "error") {
					t.Errorf("%d calls, and %v", calls.Load(), got[2].Err)
				}
				if c.name != "stop" {
					close(stop)
				}
			})
		})
	}
}

func TestMaxFailuresCountsOverTheWholeRun(t *testing.T) {
	for _, c := range []struct {
		name, waves            string
		concurrency, tolerated int
		want                   string
	}{
		{"waves of one", "1", 8, 1, "ok unreachable ok exit skipped skipped"},
		{"unreachable alone", "1", 8, 0, "ok unreachable skipped skipped skipped skipped"},
		{"a wave in flight finishes", "2", 8, 1, "ok unreachable ok exit skipped skipped"},
		{"within one wave", "", 1, 1, "ok unreachable ok exit skipped skipped"},
		{"tolerated", "1", 8, 2, "ok unreachable ok exit ok ok"},
	} {
		t.Run(c.name, func(t *testing.T) {
			onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
				fleet.Down("h1", time.Hour)
				fleet.On("h3", "work", memtransport.Sleep(time.Millisecond), memtransport.Exit(1))
				each := runner.Each(t.Context(), fleetHosts(6), eachRuns(r, "work"),
					inWaves(t, c.waves), runner.WithConcurrency(c.concurrency), runner.WithMaxFailures(c.tolerated))
				got := wantOutcomes(t, each, c.want)
				if got[5].Err != nil {
					wantError(t, got[5].Err, "skipped/queue/not-started", "h5", "WithMaxFailures")
				}
				for _, call := range fleet.Calls() {
					if i := slices.Index(fleetHosts(6), call.Host); errors.Is(got[i].Err, transport.ErrSkipped) {
						t.Errorf("%s was skipped, and ran", call.Host)
					}
				}
			})
		})
	}
}

func TestParseWavesRefuses(t *testing.T) {
	_, err := runner.ParseWaves("1,ten")
	wantError(t, err, "config//not-started", `"ten"`)
}

func TestEachKeepsItsRulesUnderAnyOptions(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		fails := rapid.SliceOfN(rapid.Bool(), 0, 30).Draw(rt, "fails")
		takes := rapid.SliceOfN(rapid.IntRange(0, 5), len(fails), len(fails)).Draw(rt, "takes")
		concurrency, tolerated := rapid.IntRange(1, 8).Draw(rt, "concurrency"), rapid.IntRange(0, 20).Draw(rt, "tolerated")
		var summary runner.Summary
		opts := []runner.EachOption{
			runner.WithConcurrency(concurrency), runner.WithMaxFailures(tolerated), runner.WithSummary(&summary),
			runner.WithWaves(runner.WaveSize{Hosts: rapid.IntRange(1, 9).Draw(rt, "first")}, runner.WaveSize{Percent: rapid.IntRange(1, 100).Draw(rt, "rest")}),
		}
		if rapid.Bool().Draw(rt, "ordered") {
			opts = append(opts, runner.WithInputOrder())
		}
		hosts := fleetHosts(len(fails))
		calls := make([]atomic.Int32, len(hosts))
		var inFlight, crowded atomic.Int32
		var yielded []runner.Outcome[int]
		synctest.Test(t, func(t *testing.T) {
			yielded = slices.Collect(runner.Each(t.Context(), hosts, func(_ context.Context, h inventory.Host) (int, error) {
				i := slices.Index(hosts, h)
				calls[i].Add(1)
				if int(inFlight.Add(1)) > concurrency {
					crowded.Add(1)
				}
				defer inFlight.Add(-1)
				if time.Sleep(time.Duration(takes[i])); fails[i] {
					return i, errors.New("failed")
				}
				return i, nil
			}, opts...))
		})
		for i, o := range outcomesByHost(rt, len(hosts), slices.Values(yielded)) {
			skipped := errors.Is(o.Err, transport.ErrSkipped)
			if n := calls[i].Load(); skipped && n != 0 || !skipped && (n != 1 || o.Value != i || (o.Err != nil) != fails[i]) {
				rt.Errorf("%d calls gave %+v", n, o)
			}
		}
		if crowded.Load() > 0 || summary.Succeeded+summary.Failed+summary.Skipped != len(hosts) ||
			summary.Skipped > 0 && summary.Failed <= tolerated || summary.Failed > tolerated+concurrency {
			rt.Errorf("crowded %d times; %v", crowded.Load(), summary)
		}
	})
}
