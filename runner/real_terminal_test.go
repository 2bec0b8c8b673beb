package runner_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func TestATerminal(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		res, err := s.run(runner.Command{Shell: "test -t 0 && test -t 1 && echo out >/dev/tty && echo err >&2; exit 3", PTY: true})
		wantError(t, err, "exit/command/exited")
		if string(res.Stdout) != "out\r\nerr\r\n" || res.ExitCode != 3 {
			t.Errorf("got %q and status %d", res.Stdout, res.ExitCode)
		}

		got := mustRun(t, s, s.host, runner.Command{
			Shell: `stty -echo; printf 'Password: '; read -r p </dev/tty; echo "${#p} letters"; printf 'done> '; sleep 1000`, PTY: true,
			Prompts: []runner.Prompt{
				{Pattern: regexp.MustCompile(`Password: $`), Secret: inventory.NewSecret("hunter2")},
				{Pattern: regexp.MustCompile(`done> $`), Final: true},
			},
		})
		if !strings.HasPrefix(got, "Password: 7 letters\r\ndone> ") {
			t.Errorf("got %q", got)
		}

		call := s.start(t, runner.Command{Shell: stubborn, PTY: true})
		s.waitCount(t, 1, stubbornMembers()...)
		wantError(t, call.stop(t), "canceled/command/stopped")
		s.wantCount(t, 0, append(stubbornMembers(), "sleep 1000")...)
		s.wantNothingLeft(t)
	})
}

func TestATerminalsTreeEndsWithTheLink(t *testing.T) {
	t.Parallel()
	onEachServer(t, lab.Options{}, func(t *testing.T, s site) {
		for _, fault := range []func(){s.link.Cut, s.link.Freeze} {
			call := s.start(t, runner.Command{Shell: stubborn, PTY: true})
			s.waitCount(t, 1, stubbornMembers()...)
			fault()
			wantError(t, call.wait(t, 3*time.Second), "lost/command/unknown")
			s.WaitNoProcesses(t)
		}
	}, runner.WithLostAfter(3*time.Second))
}

// playSwitch is a device with no sh, which pages its output and never closes its channel.
func playSwitch(command string, ch ssh.Channel) int {
	keys := bufio.NewReader(ch)
	show := func() bool {
		for page := range 3 {
			_, _ = fmt.Fprintf(ch, "page %d\r\n--More--", page)
			if key, err := keys.ReadByte(); err != nil || key != ' ' {
				return false
			}
			_, _ = io.WriteString(ch, "\r")
		}
		return true
	}
	switch command {
	case "show version":
		_, _ = io.WriteString(ch, "version 12\r\n")
		_, _ = ch.SendRequest("exit-status", false, make([]byte, 4))
	case "show run":
		show()
	case "":
		for {
			_, _ = io.WriteString(ch, "sw1# ")
			if line, err := keys.ReadString('\n'); err != nil || line != "show run\n" || !show() {
				break
			}
		}
	}
	return lab.NoExit
}

func TestASwitch(t *testing.T) {
	t.Parallel()
	device := lab.StartScripted(t, lab.Script{Handler: playSwitch})
	s := site{host: device.Host("sw1"), Client: sshClient(t, device.KnownHosts(t), runner.WithCommandTimeout(patience))}

	if got := mustRun(t, s, s.host, runner.Command{Shell: "show version", Raw: true}); got != "version 12\r\n" {
		t.Errorf("ending on the exit status: got %q", got)
	}

	prompt := regexp.MustCompile(`sw1# $`)
	got := mustRun(t, s, s.host, runner.Command{Raw: true, PTY: true, Prompts: []runner.Prompt{
		{Pattern: regexp.MustCompile(`--More--$`), Answer: " ", Repeat: true},
		{Pattern: prompt, Answer: "show run\n"},
		{Pattern: prompt, Final: true},
	}})
	if strings.Count(got, "page ") != 3 || !strings.HasSuffix(got, "sw1# ") {
		t.Errorf("ending on a prompt: got %q", got)
	}

	call := s.start(t, runner.Command{Shell: "show run", Raw: true, PTY: true, Limits: runner.Limits{Idle: time.Second, Grace: shortGrace}})
	wantError(t, call.wait(t, time.Second), "idle/command/unknown")
	if string(call.res.Stdout) != "page 0\r\n--More--" {
		t.Errorf("ending on the limit: got %q", call.res.Stdout)
	}
}

func TestTerminalsThatAreCanceledAsTheyStartLeaveNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{Sudo: lab.SudoNoPassword}, func(t *testing.T, s site) {
		s.output(t, "true")
		for _, user := range []string{"", "root"} {
			// The cancels are spread over the time that a start takes here.
			begun := time.Now()
			mustRun(t, s, s.host, runner.Command{Shell: "true", PTY: true, BecomeUser: user})
			start := time.Since(begun)
			const steps = 20
			for i := range steps {
				ctx, cancel := context.WithTimeout(t.Context(), start*time.Duration(i)/steps)
				_, err := s.Run(ctx, s.host, runner.Command{Shell: "sleep 1000", PTY: true, BecomeUser: user})
				cancel()
				wantKind(t, err, transport.ErrTimeout)
			}
		}
		s.wantNothingLeft(t)
	})
}

func TestALineThatATerminalWouldCutShortIsAnError(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		line := strings.Repeat("x", 10_000) + "\n"
		_, err := s.run(runner.Command{Shell: "wc -c", PTY: true, Stdin: strings.NewReader(line)})
		wantError(t, err, "local/command/stopped", "cut short")

		got := mustRun(t, s, s.host, runner.Command{
			Shell: "stty raw -echo; echo go; head -c 10001 | wc -c", PTY: true,
			Prompts: []runner.Prompt{{Pattern: regexp.MustCompile("go"), Answer: line}},
		})
		if got != "go\n10001\n" {
			t.Errorf("a raw terminal gave %q", got)
		}
	})
}
