package sshtransport

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

func TestAnInterruptedRawCommandIsUnknown(t *testing.T) {
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		c := connect(t, trusting(t, &s.Endpoint), s.Host("web"))
		for child, line := range map[string]string{
			"sleep 600": "setsid sleep 600 >/dev/null 2>&1 & wait",
			"sleep 601": "sleep 601; true",
			"sleep 602": "trap 'exit 0' TERM; setsid sleep 602 >/dev/null 2>&1 & wait",
		} {
			ctx, cancel := context.WithCancel(t.Context())
			done := start(ctx, t, c, rawCommand(line))
			s.WaitProcess(t, child)
			cancel()
			wantError(t, (<-done).err, "canceled/command/unknown")
		}
	})
}

// drained runs cmd, and returns its output and whether that was reported as open.
func drained(ctx context.Context, t *testing.T, c *conn, cmd transport.Command) (out string, open bool) {
	t.Helper()
	var stdout bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	status, err := c.Run(transport.WithTrace(ctx, &transport.Trace{OutputOpen: func() { open = true }}), cmd)
	if status != 3 || err != nil {
		t.Errorf("status %d, error %v", status, err)
	}
	return stdout.String(), open
}

func TestRawDrain(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	tr := trusting(t, &s.Endpoint)
	for name, tt := range map[string]struct {
		drain      transport.Drain
		line, want string
		open       bool
	}{
		"no child":             {transport.DrainBriefly, "echo a", "a\n", false},
		"a daemon":             {transport.DrainBriefly, "echo a; sleep 100 & true", "a\n", true},
		"a daemon that prints": {transport.DrainBriefly, "echo a; while echo b >&2; do sleep 0.3; done & true", "a\n", true},
		"fully":                {transport.DrainFully, "(sleep 2; echo a) & true", "a\n", false},
		"none":                 {transport.DrainNone, "echo a; sleep 100 & true", "a\n", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd, ctx := rawCommand(tt.line+"; exit 3"), within(t, patience)
			cmd.Drain = tt.drain
			if got, open := drained(ctx, t, connect(t, tr, s.Host("web")), cmd); got != tt.want || open != tt.open || ctx.Err() != nil {
				t.Errorf("got %q, open %v, context %v", got, open, ctx.Err())
			}
		})
	}
	t.Run("the status stands when the context ends", func(t *testing.T) {
		t.Parallel()
		ctx, cancel := context.WithCancel(t.Context())
		cmd := rawCommand("(while kill -0 $$; do sleep 0.1; done; sleep 1; echo; sleep 100) 2>&- & exit 3")
		cmd.Drain = transport.DrainFully
		cmd.Stdout = writerFunc(func(p []byte) (int, error) { time.AfterFunc(time.Second, cancel); return len(p), nil })
		if _, open := drained(ctx, t, connect(t, tr, s.Host("web")), cmd); !open {
			t.Error("the output is not reported as open")
		}
	})
}

func TestRawOutputThatFollowsTheStatus(t *testing.T) {
	t.Parallel()
	exit := func(ch ssh.Channel) { _, _ = ch.SendRequest("exit-status", false, []byte{0, 0, 0, 3}) }
	t.Run("is whole over a slow link", func(t *testing.T) {
		t.Parallel()
		const packets, size = 42, 32 << 10
		s := lab.StartScripted(t, lab.Script{Handler: func(_ string, ch ssh.Channel) int {
			exit(ch)
			for range packets {
				_, _ = ch.Write(make([]byte, size))
				time.Sleep(transport.DrainLimit / (packets - 2))
			}
			_ = ch.Close()
			return lab.NoExit
		}})
		if got, open := drained(within(t, patience), t, connect(t, trusting(t, &s.Endpoint), s.Host("web")), rawCommand("show")); len(got) != packets*size || open {
			t.Errorf("got %d bytes, open %v", len(got), open)
		}
	})
	t.Run("is open if the link is cut", func(t *testing.T) {
		t.Parallel()
		s := lab.StartScripted(t, lab.Script{Handler: func(_ string, ch ssh.Channel) int {
			exit(ch)
			_, _ = ch.Write([]byte("half"))
			return lab.NoExit
		}})
		link, cmd := lab.StartProxy(t, s.Addr()), rawCommand("show")
		var got strings.Builder
		cmd.Drain = transport.DrainFully
		cmd.Stdout = writerFunc(func(p []byte) (int, error) { link.Cut(); return got.Write(p) })
		c := connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
		if _, open := drained(within(t, patience), t, c, cmd); !open {
			t.Errorf("%q is reported as whole", got.String())
		}
	})
}
