package transport_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

const secret = "hunter2"

func TestValidate(t *testing.T) {
	type (
		command = transport.Command
		env     = transport.Env
		limits  = transport.Limits
	)
	longest := strings.Repeat("x", 128<<10-1)
	for i, tt := range []struct {
		cmd  command
		want string // empty if it is valid
	}{
		{command{Shell: "df -h", Env: env{"_a1": ""}, Dir: "a\nb", BecomeUser: "root"}, ""},
		{command{Args: []string{"./-x", "", "-n", longest}}, ""},
		{command{Shell: longest, Env: env{"A": longest[2:]}}, ""},
		{command{Shell: "show", Raw: true, PTY: true}, ""},
		{command{Shell: "x", Limits: limits{Command: watchdog.Never, Grace: 24 * time.Hour}}, ""},

		{command{}, "empty"},
		{command{Shell: " \n\t"}, "empty"},
		{command{Args: []string{"", "x"}}, "empty"},
		{command{Shell: "x", Args: []string{"x"}}, "both Shell and Args"},
		{command{Args: []string{"-x"}}, `"-x" starts with a dash`},
		{command{Shell: "a\x00"}, "command has a NUL"},
		{command{Args: []string{"a", "\x00"}}, "command has a NUL"},
		{command{Shell: "x", Dir: "\x00"}, "directory has a NUL"},
		{command{Shell: "x", BecomeUser: "\x00"}, "become user has a NUL"},
		{command{Shell: longest + "x"}, "over 131071 bytes"},
		{command{Args: []string{"a", longest + "x"}}, "over 131071 bytes"},

		{command{Shell: "x", Raw: true, Env: env{"A": ""}}, "a Raw command"},
		{command{Shell: "x", Raw: true, Dir: "/"}, "a Raw command"},
		{command{Shell: "x", Raw: true, BecomeUser: "root"}, "a Raw command"},
		{command{Shell: "x", Raw: true, LeaveRunning: true}, "a Raw command"},

		{command{Shell: "x", Env: env{"": secret}}, `name ""`},
		{command{Shell: "x", Env: env{"1A": secret}}, `name "1A"`},
		{command{Shell: "x", Env: env{"A;B": secret}}, `name "A;B"`},
		{command{Shell: "x", Env: env{"A=" + secret: ""}}, `name "A=…"`},
		{command{Shell: "x", Env: env{"A": secret + "\x00"}}, "A has a NUL"},
		{command{Shell: "x", Env: env{"A": longest[1:]}}, "A is over 131071 bytes"},

		{command{Shell: "x", Limits: limits{Queue: -1}}, "queue limit is negative"},
		{command{Shell: "x", Limits: limits{Connect: -1}}, "connect limit is negative"},
		{command{Shell: "x", Limits: limits{Start: -1}}, "start limit is negative"},
		{command{Shell: "x", Limits: limits{Command: -1}}, "command limit is negative"},
		{command{Shell: "x", Limits: limits{Idle: -1}}, "idle limit is negative"},
		{command{Shell: "x", Limits: limits{LostAfter: -1}}, "lost-after limit is negative"},
		{command{Shell: "x", Limits: limits{Grace: -1}}, "grace limit is negative"},
		{command{Shell: "x", Limits: limits{Grace: watchdog.Never}}, "grace limit is over"},
	} {
		err := tt.cmd.Validate()
		if (err == nil) != (tt.want == "") || !strings.Contains(fmt.Sprint(err), tt.want) || strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("command %d (%.20q): got %v, want %q and no secret", i, tt.cmd, err, tt.want)
		}
	}
}

func TestLimitsOr(t *testing.T) {
	own := transport.Limits{Queue: 1, Connect: 2, Start: 3, Command: 4, Idle: 5, LostAfter: 6, Grace: 7, Stall: 8, WaitForHost: 9, Capture: 10}
	defaults := transport.Limits{
		Queue: 30 * time.Minute, Connect: 15 * time.Second, Start: 30 * time.Second, Command: 30 * time.Minute,
		Idle: watchdog.Never, LostAfter: 3 * time.Minute, Grace: 5 * time.Second, Stall: time.Minute, Capture: 1 << 20,
	}
	hour := defaults
	hour.Queue, hour.Command = time.Hour, time.Hour
	for name, tt := range map[string]struct{ l, fallback, want transport.Limits }{
		"defaults":              {want: defaults},
		"its own come first":    {own, defaults, own},
		"then the fallback":     {fallback: own, want: own},
		"queue follows command": {l: transport.Limits{Command: time.Hour}, want: hour},
	} {
		if got := tt.l.Or(tt.fallback); got != tt.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tt.want)
		}
	}
}

func TestEnvValuesAreNeverShown(t *testing.T) {
	env := transport.Env{"TOKEN": secret}
	cmd := transport.Command{Shell: "deploy", Env: env}
	check := func(how, got string) {
		t.Helper()
		if strings.Contains(got, secret) || strings.Contains(strings.ToLower(got), fmt.Sprintf("%x", secret)) {
			t.Errorf("%s shows the value: %s", how, got)
		}
	}
	for _, value := range []any{env, &env, cmd, &cmd, []transport.Command{cmd}, struct{ Env transport.Env }{env}} {
		// Not %p or %w: fmt reports those as mistakes, and calls no method to do it.
		for _, verb := range "vTtbcdoOqxXUeEfFgGs" {
			for _, flag := range []string{"", "+", "#", "20.30"} {
				format := "%" + flag + string(verb)
				check(fmt.Sprintf("%s of a %T", format, value), fmt.Sprintf(format, value))
			}
		}
		text, err := json.Marshal(value)
		if err != nil || !bytes.Contains(text, []byte("TOKEN")) {
			t.Errorf("a %T marshals as %s, %v; want the name kept", value, text, err)
		}
		check("JSON", string(text))

		var log strings.Builder
		slog.New(slog.NewTextHandler(&log, nil)).Info("run", "value", value)
		slog.New(slog.NewJSONHandler(&log, nil)).Info("run", "value", value)
		check("slog", log.String())
	}
	if got, want := fmt.Sprint(env), "map[TOKEN:<redacted>]"; got != want || env["TOKEN"] != secret {
		t.Errorf("it prints as %s, want %s and the value untouched", got, want)
	}
	if text, err := json.Marshal(transport.Env(nil)); string(text) != "null" || err != nil {
		t.Errorf("a nil Env marshals as %s, %v", text, err)
	}
}

func TestEnterWithoutAHook(t *testing.T) {
	var outer []transport.Phase
	traced := transport.WithTrace(t.Context(), &transport.Trace{Phase: func(p transport.Phase, _ string) { outer = append(outer, p) }})
	transport.Enter(t.Context(), transport.PhaseDial, "")
	transport.Enter(transport.WithTrace(traced, nil), transport.PhaseBanner, "")
	transport.Enter(transport.WithTrace(traced, &transport.Trace{}), transport.PhaseHandshake, "")
	transport.Enter(traced, transport.PhaseAuth, "")
	if len(outer) != 1 || outer[0] != transport.PhaseAuth {
		t.Errorf("the outer trace saw %v, want only its own phase", outer)
	}
}
