package runner_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func sudoWith(password string) inventory.Become {
	return inventory.Become{Enabled: true, Password: inventory.NewSecret(password)}
}

func TestBecome(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]lab.Sudo{"no password": lab.SudoNoPassword, "password": lab.SudoPassword, "requiretty": lab.SudoRequireTTY} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			everywhere(t, lab.Options{Sudo: rule}, func(t *testing.T, s site) {
				s.host.Become = sudoWith(lab.DefaultPassword)
				for _, user := range []string{"root", lab.OtherUser, lab.User} {
					cmd := runner.Command{Shell: `id -un; echo "$V"; cat`, Env: transport.Env{"V": "kept"}, BecomeUser: user, Stdin: strings.NewReader("in")}
					if got, want := mustRun(t, s, s.host, cmd), user+"\nkept\nin"; got != want {
						t.Errorf("got %q, want %q", got, want)
					}
				}
				got := mustRun(t, s, s.host, runner.Command{Shell: "cat", Stdin: noise(5, 50<<10)})
				if !bytes.Equal(digest(strings.NewReader(got)), digest(noise(5, 50<<10))) {
					t.Error("the output differs from the input")
				}

				for _, pty := range []bool{false, true} {
					call := s.start(t, runner.Command{Shell: stubborn, PTY: pty})
					s.waitCount(t, 1, stubbornMembers()...)
					if p := s.WaitProcess(t, "sleep 1007"); p.UID != 0 {
						t.Errorf("%v is not root's", p)
					}
					wantError(t, call.stop(t), "canceled/command/stopped")
					s.wantCount(t, 0, stubbornMembers()...)
				}
				if s.link != nil {
					call := s.start(t, runner.Shell(stubborn))
					s.waitCount(t, 1, stubbornMembers()...)
					s.link.Cut()
					wantError(t, call.wait(t, 0), "lost/command/unknown")
				}
				s.wantNothingLeft(t)
			})
		})
	}
}

func TestBecomeIsRefused(t *testing.T) {
	t.Parallel()
	const refused = "become/become/not-started"
	for name, tc := range map[string]struct {
		rule          lab.Sudo
		become        inventory.Become
		outcome, says string
	}{
		"no password":    {lab.SudoPassword, inventory.Become{Enabled: true}, refused, "a password is required"},
		"wrong password": {lab.SudoPassword, sudoWith("not-the-one"), refused, "sudo refused the password"},
		"not a sudoer":   {lab.SudoNone, sudoWith(lab.DefaultPassword), refused, "sudoers"},
		"unknown user":   {lab.SudoNoPassword, inventory.Become{Enabled: true, User: "-x $(touch ran)"}, refused, "unknown user"},
		"another method": {lab.SudoNoPassword, inventory.Become{Enabled: true, Method: "pbrun"}, "config//not-started", `"pbrun"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.Options{Sudo: tc.rule}, runner.WithStartTimeout(time.Hour))
			plain := s
			s.host.Become = tc.become
			err := s.start(t, runner.Shell("touch ran")).wait(t, 3*time.Second) // PAM's delay after a wrong password
			wantError(t, err, tc.outcome, tc.says)
			if strings.Contains(err.Error(), "not-the-one") || plain.output(t, "ls") != "" {
				t.Errorf("a password is shown, or something ran: %v", err)
			}
			s.wantNothingLeft(t)
		})
	}
}

func TestSudoInsideACommandIsReportedIfItSurvives(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Sudo: lab.SudoNoPassword})
	call := s.start(t, runner.Shell(`sudo sh -c "trap '' TERM HUP; sleep 1000"`))
	root := s.WaitProcess(t, "sleep 1000")
	e := wantError(t, call.stop(t), "canceled/command/survivors", "survived KILL")
	if !slices.Contains(e.Survivors, root.PID) {
		t.Errorf("the survivors are %v, without %v", e.Survivors, root)
	}
}

func TestASudoersRuleThatRulesOutTheShellIsNamed(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]string{
		"noexec":        "lab ALL=(ALL) NOPASSWD:NOEXEC: ALL",
		"some commands": "lab ALL=(ALL) NOPASSWD: /usr/bin/id",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.Options{Sudo: lab.SudoPassword, Sudoers: []string{rule}})
			_, err := s.run(runner.Command{Shell: "id", BecomeUser: "root"})
			wantError(t, err, "become/become/not-started", "sudoers has to allow /bin/sh")
		})
	}
}

func TestBecomeDoesNotReadSudosMessages(t *testing.T) {
	t.Parallel()
	t.Run("in German", func(t *testing.T) {
		t.Parallel()
		// The lab's hosts have no locales, so the message is translated on its way.
		const translated = "#!/bin/sh\n[ -t 0 ] && exec /usr/bin/sudo \"$@\"\necho 'sudo: Sie müssen ein Terminal haben' >&2; exit 1\n"
		s := newSite(t, lab.Options{Sudo: lab.SudoRequireTTY, Files: map[string]string{"/usr/local/bin/sudo": translated}})
		if got := mustRun(t, s, s.host, runner.Command{Shell: "id -un", BecomeUser: "root"}); got != "root\n" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("about betty", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, lab.Options{Sudo: lab.SudoNoPassword})
		_, err := s.run(runner.Command{Shell: "true", BecomeUser: "betty"})
		wantError(t, err, "become/become/not-started", "unknown user")
		res, err := s.run(runner.Command{Shell: "echo err >&2", BecomeUser: "root"})
		if err != nil || string(res.Stderr) != "err\n" {
			t.Errorf("the next command ran on a terminal: %+v, %v", res, err)
		}
	})
}
