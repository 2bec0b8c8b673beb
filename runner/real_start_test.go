package runner_test

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A conversation is a started command, and its output.
type conversation struct {
	*runner.Process
	t      *testing.T
	output *bufio.Reader
}

func (s site) converse(t *testing.T, cmd runner.Command) conversation {
	t.Helper()
	cmd.Limits.Command = 2 * patience
	p, err := runner.Start(t.Context(), s, s.host, cmd)
	lab.Check(t, err)
	t.Cleanup(func() { _, _ = p.Stop() })
	return conversation{p, t, bufio.NewReader(p.Stdout)}
}

func (c conversation) say(line string) {
	c.t.Helper()
	_, err := io.WriteString(c.Stdin, line+"\n")
	lab.Check(c.t, err)
}

// hear reads up to a line that ends with want.
func (c conversation) hear(want string) {
	c.t.Helper()
	for heard := ""; !strings.HasSuffix(strings.TrimSpace(heard), want); {
		line, err := c.output.ReadString('\n')
		if heard += line; err != nil {
			c.t.Fatalf("got %q and %v, want %q", heard, err, want)
		}
	}
}

func TestAStartedCommandTakesInputAndSignals(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{Sudo: lab.SudoNoPassword}, func(t *testing.T, s site) {
		for _, cmd := range []runner.Command{{}, {BecomeUser: "root"}, {PTY: true}} {
			cmd.Shell = `trap 'echo got USR1' USR1; read -r line; echo "got $line"; while :; do sleep 0.1; done`
			c := s.converse(t, cmd)
			c.say("a line")
			c.hear("got a line")
			lab.Check(t, c.Signal(t.Context(), transport.SIGUSR1))
			c.hear("got USR1")
			wantKind(t, c.Signal(t.Context(), "9 -1"), transport.ErrConfig)
			lab.Check(t, c.Signal(t.Context(), transport.SIGKILL))
			res, err := c.Wait()
			wantError(t, err, "exit/command/exited", "exit status 137")
			wantSame(t, "Signaled", res.Signaled, true)
			wantSame(t, "a signal after the end", errors.Is(c.Signal(t.Context(), transport.SIGTERM), transport.ErrEnded), true)
		}

		c := s.converse(t, runner.Shell(stubborn))
		s.waitCount(t, 1, stubbornMembers()...)
		wantKind(t, c.Resize(t.Context(), runner.Size{Columns: 1, Rows: 1}), transport.ErrConfig)
		_, err := c.Stop()
		wantError(t, err, "canceled/command/stopped")
		_, readErr := io.ReadAll(c.Stdout)
		wantSame(t, "the end of its output", readErr, err)
		s.wantNothingLeft(t)
	})
}

func TestADeathBySignalIsToldFromAnExit(t *testing.T) {
	t.Parallel()
	for _, sh := range []lab.Shell{lab.Dash, lab.Ash, lab.Ksh93} {
		t.Run(string(sh), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.Options{BinSh: sh})
			for _, cmd := range []runner.Command{{}, {PTY: true}, {Raw: true}} {
				for text, signaled := range map[string]bool{"exit 129": false, "kill -HUP $$": true} {
					cmd.Shell = text
					res, _ := s.run(cmd)
					if res.ExitCode != 129 || res.Signaled != signaled || len(res.Stdout)+len(res.Stderr) > 0 {
						t.Errorf("%s, PTY %v, Raw %v: got %+v", text, cmd.PTY, cmd.Raw, res)
					}
				}
			}
		})
	}
}

func TestALoginShellOnATerminalThatChangesSize(t *testing.T) {
	t.Parallel()
	terminal := runner.Terminal{Type: "vt220", Size: runner.Size{Columns: 132, Rows: 50}}
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		commands := []runner.Command{runner.LoginShell(terminal)}
		if s.server != nil {
			commands = append(commands, runner.Command{Raw: true, PTY: true, Terminal: terminal})
		}
		for _, cmd := range commands {
			c := s.converse(t, cmd)
			c.say(`echo "$TERM $(stty size)"`)
			c.hear("vt220 50 132")
			lab.Check(t, c.Resize(t.Context(), runner.Size{Columns: 100, Rows: 30}))
			c.say(`stty size`)
			c.hear("30 100")
			c.say("sleep 1000")
			s.WaitProcess(t, "sleep 1000")
			c.say("\x03")
			s.waitCount(t, 0, "sleep 1000")
			c.say("exit 7")
			res, _ := c.Wait()
			wantSame(t, "exit code", res.ExitCode, 7)
		}
		s.wantNothingLeft(t)
	})
}

func TestMergedStderrKeepsItsOrder(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		cmd := runner.Command{Shell: "for i in $(seq 500); do echo out; echo err >&2; done", MergeStderr: true}
		res, err := s.run(cmd)
		job, jobErr := runner.Job(s, s.host, "j").Run(t.Context(), cmd)
		lab.Check(t, errors.Join(err, jobErr))
		for _, res := range []runner.Result{res, job.Result} {
			wantSame(t, "in order, on stdout", string(res.Stdout) == strings.Repeat("out\nerr\n", 500) && len(res.Stderr) == 0, true)
		}
	})
}
