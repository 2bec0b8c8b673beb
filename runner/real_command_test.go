package runner_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func TestAHungLoginShellNeverRunsTheCommand(t *testing.T) {
	t.Parallel()
	onEachServer(t, lab.Options{LoginScript: "until [ -e woken ]; do sleep 0.1; done"}, func(t *testing.T, s site) {
		call := s.start(t, limited("touch ran", runner.Limits{Start: 3 * time.Second}))
		s.WaitProcess(t, "sleep 0.1")
		wantError(t, call.wait(t, 3*time.Second), "timeout/shell/not-started", "Limits.Start")
		s.server.MustRun(t, "touch /home/lab/woken")
		s.WaitNoProcesses(t)
		if got := s.output(t, "ls"); got != "woken" {
			t.Errorf("the home directory holds %q", got)
		}
	})
}

func TestEveryLoginShellPassesExactBytes(t *testing.T) {
	t.Parallel()
	const nasty = "it's \"$HOME\" `id` !! \\ %s \t * é \xf9\xff\n\n"
	for i, shell := range lab.Shells() {
		binSh := []lab.Shell{lab.Dash, lab.Bash, lab.Ash}[i%3]
		t.Run(fmt.Sprintf("%s then %s", shell, binSh), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.Options{Shell: shell, BinSh: binSh, LoginScript: "printf 'Welcome'; sh -c 'echo mind the quota >&2'"})
			cmd := runner.Exec("sh", "-c", `printf %s "$1"; printf %s "$V" >&2; cat; exit 42`, "sh", nasty)
			cmd.Env = transport.Env{"V": nasty}
			for range 2 { // a new session, and one that was kept
				cmd.Stdin = strings.NewReader("\x00" + nasty)
				res, err := s.run(cmd)
				wantError(t, err, "exit/command/exited", "exit status 42")
				if string(res.Stdout) != nasty+"\x00"+nasty || string(res.Stderr) != nasty || res.ExitCode != 42 {
					t.Errorf("got %q, %q and status %d", res.Stdout, res.Stderr, res.ExitCode)
				}
			}
			call := s.start(t, runner.Shell(stubborn))
			s.waitCount(t, 1, "sleep 1007")
			wantError(t, call.stop(t), "canceled/command/stopped")
			s.wantNothingLeft(t)
		})
	}
}

func TestALimitStopsACommandAndKeepsItsOutput(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		const text = "echo so; echo far >&2; sleep 1000"
		for outcome, call := range map[string]*call{
			"timeout/command/stopped": s.start(t, limited(text, runner.Limits{Command: 2 * time.Second})),
			"idle/command/stopped":    s.start(t, limited(text, runner.Limits{Idle: 2 * time.Second})),
		} {
			wantError(t, call.wait(t, 2*time.Second), outcome, "web: run: ", "2s (Limits.")
			if res := call.res; string(res.Stdout) != "so\n" || string(res.Stderr) != "far\n" || res.ExitCode != -1 {
				t.Errorf("%s: got %q, %q and status %d", outcome, res.Stdout, res.Stderr, res.ExitCode)
			}
		}
		s.wantCount(t, 0, "sleep 1000")
		s.wantNothingLeft(t)
	})
}

func TestAStubbornTreeDiesAndItsTwinLives(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		first, twin := s.start(t, runner.Shell(stubborn)), s.start(t, runner.Shell(stubborn))
		s.waitCount(t, 2, stubbornMembers()...)
		wantError(t, first.stop(t), "canceled/command/stopped")
		s.wantCount(t, 1, stubbornMembers()...)
		select {
		case <-twin.done:
			t.Fatalf("the twin ended too: %v", twin.err)
		default:
		}
		wantError(t, twin.stop(t), "canceled/command/stopped")
		s.wantCount(t, 0, stubbornMembers()...)
		s.wantNothingLeft(t)
	})
}

func TestATreeThatKeepsForkingDies(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		call := s.start(t, runner.Shell("trap '' TERM; while :; do (setsid sleep 1000 &); sleep 0.02; done"))
		s.WaitProcess(t, "sleep 1000")
		wantError(t, call.stop(t), "canceled/command/stopped")
		s.wantCount(t, 0, "sleep 1000")
	})
}

