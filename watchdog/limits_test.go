package watchdog_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/watchdog"
)

// An event is a beat, or the start of a phase if it names one, after a wait.
type event struct {
	wait   time.Duration
	phase  string
	limits watchdog.Limits
}

// An outcome is which limit fired, and when.
type outcome struct {
	watchdog.LimitError
	at time.Duration
}

// play goes through events under limits, and then waits to be stopped.
func play(ctx context.Context, limits watchdog.Limits, events []event) (outcome, error) {
	start := time.Now()
	err := watchdog.New().Do(ctx, "op", limits, func(ctx context.Context, p watchdog.Progress) error {
		for _, e := range events {
			select {
			case <-time.After(e.wait):
			case <-ctx.Done():
				return ctx.Err()
			}
			if e.phase == "" {
				p.Beat()
			} else {
				p.Enter(e.phase, e.limits)
			}
		}
		return obey(ctx, p)
	})
	got := outcome{at: time.Since(start)}
	if e, ok := errors.AsType[*watchdog.LimitError](err); ok {
		got.LimitError = *e
	}
	return got, err
}

func TestLimits(t *testing.T) {
	type limits = watchdog.Limits
	const s = time.Second
	for _, tt := range []struct {
		name   string
		limits limits
		events []event
		at     time.Duration
		want   string
	}{
		{"the default", limits{}, nil, 30 * time.Minute, "op: total limit of 30m0s reached"},
		{"beats do not extend the total", limits{Total: 5 * s}, []event{{wait: 4 * s}}, 5 * s, "op: total limit of 5s reached"},
		{"idle", limits{Idle: 5 * s}, nil, 5 * s, "op: no progress for 5s"},
		{"beats restart idle", limits{Idle: 5 * s}, []event{{wait: 4 * s}, {wait: 4 * s}}, 13 * s, "op: no progress for 5s"},
		{"a phase is a beat", limits{Idle: 5 * s}, []event{{4 * s, "a", limits{}}}, 9 * s, "op: a: no progress for 5s"},
		{"a phase counts from its start", limits{}, []event{{4 * s, "a", limits{Total: 2 * s}}}, 6 * s, "op: a: phase limit of 2s reached"},
		{"the total outranks a phase", limits{Total: 5 * s}, []event{{0, "a", limits{Total: watchdog.Never}}}, 5 * s, "op: a: total limit of 5s reached"},
		{"a phase's idle replaces", limits{Idle: s}, []event{{0, "a", limits{Idle: 9 * s}}}, 9 * s, "op: a: no progress for 9s"},
		{"a phase can lift idle", limits{Total: 9 * s, Idle: s}, []event{{0, "a", limits{Idle: watchdog.Never}}}, 9 * s, "op: a: total limit of 9s reached"},
		{
			"a phase's limits end with it", limits{Idle: 9 * s},
			[]event{{0, "a", limits{Total: 2 * s, Idle: 2 * s}}, {s, "b", limits{}}}, 10 * s, "op: b: no progress for 9s",
		},
		{"a negative phase total has run out", limits{}, []event{{s, "a", limits{Total: -s}}}, s, "op: a: phase limit of -1s reached"},
		{
			"Never", limits{Total: watchdog.Never, Idle: watchdog.Never},
			[]event{{100_000 * time.Hour, "a", limits{Total: s}}}, 100_000*time.Hour + s, "op: a: phase limit of 1s reached",
		},
	} {
		bubble(t, tt.name, func(t *testing.T) {
			got, err := play(t.Context(), tt.limits, tt.events)
			if got.at != tt.at || fmt.Sprint(err) != tt.want || got.Op != "op" || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v after %v, want the LimitError %q after %v", err, got.at, tt.want, tt.at)
			}
		})
	}
}

// predict works out play's outcome by arithmetic on deadlines.
func predict(limits watchdog.Limits, events []event) outcome {
	var now, phaseStart time.Duration
	var phase event
	for i := 0; ; i++ {
		first := outcome{at: watchdog.Never}
		consider := func(limit watchdog.Limit, since, after time.Duration) {
			if after > 0 && since+after < first.at {
				first = outcome{watchdog.LimitError{Op: "op", Phase: phase.phase, Limit: limit, After: after}, since + after}
			}
		}
		consider(watchdog.TotalLimit, 0, limits.Total)
		consider(watchdog.PhaseLimit, phaseStart, phase.limits.Total)
		consider(watchdog.IdleLimit, now, cmp.Or(phase.limits.Idle, limits.Idle))
		if i == len(events) || first.at < now+events[i].wait {
			return first
		}
		if now += events[i].wait; events[i].phase != "" {
			phase, phaseStart = events[i], now
		}
	}
}

func TestLimitsFireExactlyOnAnySchedule(t *testing.T) {
	// Events fall on whole seconds and limits between them, since a tie may go either way.
	limit := func(most int) *rapid.Generator[time.Duration] {
		return rapid.Map(rapid.IntRange(0, most), func(n int) time.Duration { return time.Duration(n)*time.Second + time.Second/2 })
	}
	optional := rapid.OneOf(rapid.Just(time.Duration(0)), limit(12))
	events := rapid.SliceOf(rapid.Custom(func(t *rapid.T) event {
		return event{
			wait:   time.Duration(rapid.IntRange(0, 4).Draw(t, "wait")) * time.Second,
			phase:  rapid.SampledFrom([]string{"", "", "a", "b"}).Draw(t, "phase"),
			limits: watchdog.Limits{Total: optional.Draw(t, "total"), Idle: optional.Draw(t, "idle")},
		}
	}))
	rapid.Check(t, func(t *rapid.T) {
		limits, schedule := watchdog.Limits{Total: limit(60).Draw(t, "total"), Idle: optional.Draw(t, "idle")}, events.Draw(t, "events")
		rapid.SyncTest(t, func(t *rapid.T) {
			got, err := play(t.Context(), limits, schedule)
			if want := predict(limits, schedule); got != want {
				t.Errorf("got %+v (%v), want %+v", got, err, want)
			}
		})
	})
}
