package main

import (
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

func TestMain(m *testing.M) {
	if os.Getenv(controllerVariable) != "" {
		bug := os.Getenv(bugVariable) // A controller clears its environment.
		os.Exit(controllerMain(func(r runner.Runner) runner.Runner {
			if bug == "" {
				return r
			}
			return &buggyRunner{Runner: r, bug: bug}
		}))
	}
	lab.Main(m)
}

func TestShortSoak(t *testing.T) {
	lab.SkipIfShort(t)
	t.Parallel()
	s := settings{ops: 150, rounds: 1, workers: 16, seed: 38, slack: 10 * time.Second, profiles: allProfiles(), plan: randomPlan}
	tally, err := s.soak(t.Context(), t.Output())
	lab.Check(t, err)
	tally.print()
	if err := tally.verdict(); err != nil {
		t.Error(err)
	}
	if len(tally.kinds) < 6 || len(tally.routes) < 6 || tally.faults[killed] == 0 || len(tally.faults) < 4 {
		t.Error("the soak has left out a kind of operation, of route or of fault")
	}
}

func TestSeedFixesThePlan(t *testing.T) {
	from := func(seed uint64) plan { return randomPlan(newRandom(seed, 42), 42, allProfiles()[0], direct) }
	if first := from(7); !reflect.DeepEqual(first, from(7)) || reflect.DeepEqual(first, from(8)) {
		t.Error("the plan does not follow from the seed")
	}
}

func TestBadFlags(t *testing.T) {
	for want, args := range map[string][]string{
		"unexpected argument": {"10000"},
		"at least 1":          {"-workers", "0"},
		"matches no host":     {"-hosts", "vax"},
		"missing closing":     {"-only", "("},
		"too few":             {"-ops", "3"},
	} {
		if err := run(t.Context(), args, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}