func TestADaemonOutlivesItsCommand(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		call := s.start(t, runner.Shell("echo up; (until [ -e ~/speak ]; do sleep 0.05; done; echo late; exec sleep 1000) &"))
		if err := call.wait(t, 0); err != nil || string(call.res.Stdout) != "up\n" {
			t.Fatalf("got %q, %v", call.res.Stdout, err)
		}
		next := s.start(t, runner.Shell("touch ~/speak; sleep 1001"))
		daemon := s.WaitProcess(t, "sleep 1000")
		wantError(t, next.stop(t), "canceled/command/stopped")
		if len(next.res.Stdout) > 0 {
			t.Errorf("the next command got the daemon's output: %q", next.res.Stdout)
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
		eventually(t, "the daemon and its relays alone are left", func() bool {
			left, err := s.Processes()
			return err == nil && len(left) <= 3
		})
		s.wantCount(t, 1, "sleep 1000")
		if err := s.Signal(daemon.PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		s.WaitNoProcesses(t)
	})
}

func TestNoStdinIsEndOfInput(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		if got := s.output(t, "cat; read -r line || echo ended"); got != "ended" {
			t.Errorf("got %q", got)
		}
	}, runner.WithCommandTimeout(patience))
}

// residentKiB returns the memory that the host's processes hold.
func (s site) residentKiB(t *testing.T) (total int) {
	t.Helper()
	for line := range strings.FieldsSeq(s.output(t, "cat /proc/[0-9]*/status 2>/dev/null | awk '/^RssAnon/ {print $2}'")) {
		n, err := strconv.Atoi(line)
		if err != nil {
			t.Fatal(err)
		}
		total += n
	}
	return total
}

// A byteCounter is a writer that reports once it has seen enough.
type byteCounter struct {
	left   int
	enough chan struct{}
}

func (c *byteCounter) Write(p []byte) (int, error) {
	if c.left > 0 && c.left <= len(p) {
		close(c.enough)
	}
	c.left -= len(p)
	return len(p), nil
}

func TestEndlessOutputIsNotHoarded(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{}, runner.WithCaptureLimit(1000))
	out := &byteCounter{left: 64 << 20, enough: make(chan struct{})}
	call := s.start(t, runner.Command{Shell: "yes", Stdout: out})
	select {
	case <-out.enough:
	case <-call.done:
		t.Fatal(call.err)
	}
	if held := s.residentKiB(t); held > 32<<10 {
		t.Errorf("after 64 MiB of output the host's processes hold %d KiB", held)
	}
	wantError(t, call.stop(t), "canceled/command/stopped")
	if len(call.res.Stdout) != 1000 || !call.res.Truncated {
		t.Errorf("kept %d bytes, truncated: %v", len(call.res.Stdout), call.res.Truncated)
	}
}

func TestLimitsFireUnderEndlessOutput(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		// The host's answer queues behind megabytes of output. With the default grace, a busy machine has time to read them.
		call := s.start(t, limited("yes & yes >&2", runner.Limits{Command: time.Second, Grace: 5 * time.Second}))
		wantError(t, call.wait(t, time.Second), "timeout/command/stopped")
		s.wantCount(t, 0, "yes")
		s.wantNothingLeft(t)
	})
}

func noise(seed byte, n int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{seed}), n) }

func digest(r io.Reader) []byte {
	h := sha256.New()
	_, _ = io.Copy(h, r)
	return h.Sum(nil)
}

func TestTenMiBThroughAllThreeStreamsAtOnce(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		stdout, stderr := sha256.New(), sha256.New()
		mustRun(t, s, s.host, runner.Command{Shell: "tee /dev/stderr", Stdin: noise(1, 10<<20), Stdout: stdout, Stderr: stderr})
		if want := digest(noise(1, 10<<20)); !bytes.Equal(stdout.Sum(nil), want) || !bytes.Equal(stderr.Sum(nil), want) {
			t.Error("the output differs from the input")
		}
	})
}

func TestInputWaitsForACommandThatReadsLate(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		// More than the command's pipe holds, and so little that the client is done with it at once.
		const size = 100_000
		out := mustRun(t, s, s.host, runner.Command{Shell: "sleep 4; wc -c", Stdin: noise(1, size), Limits: runner.Limits{Grace: time.Millisecond}})
		if got := strings.TrimSpace(out); got != fmt.Sprint(size) {
			t.Errorf("the command read %s bytes", got)
		}
	})
}

func TestABlockedWriterDoesNotKeepTheCommandAlive(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		r, w := io.Pipe()
		defer r.Close()
		call := s.start(t, runner.Command{Shell: "yes", Stdout: w, Limits: runner.Limits{Command: 2 * time.Second}})
		wantError(t, call.wait(t, 2*time.Second), "timeout/command/stopped")
		s.wantCount(t, 0, "yes")
	})
}

