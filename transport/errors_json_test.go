package transport_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/transport"
)

func viaJSON(t rapid.TB, e *transport.Error) *transport.Error {
	data, err := json.Marshal(e)
	if err != nil {
		t.Fatal(err)
	}
	var back transport.Error
	if err := json.Unmarshal(data, &back); err != nil {
		t.Fatal(err)
	}
	return &back
}

func TestErrorAsJSON(t *testing.T) {
	e := transport.Error{
		Host: "web17", Op: "run", Kind: transport.ErrIdle, Phase: transport.PhaseCommand, Effect: transport.Survivors,
		Limit: 2 * time.Minute, Option: "WithIdleTimeout", Survivors: []int{812}, Err: errors.New("no output for 2m0s"),
		Diagnosis: &transport.Diagnosis{Kind: transport.BlockedOnMount, Detail: "df is blocked"},
	}
	const want = `{"kind":"idle","phase":"command","effect":"survivors",` +
		`"message":"web17: run: no output for 2m0s (WithIdleTimeout); df is blocked; 1 process survived KILL",` +
		`"survivors":[812],"diagnosis":{"kind":"mount","detail":"df is blocked"},` +
		`"host":"web17","op":"run","limit_ms":120000,"option":"WithIdleTimeout"}`
	for _, v := range []any{e, &e} {
		if got, err := json.Marshal(v); err != nil || string(got) != want {
			t.Errorf("%T: got %s, %v\nwant %s", v, got, err, want)
		}
	}
}

func TestErrorSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.Just(""), rapid.String(), rapid.SampledFrom([]string{"0", "web1: ", "; command stopped", "\x1b[2J"}))
		e := &transport.Error{
			Host: text.Draw(t, "host"), Op: text.Draw(t, "op"), Via: text.Draw(t, "via"), Option: text.Draw(t, "option"),
			Kind:     rapid.SampledFrom([]transport.Kind{transport.ErrExit, transport.ErrTimeout, transport.ErrFile, "new"}).Draw(t, "kind"),
			Phase:    rapid.SampledFrom([]transport.Phase{"", transport.PhaseDial, transport.PhaseTransfer}).Draw(t, "phase"),
			Effect:   transport.Effect(rapid.IntRange(0, 4).Draw(t, "effect")),
			Limit:    time.Duration(rapid.IntRange(0, 1e7).Draw(t, "limit")) * time.Millisecond,
			ExitCode: rapid.IntRange(0, 255).Draw(t, "exit"),
		}
		if rapid.Bool().Draw(t, "diagnosed") {
			e.Survivors = rapid.SliceOfN(rapid.IntRange(2, 9999), 1, 3).Draw(t, "survivors")
			e.Diagnosis = &transport.Diagnosis{Kind: transport.BlockedOnLock, Detail: text.Draw(t, "detail"), Processes: []transport.Process{{PID: 7}}}
		}
		sentinels := []error{fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, transport.ErrBusy, errors.New("other")}
		if rapid.Bool().Draw(t, "caused") {
			e.Err = fmt.Errorf("%s%w", text.Draw(t, "cause"), rapid.SampledFrom(sentinels).Draw(t, "sentinel"))
		}

		back := viaJSON(t, e)
		if back.Error() != e.Error() {
			t.Errorf("got %q, want %q", back, e)
		}
		for _, target := range append(sentinels[:4:4], e.Kind, context.DeadlineExceeded) {
			if errors.Is(back, target) != errors.Is(e, target) {
				t.Errorf("whether it matches %v has changed", target)
			}
		}
		if back.Err, e.Err = nil, nil; !reflect.DeepEqual(back, e) {
			t.Errorf("got %#v, want %#v", back, e)
		}
	})
}

func TestErrorOf(t *testing.T) {
	exit := &transport.Error{Host: "web1", Op: "run", Kind: transport.ErrExit, Effect: transport.Exited, Err: errors.New("exit status 3")}
	for _, c := range []struct {
		err     error
		kind    transport.Kind
		effect  transport.Effect
		message string
	}{
		{exit, transport.ErrExit, transport.Exited, "web1: run: exit status 3"},
		{fmt.Errorf("migrate: %w", exit), transport.ErrExit, transport.Exited, "web1: run: migrate: exit status 3"},
		{errors.New("un\nhealthy"), transport.ErrLocal, transport.Unknown, `un\nhealthy; outcome unknown`},
		{fmt.Errorf("poll: %w", context.DeadlineExceeded), transport.ErrTimeout, transport.Unknown, "poll: context deadline exceeded; outcome unknown"},
		{context.Canceled, transport.ErrCanceled, transport.Unknown, "context canceled; outcome unknown"},
		{fmt.Errorf("%w: not a web host", transport.ErrSkipped), transport.ErrSkipped, transport.Unknown, "skipped: not a web host"},
	} {
		e := transport.ErrorOf(c.err)
		if e.Kind != c.kind || e.Effect != c.effect || e.Error() != c.message || c.err != error(exit) && !errors.Is(e, c.err) { //nolint:errorlint // a copy does not match its original
			t.Errorf("%v: got %s/%s %q", c.err, string(e.Kind), e.Effect, e)
		}
		if e == exit {
			t.Error("the result is not a copy")
		}
	}
	if e := transport.ErrorOf(nil); e != nil {
		t.Errorf("got %v for nil", e)
	}
}

func FuzzErrorJSON(f *testing.F) {
	f.Add(`{"kind":"lost","phase":"command","effect":"unknown","message":"a: run: gone; outcome unknown","host":"a","op":"run"}`)
	f.Add(`{"message":"\u001b[2J","is":["exist"],"diagnosis":{"detail":"\n"}}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, data string) {
		var e transport.Error
		if json.Unmarshal([]byte(data), &e) != nil {
			return
		}
		if back := viaJSON(t, &e); back.Error() != e.Error() {
			t.Errorf("got %q, want %q", back, &e)
		}
	})
}
