package runner_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func TestSummary(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		fleet.On("h1", "work", memtransport.Exit(2))
		for _, name := range []string{"h2", "h3", "h5"} {
			fleet.On(name, "work", memtransport.Stderr("no\x1b[2J space"), memtransport.Exit(1))
		}
		fleet.Inject("h4", memtransport.FailAt(transport.PhaseAuth, transport.ErrAuth))
		var s runner.Summary
		each := runner.Each(t.Context(), fleetHosts(8), eachRuns(r, "work"), inWaves(t, "1"), runner.WithMaxFailures(4), runner.WithSummary(&s))
		got := outcomesByHost(t, 8, each)
		want := `1 succeeded, 5 failed, 2 skipped
  3 exit: h[2-3,5]
    h2: run: exit status 1: no\x1b[2J space
  2 skipped: h[6-7]
    h6: skipped: more hosts failed than the 4 that the run tolerates (WithMaxFailures)
  1 exit: h1
    h1: run: exit status 2
  1 auth: h4
    ` + got[4].Err.Error()
		if s.String() != want || s.OK() {
			t.Errorf("got\n%v\nwant\n%s", s, want)
		}
		if got, want := fmt.Sprint(s.Retry, s.Untouched), "[h1 h2 h3 h4 h5 h6 h7] [h4 h6 h7]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}

		fleet.On("*", "work")
		outcomesByHost(t, 2, runner.Each(t.Context(), s.Untouched[1:], eachRuns(r, "work"), runner.WithSummary(&s)))
		if s.String() != "2 succeeded, 0 failed" || !s.OK() || s.Retry != nil {
			t.Errorf("got %v", s)
		}
	})
}

func TestUntouchedSpeaksOfEveryOperation(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		fleet.Down("h0", time.Hour)
		got := wantOutcomes(t, runner.Each(t.Context(), fleetHosts(2), func(ctx context.Context, h inventory.Host) (string, error) {
			_, _ = r.Run(ctx, h, runner.Shell("work"))
			fleet.Down(h.Name, time.Hour)
			_, err := r.Run(ctx, h, runner.Shell("work"))
			return "", fmt.Errorf("second step: %w", err)
		}), "unreachable unreachable")
		wantError(t, got[1].Err, "unreachable/dial/not-started")
		if !got[0].Untouched || got[1].Untouched {
			t.Errorf("got %+v", got)
		}
	})
}

func TestSummaryOfScatteredHostsStaysShort(t *testing.T) {
	hosts := fleetHosts(500)
	for i := range hosts {
		hosts[i].Name += ".rack" + strings.Repeat("x", i%7) + string(rune('a'+i%26))
	}
	var s runner.Summary
	fail := func(context.Context, inventory.Host) (int, error) { return 0, errors.New("unhealthy") }
	outcomesByHost(t, 500, runner.Each(t.Context(), hosts, fail, runner.WithSummary(&s)))
	if text := s.String(); len(text) > 400 || !strings.Contains(text, ",…\n    h0.racka: unhealthy") || len(s.Causes[0].Hosts) != 500 {
		t.Errorf("got %s", text)
	}
}
