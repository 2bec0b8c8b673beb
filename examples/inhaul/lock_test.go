//go:build linux

package main

import (
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestALockKeepsRunsApart(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "web")
	holder := u.command("run", "--lock", "deploy", "--grace", "2s", "--", "trap '' TERM HUP; sleep 600").start()
	s.WaitProcess(t, "sleep 600")

	machine, err := os.Hostname()
	check(t, err)
	second := []string{"run", "--json", "--journal", "journal", "--lock", "deploy", "--", "! pgrep -x -f 'sleep 600'"}
	refused := u.run(exitFailed, second...).only()
	equal(t, "outcome", refused.outcome(), "conflict/queue/not-started")
	matches(t, refused.Error.Message, `"deploy" has been held for \S+s by \S+ on `+regexp.QuoteMeta(machine)+` \(pid `+strconv.Itoa(holder.cmd.Process.Pid))
	u.run(exitOK, "ping", "--lock", "other")

	// The journal has the host as untouched, so it runs now.
	check(t, holder.cmd.Process.Kill())
	holder.exits(-1)
	equal(t, "outcome", u.run(exitOK, append([]string{"--lock-timeout", "1m"}, second...)...).only().outcome(), "ok")
}

func TestALostLockEndsTheWork(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "web")
	holder := u.command("run", "--json", "--lock", "deploy", "--lost-after", "12s", "--", "sleep 600").start()
	s.WaitProcess(t, "sleep 600")
	matches(t, u.run(exitFailed, "ping", "--lock", "deploy", "--lock-timeout", "5s").stderr.String(), `web: waiting: the lock "deploy" has been held`)
	s.MustRun(t, "until rm -r /tmp/inhaul-lock.*; do :; done")
	lost := holder.exits(exitFailed).only()
	equal(t, "outcome", lost.outcome(), "lost/command/stopped")
	matches(t, lost.Error.Message, `the lock "deploy" was lost`)
}

func TestLockUsage(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for want, args := range map[string][]string{
		"is not 1 to 100":             {"ping", "--lock", "a/b"},
		"--lock-timeout needs --lock": {"ping", "--lock-timeout", "1s"},
		"exclude each other":          {"ping", "--lock", "a", "--raw"},
		"reboot does not take --lock": {"reboot", "--lock", "a"},
	} {
		matches(t, u.run(exitUsage, append(args, "-w", closedPort(t))...).stderr.String(), want)
	}
}