func TestEndlessInputThatNobodyReadsDoesNotDelayTheKill(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		call := s.start(t, runner.Command{Shell: "head -c 1000000 >/dev/null; sleep 1000", Stdin: noise(2, 1<<60)})
		s.WaitProcess(t, "sleep 1000")
		wantError(t, call.stop(t), "canceled/command/stopped")
		s.wantNothingLeft(t)
	})
}

func TestCloseDuringARun(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		call := s.start(t, runner.Shell(stubborn))
		s.waitCount(t, 1, stubbornMembers()...)
		for range 2 {
			if err := s.Close(); err != nil {
				t.Error(err)
			}
			s.wantCount(t, 0, stubbornMembers()...)
		}
		wantError(t, call.wait(t, 0), "canceled/command/stopped", "closed")
		s.WaitNoProcesses(t)
	})
}

func TestAHostThatLacksSomething(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]lab.Options{
		"proc":                {HideProc: true},
		"setsid":              {Hide: []string{"setsid"}},
		"both":                {HideProc: true, Hide: []string{"setsid"}},
		"both, with bash":     {HideProc: true, Hide: []string{"setsid"}, BinSh: lab.Bash},
		"setsid, on dropbear": {Hide: []string{"setsid"}, Kind: lab.Dropbear},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, o)
			got := mustRun(t, s, s.host, runner.Command{Shell: "cat", Stdin: noise(3, 40<<10)})
			if !bytes.Equal(digest(strings.NewReader(got)), digest(noise(3, 40<<10))) {
				t.Error("the output differs from the input")
			}
			call := s.start(t, runner.Shell("trap '' TERM; sleep 1001 & sleep 1002"))
			s.waitCount(t, 1, "sleep 1001", "sleep 1002")
			if e := wantKind(t, call.stop(t), transport.ErrCanceled); e.Effect == transport.Stopped {
				s.wantCount(t, 0, "sleep 1001", "sleep 1002")
			} else if e.Effect != transport.Unknown || !o.HideProc {
				t.Errorf("the effect is %v", e.Effect)
			}
			s.wantNothingLeft(t)
		})
	}
}

// With no process table, a terminal's shell cannot see that nothing holds the terminal. And
// su does not pass a hang-up on.
func TestATerminalUnderSuEndsOnAHostWithNoProcessTable(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{HideProc: true})
	s.host.Become = sudoWith(lab.DefaultPassword)
	s.host.Become.Method = "su"
	if got := mustRun(t, s, s.host, runner.Command{Shell: "id -un", PTY: true}); got != "root\r\n" {
		t.Errorf("the output is %q", got)
	}
	s.wantNothingLeft(t)
}

// The supervisor gets TERM when the host shuts down, or when it is itself a command on a via host.
func TestTERMToTheSupervisorIsNoEndOfInput(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{})
	stdin, input := io.Pipe()
	const script = `trap '' TERM; kill -s TERM -- -$(($(ps -o pgid= -p $PPID))); cat && : >/tmp/saw-the-end`
	if _, err := s.Run(t.Context(), s.host, runner.Command{Shell: script, Stdin: stdin}); err == nil {
		t.Error("the command succeeded")
	}
	lab.Check(t, input.Close())
	s.wantNothingLeft(t)
	if _, err := os.Stat(s.server.Path("/tmp/saw-the-end")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the command saw its input end (%v)", err)
	}
}

func TestSecretsAreInNoArgumentList(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Sudo: lab.SudoPassword})
	s.host.Become = sudoWith(lab.DefaultPassword)
	call := s.start(t, runner.Command{Shell: "sleep 1000", Env: transport.Env{"TOKEN": "s3cr3t-value"}})
	pid := s.WaitProcess(t, "sleep 1000").PID
	if environ, err := os.ReadFile(s.server.Path(fmt.Sprintf("/proc/%d/environ", pid))); !bytes.Contains(environ, []byte("TOKEN=s3cr3t-value")) {
		t.Errorf("the command lacks its variable (%v)", err)
	}
	all, err := s.Processes()
	if text := fmt.Sprint(all) + s.server.Log(); err != nil || strings.Contains(text, "s3cr3t") || strings.Contains(text, lab.DefaultPassword) {
		t.Errorf("%s, %v", text, err)
	}
	wantError(t, call.stop(t), "canceled/command/stopped")
}
