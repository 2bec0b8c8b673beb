package transport_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestErrorMessage(t *testing.T) {
	for want, e := range map[string]*transport.Error{
		"web17: run: no output for 2m0s (WithIdleTimeout); 1 process survived KILL": {
			Host: "web17", Op: "run", Kind: transport.ErrIdle, Effect: transport.Survivors, Survivors: []int{812},
			Option: "WithIdleTimeout", Err: errors.New("no output for 2m0s"),
		},
		"db3: connect via gate: no SSH banner within 15s (WithConnectTimeout); command not started": {
			Host: "db3", Op: "connect", Via: "gate", Kind: transport.ErrTimeout, Effect: transport.NotStarted,
			Option: "WithConnectTimeout", Err: errors.New("no SSH banner within 15s"),
		},
		"app9: run: link silent for 3m0s (WithLostAfter); outcome unknown": {
			Host: "app9", Op: "run", Kind: transport.ErrLost, Option: "WithLostAfter", Err: errors.New("link silent for 3m0s"),
		},
		"not reached within 1m0s (WithWaitForHost); last attempt: no banner within 15s; command not started": {
			Kind: transport.ErrTimeout, Effect: transport.NotStarted, Limit: time.Minute,
			Option: "WithWaitForHost", Err: errors.New("not reached within 1m0s; last attempt: no banner within 15s"),
		},
		"via gate: auth; command not started":    {Via: "gate", Kind: transport.ErrAuth, Effect: transport.NotStarted},
		"canceled; command stopped":              {Kind: transport.ErrCanceled, Effect: transport.Stopped},
		"local; command exited":                  {Kind: transport.ErrLocal, Effect: transport.Exited},
		"timeout; 2 processes survived KILL":     {Kind: transport.ErrTimeout, Effect: transport.Survivors, Survivors: []int{7, 8}},
		"conflict":                               {Kind: transport.ErrConflict},
		"config":                                 {Kind: transport.ErrConfig, Effect: transport.NotStarted},
		"exit":                                   {Kind: transport.ErrExit, Effect: transport.Exited},
		"skipped":                                {Kind: transport.ErrSkipped, Effect: transport.NotStarted},
		`a\rb: \x1b[2J\nforged; outcome unknown`: {Host: "a\rb", Kind: transport.ErrProtocol, Err: errors.New("\x1b[2J\nforged")},
	} {
		if got := e.Error(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestErrorIs(t *testing.T) {
	kinds := []transport.Kind{
		transport.ErrConfig, transport.ErrUnreachable, transport.ErrHostKey, transport.ErrAuth, transport.ErrBecome,
		transport.ErrTimeout, transport.ErrIdle, transport.ErrLost, transport.ErrCanceled, transport.ErrExit,
		transport.ErrFile, transport.ErrConflict, transport.ErrSkipped, transport.ErrLocal, transport.ErrProtocol,
	}
	for i, kind := range kinds {
		err := fmt.Errorf("wrapped: %w", &transport.Error{Kind: kind, Err: fs.ErrNotExist})
		targets := map[error]bool{
			fs.ErrNotExist: true, fs.ErrPermission: false, errors.New(string(kind)): false,
			context.DeadlineExceeded: kind == transport.ErrTimeout || kind == transport.ErrIdle,
			context.Canceled:         kind == transport.ErrCanceled,
		}
		for j, other := range kinds {
			targets[other] = i == j
		}
		for target, want := range targets {
			if got := errors.Is(err, target); got != want {
				t.Errorf("errors.Is(an Error of the kind %s, %#v) = %v", kind, target, got)
			}
		}
	}
}

func TestInterrupted(t *testing.T) {
	for cause, want := range map[error]transport.Kind{
		context.Canceled: transport.ErrCanceled, errors.New("shutting down"): transport.ErrCanceled,
		context.DeadlineExceeded: transport.ErrTimeout, &watchdog.LimitError{}: transport.ErrTimeout,
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		e := transport.Interrupted(ctx, transport.PhaseShell, transport.NotStarted)
		if e.Kind != want || e.Phase != transport.PhaseShell || e.Effect != transport.NotStarted || !errors.Is(e, cause) {
			t.Errorf("after %v: got %#v, want the kind %s", cause, e, want)
		}
	}
}

func TestEffectAsText(t *testing.T) {
	for effect, want := range map[transport.Effect]string{
		transport.Unknown: `"unknown"`, transport.NotStarted: `"not-started"`, transport.Exited: `"exited"`,
		transport.Stopped: `"stopped"`, transport.Survivors: `"survivors"`,
	} {
		text, err := json.Marshal(effect)
		back := transport.Effect(99)
		if err := errors.Join(err, json.Unmarshal(text, &back)); err != nil || string(text) != want || back != effect {
			t.Errorf("%d became %s and then %d (%v), want %s", effect, text, back, err, want)
		}
	}
	// Whatever is not understood must never read as safe to retry.
	effect := transport.NotStarted
	if err := effect.UnmarshalText([]byte("newer")); err != nil || effect != transport.Unknown {
		t.Errorf("an unknown name became %v, %v", effect, err)
	}
	for _, effect := range []transport.Effect{-1, 5} {
		if got := effect.String(); got != "unknown" {
			t.Errorf("Effect(%d) is %q", effect, got)
		}
	}
}
