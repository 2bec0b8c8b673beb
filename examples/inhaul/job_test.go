//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestJobs(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	// job returns the outcome, the state, the exit code and the output of one verb.
	job := func(u *user, status int, args ...string) string {
		u.t.Helper()
		l := u.run(status, append([]string{"--json", "job"}, args...)...).only()
		code := "null"
		if l.ExitCode != nil {
			code = fmt.Sprint(*l.ExitCode)
		}
		return fmt.Sprintf("%s %s %s %q", l.outcome(), l.State, code, l.Stdout+l.Stderr)
	}
	about := func(t *testing.T, id string) *user {
		u := loginTo(t, s, "a")
		u.flags = append(u.flags, "--id", id)
		return u
	}

	t.Run("from start to rm", func(t *testing.T) {
		u := about(t, "life")
		const command = `cat; until [ -e go ]; do sleep 0.1; done; echo two >&2; exit 3`
		u.write("input", "one\n")
		equal(t, "status before", job(u, exitOK, "status"), `ok absent null ""`)
		equal(t, "start", job(u, exitOK, "start", "--stdin", "input", "--", command), `ok running null ""`)
		equal(t, "start again", u.run(exitOK, "job", "start", "--stdin", "input", "--", command).stdout.String(), "a: found, running\n")
		matches(t, job(u, exitFailed, "start", "--", "true"), `^conflict/`)
		matches(t, job(u, exitFailed, "rm"), `^conflict/`)
		matches(t, u.run(exitFailed, "job", "wait", "--timeout", "300ms").stderr.String(), `300ms \(--timeout\)`)

		p := u.command("job", "logs", "--follow").start()
		p.stdout.await(t, "a: one\n")
		check(t, p.cmd.Process.Signal(os.Interrupt))
		p.exits(exitInterrupted)
		equal(t, "logs", job(u, exitOK, "logs"), `ok running null "one\n"`)

		s.MustRun(t, "touch ~lab/go")
		equal(t, "wait", job(u, exitFailed, "wait"), `exit/command/exited exited 3 "one\ntwo\n"`)
		equal(t, "status", job(u, exitOK, "status"), `ok exited 3 ""`)
		equal(t, "the end of the logs", job(u, exitOK, "logs", "--capture", "2"), `ok exited 3 "e\no\n"`)
		p = u.run(exitOK, "job", "logs")
		equal(t, "logs in lines", p.stdout.String()+p.stderr.String(), "a: one\na: two\n")
		equal(t, "list", loginTo(t, s, "a").run(exitOK, "job", "list").stdout.String(), "a: life: exited with status 3\n")
		equal(t, "rm", job(u, exitOK, "rm"), `ok absent null ""`)
		matches(t, job(u, exitFailed, "wait"), `^file/\S+ absent null`)
	})
	t.Run("--timeout is the job's own", func(t *testing.T) {
		u := about(t, "limited")
		job(u, exitOK, "start", "--timeout", "1s", "--", "sleep 600")
		equal(t, "wait", job(u, exitFailed, "wait"), `timeout/command/stopped timed-out null ""`)
		matches(t, u.run(exitFailed, "job", "wait").stderr.String(), `after 1s \(--timeout\)`)
	})
	t.Run("stop", func(t *testing.T) {
		u := about(t, "stopped")
		u.flags = append(u.flags, "--job-dir", "~/elsewhere")
		job(u, exitOK, "start", "--grace", "100ms", "--", stubbornTree)
		awaitTree(t, s.ProcessTable)
		equal(t, "stop", job(u, exitOK, "stop"), `ok stopped null ""`)
		matches(t, s.MustRun(t, "ls ~lab/elsewhere"), "stopped")
	})
	s.WaitNoProcesses(t)
}

func TestRebootWaitsForANewSystem(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "a")
	u.write("hosts", hostLine("a", s.Addr())+"here ansible_connection=local\n")
	u.flags = append(u.flags, "reboot")

	matches(t, u.run(exitFailed, "-l", "a", "--reboot-command", "true", "--timeout", "1s").stderr.String(), `not back within 1s.*\(--timeout\)`)

	p := u.command("--json", "--reboot-command", "sleep 600", "--reboot-check", "echo up >checked").start()
	s.WaitProcess(t, "sleep 600")
	check(t, s.Reboot())
	hosts := p.exits(exitFailed).byHost(2)
	equal(t, "rebooted", hosts["a"].outcome(), "ok")
	equal(t, "checked", strings.TrimSpace(content(t, s.Home(), "checked")), "up")
	equal(t, "this machine", hosts["here"].Error.Kind, "config")
}
