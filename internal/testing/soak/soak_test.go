package main

import (
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

func TestMain(m *testing.M) {
	if os.Getenv(controllerVariable) != "" {
		os.Exit(controllerMain(func(r runner.Runner) runner.Runner { return &saboteur{Runner: r, vice: os.Getenv(viceVariable)} }))
	}
	lab.Main(m)
}

func TestShortSoak(t *testing.T) {
	lab.SkipIfShort(t)
	t.Parallel()
	s := settings{ops: 120, rounds: 1, workers: 8, seed: 1, hosts: allHosts(), plan: randomPlan}
	tally, err := s.soak(t.Context(), t.Output())
	lab.Check(t, err)
	tally.print()
	if err := tally.verdict(); err != nil {
		t.Error(err)
	}
	if len(tally.ops) < 4 || tally.faults[killed] == 0 || tally.faults[restart] == 0 || len(tally.faults) < 4 {
		t.Error("the soak has left out a sort of operation or of fault")
	}
}

func TestSeedFixesThePlan(t *testing.T) {
	if !reflect.DeepEqual(randomPlan(7, 42), randomPlan(7, 42)) || reflect.DeepEqual(randomPlan(7, 42), randomPlan(8, 42)) {
		t.Error("the plan does not follow from the seed")
	}
}

func TestBadFlags(t *testing.T) {
	for want, args := range map[string][]string{
		"unexpected argument": {"10000"},
		"at least 1":          {"-workers", "0"},
		"too few":             {"-ops", "3"},
	} {
		if err := run(t.Context(), args, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}
