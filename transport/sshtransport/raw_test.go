package sshtransport

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

func rawCommand(line string) transport.Command { return transport.Command{Shell: line, Raw: true} }

func TestRawOnEachServer(t *testing.T) {
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		c := connect(t, trusting(t, &s.Endpoint), s.Host("web"))

		t.Run("streams are exact", func(t *testing.T) {
			in := make([]byte, 5<<20)
			rand.Read(in)
			var stdout, stderr bytes.Buffer
			cmd := rawCommand("tee copy; cat copy >&2; exit 3")
			cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(in), &stdout, &stderr
			status, err := c.Run(within(t, patience), cmd)
			if status != 3 || err != nil || !bytes.Equal(stdout.Bytes(), in) || !bytes.Equal(stderr.Bytes(), in) {
				t.Errorf("status %d, error %v, %d and %d bytes of %d", status, err, stdout.Len(), stderr.Len(), len(in))
			}
		})
		t.Run("no input ends at once", func(t *testing.T) {
			if got := output(t, c, "wc -c"); got != "0" {
				t.Errorf("got %q", got)
			}
		})
		t.Run("a signal is 128 more", func(t *testing.T) {
			if status, err := c.Run(within(t, patience), rawCommand("kill -KILL $$")); status != 137 || err != nil {
				t.Errorf("status %d, error %v", status, err)
			}
		})
		t.Run("a terminal", func(t *testing.T) {
			var out bytes.Buffer
			cmd := rawCommand("echo $TERM; stty size")
			cmd.PTY, cmd.Stdout = true, &out
			if _, err := c.Run(within(t, patience), cmd); err != nil || out.String() != "xterm\r\n24 80\r\n" {
				t.Errorf("got %q, %v", &out, err)
			}
		})
		t.Run("no text is a shell", func(t *testing.T) {
			cmd := rawCommand("")
			cmd.Stdin = strings.NewReader("exit 9\n")
			if status, err := c.Run(within(t, patience), cmd); status != 9 || err != nil {
				t.Errorf("status %d, error %v", status, err)
			}
		})
		t.Run("a cancel signals", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			done := start(ctx, t, c, rawCommand("exec sleep 100"))
			s.WaitProcess(t, "sleep 100")
			cancel()
			wantError(t, (<-done).err, "canceled/command/unknown")
			s.WaitNoProcesses(t)
		})
		t.Run("a failed input is not an ended one", func(t *testing.T) {
			cmd := rawCommand("read -r line; read -r line; touch ended")
			cmd.Stdin = io.MultiReader(strings.NewReader("one\n"), iotest.ErrReader(errors.New("disk fault")))
			_, err := c.Run(within(t, patience), cmd)
			wantError(t, err, "local/command/unknown", "reading stdin: disk fault")
			s.WaitNoProcesses(t)
			output(t, c, "test ! -e ended")
		})
		t.Run("a writer panics", func(t *testing.T) {
			cmd := rawCommand("echo; exec sleep 100")
			cmd.Stdout = writerFunc(func([]byte) (int, error) { panic("full") })
			_, err := c.Run(within(t, patience), cmd)
			wantError(t, err, "local/command/unknown", "writing stdout: panic: full")
			s.WaitNoProcesses(t)
		})
		t.Run("a background child holds the output", func(t *testing.T) {
			if got := output(t, c, "sleep 100 & echo done"); got != "done" {
				t.Errorf("got %q", got)
			}
		})
	})
}

func TestRawDrainWaitsForASlowWriter(t *testing.T) {
	t.Parallel()
	s := lab.StartScripted(t, lab.Script{Handler: func(_ string, ch ssh.Channel) int {
		_, _ = ch.Write(make([]byte, 100_000))
		return 0
	}})
	got, cmd := 0, rawCommand("show")
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		if got == 0 {
			time.Sleep(transport.DrainQuiet * 3 / 2)
		}
		got += len(p)
		return len(p), nil
	})
	_, err := connect(t, trusting(t, &s.Endpoint), s.Host("switch")).Run(within(t, patience), cmd)
	if err != nil || got != 100_000 {
		t.Errorf("got %d bytes, %v", got, err)
	}
}

func TestRawOnAFaultyServer(t *testing.T) {
	t.Parallel()
	neverEnds := func(string, ssh.Channel) int { return lab.NoExit }
	for name, tt := range map[string]struct {
		script        lab.Script
		outcome, says string
		retired       bool
	}{
		"open is never answered": {lab.Script{Fault: lab.StallOpen}, "timeout/session/not-started", "", true},
		"exec is never answered": {lab.Script{Fault: lab.StallExec}, "timeout/session/unknown", "", true},
		"the channel closes":     {lab.Script{Fault: lab.CloseChannel}, "lost/command/unknown", "no exit status", false},
		"the connection closes":  {lab.Script{Fault: lab.CloseConnection}, "lost/command/unknown", "connection", true},
		"the command never ends": {lab.Script{Handler: neverEnds}, "timeout/command/unknown", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := lab.StartScripted(t, tt.script)
			c := connect(t, trusting(t, &s.Endpoint), s.Host("switch"))
			_, err := c.Run(within(t, 2*brief), rawCommand("show"))
			wantError(t, err, tt.outcome, tt.says)
			if retired := c.Err() != nil; retired != tt.retired {
				t.Errorf("Err is %v", c.Err())
			}
			if n := len(s.Commands()); n > 1 {
				t.Errorf("asked for %d times", n)
			}
		})
	}
}

func TestRawEndsOnItsStatusThoughTheChannelStaysOpen(t *testing.T) {
	t.Parallel()
	s := lab.StartScripted(t, lab.Script{Handler: func(_ string, ch ssh.Channel) int {
		_, _ = ch.SendRequest("exit-status", false, []byte{0, 0, 0, 0})
		fmt.Fprint(ch, "late")
		return lab.NoExit
	}})
	if got := output(t, connect(t, trusting(t, &s.Endpoint), s.Host("switch")), "show"); got != "late" {
		t.Errorf("got %q", got)
	}
}

func TestRawRefusesBecome(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{})
	host := s.Host("web")
	host.Become.Enabled = true
	_, err := connect(t, trusting(t, &s.Endpoint), host).Run(t.Context(), rawCommand("id"))
	wantError(t, err, "config//not-started", "become")
	if got := s.Commands(); len(got) > 0 {
		t.Errorf("ran %q", got)
	}
}
