package runner_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// escapes has a process that clears its environment, starts a session and is orphaned.
const escapes = `(env -i setsid sleep 2001 >/dev/null 2>&1 &); sleep 2002`

func TestNothingEscapesACgroup(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Cgroup: true, Sudo: lab.SudoNoPassword})
	noCgroups := func() bool { return s.hasNoCgroup(t, "INHAUL_*") }
	held := runner.Command{Shell: escapes, Cgroup: true}

	_, err := s.run(held)
	wantError(t, err, "config//not-started", "no cgroup v2 that this user may write to")
	_, err = runner.Job(s, s.host, "refused").Start(t.Context(), held)
	wantError(t, err, "config//not-started", "no cgroup v2 that this user may write to")

	stop := func(cmd runner.Command) {
		t.Helper()
		call := s.start(t, cmd)
		s.waitCount(t, 1, "sleep 2001", "sleep 2002")
		wantError(t, call.stop(t), "canceled/command/stopped")
		s.wantCount(t, 0, "sleep 2001", "sleep 2002")
		wantSame(t, "the cgroup is gone", noCgroups(), true)
	}
	stop(runner.Command{Shell: escapes, Cgroup: true, BecomeUser: "root"})

	s.server.MustRun(t, "chown lab /sys/fs/cgroup /sys/fs/cgroup/cgroup.procs") // delegates it
	stop(held)
	stop(runner.Command{Shell: escapes, Cgroup: true, PTY: true})

	job := runner.Job(s, s.host, "held")
	startJob(t, job, held)
	s.waitCount(t, 1, "sleep 2001", "sleep 2002")
	status, err := job.Stop(t.Context())
	lab.Check(t, err)
	wantSame(t, "the job's effect", status.Effect, transport.Stopped)
	s.wantCount(t, 0, "sleep 2001", "sleep 2002")

	// A daemon outlives its command, as ever, and its cgroup does not.
	mustRun(t, s, s.host, runner.Command{Shell: "sleep 2003 >/dev/null 2>&1 &", Cgroup: true})
	eventually(t, "the cgroups are gone", noCgroups)
	s.wantCount(t, 1, "sleep 2003")
}

func TestAJobSurvivesLogindOrSaysThatItWillNot(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Logind: []string{"KillUserProcesses=yes"}, Sudo: lab.SudoNoPassword})
	logOut := func() {
		s.Reset()
		eventually(t, "the login has ended", func() bool { return s.hasNoCgroup(t, "session-*.scope") })
	}
	for i, tc := range []struct {
		name, user, before string
		survives           bool
	}{
		{"a user's", "", "", false},
		{"root's", "root", "", true},
		{"a lingering user's", "", "loginctl enable-linger lab", true},
	} {
		s.server.MustRun(t, tc.before)
		sleep := fmt.Sprint("sleep ", 3000+i)
		status, err := runner.Job(s, s.host, tc.name, runner.WithJobUser(tc.user)).Start(t.Context(), runner.Shell(sleep))
		lab.Check(t, err)
		wantSame(t, tc.name+" EndsAtLogout", status.EndsAtLogout, !tc.survives)
		s.WaitProcess(t, sleep)
		logOut()
		wantSame(t, tc.name+" lives", len(s.Find(t, sleep)) == 1, tc.survives)
	}
}

// The host's scripts reach cgroups and logind only through the programs that are logged here.
func TestCgroupsAndLogindCostNothingWhenUnused(t *testing.T) {
	t.Parallel()
	logged := map[string]string{}
	for _, program := range []string{"sed", "find", "mkdir", "busctl", "systemd-run"} {
		logged["/usr/local/bin/"+program] = fmt.Sprintf("#!/bin/sh\necho \"%s $*\" >>/tmp/calls\nexec /usr/bin/%[1]s \"$@\"\n", program)
	}
	// callsFor returns the programs that work ran on cgroups or on systemd.
	callsFor := func(s site, work func(site, runner.Command), cmd runner.Command) string {
		s.server.MustRun(t, "rm -f /tmp/calls; install -m 666 /dev/null /tmp/calls")
		work(s, cmd)
		return strings.TrimSpace(s.server.MustRun(t, "grep -E 'cgroup|^busctl|^systemd-run' /tmp/calls | cut -d ' ' -f 1 | sort -u | xargs"))
	}
	command := func(s site, cmd runner.Command) {
		call := s.start(t, cmd)
		s.waitCount(t, 1, "sleep 2001")
		wantKind(t, call.stop(t), transport.ErrCanceled)
		s.waitCount(t, 0, "sleep 2001")
	}
	job := func(s site, cmd runner.Command) {
		job := runner.Job(s, s.host, fmt.Sprint("held-", cmd.Cgroup))
		startJob(t, job, cmd)
		s.waitCount(t, 1, "sleep 2001") // Start returns before the job has made its cgroup.
		_, err := job.Stop(t.Context())
		lab.Check(t, err)
	}
	plain, held := runner.Shell("sleep 2001"), runner.Command{Shell: "sleep 2001", Cgroup: true}

	s := newSite(t, lab.Options{Cgroup: true, Files: logged})
	s.server.MustRun(t, "chown lab /sys/fs/cgroup /sys/fs/cgroup/cgroup.procs")
	wantSame(t, "a command", callsFor(s, command, plain), "")
	wantSame(t, "a job", callsFor(s, job, plain), "")
	wantSame(t, "a command in a cgroup", callsFor(s, command, held), "find mkdir sed")
	wantSame(t, "a job in a cgroup", callsFor(s, job, held), "find mkdir sed")

	s = newSite(t, lab.Options{Logind: []string{"KillUserProcesses=no"}, Files: logged})
	wantSame(t, "a command under logind", callsFor(s, command, plain), "")
	wantSame(t, "a job, which has to ask logind", callsFor(s, job, plain), "busctl")
}

// hasNoCgroup reports whether a whole search found none with that name. A search fails if a cgroup goes meanwhile.
func (s site) hasNoCgroup(t *testing.T, pattern string) bool {
	t.Helper()
	return s.server.MustRun(t, "find /sys/fs/cgroup -name '"+pattern+"' || echo again") == ""
}
