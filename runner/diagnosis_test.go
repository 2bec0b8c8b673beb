//go:build linux

package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/localtransport"
)

// A stuckCase is a command that never ends, and what has to be said about it.
type stuckCase struct {
	name    string
	cmd     runner.Command
	stdin   bool // stays open and empty
	kind    transport.Blocker
	process string // the cause
	target  string
	says    string
	outcome string // zero means that it was stopped
}

func (s stuckCase) matches(d *transport.Diagnosis) bool {
	return d != nil && d.Kind == s.kind && strings.HasPrefix(d.Detail, fmt.Sprintf("%s (pid %d) ", s.process, d.PID)) &&
		strings.Contains(d.Detail, s.says) && strings.HasPrefix(d.Target, s.target)
}

// check runs the command until a look at it gives the right answer. Then a limit
// fires, and the error has to give that answer too.
func (s stuckCase) check(t *testing.T, c *runner.Client, host inventory.Host) transport.Error {
	t.Helper()
	host.Name = t.Name()
	if s.stdin {
		r, w := io.Pipe()
		defer w.Close()
		s.cmd.Stdin = r
	}
	ctx, expire := context.WithCancelCause(context.Background())
	result := make(chan error, 1)
	s.cmd.Limits.Grace = 1200 * time.Millisecond
	go func() {
		defer close(result)
		_, err := c.Run(ctx, host, s.cmd)
		result <- err
	}()
	defer func() { expire(nil); <-result }()

	var live *transport.Diagnosis
	for deadline := time.Now().Add(patience / 3); !s.matches(live); time.Sleep(100 * time.Millisecond) {
		if len(result) > 0 {
			t.Fatalf("the command ended with %v; the last look gave %+v", <-result, live)
		}
		if time.Now().After(deadline) {
			t.Fatalf("got %+v, want %s of %s: %s", live, s.kind, s.process, s.says)
		}
		live, _ = c.Diagnose(ctx, activityOn(c, host.Name).ID)
	}
	expire(context.DeadlineExceeded)
	if s.outcome == "" {
		s.outcome = "timeout/command/stopped"
	}
	e := wantError(t, <-result, s.outcome, s.says)
	if !s.matches(e.Diagnosis) {
		t.Fatalf("the error has %+v, want %+v", e.Diagnosis, live)
	}
	if !slices.ContainsFunc(e.Diagnosis.Processes, func(p transport.Process) bool {
		return p.PID == e.Diagnosis.PID && p.Name == s.process && p.State != ""
	}) {
		t.Errorf("the cause is not among the raw facts: %+v", e.Diagnosis)
	}
	t.Log(&e)
	return e
}

// mutePeer returns the address of a port that accepts and never answers.
func mutePeer(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l.Addr().String()
}

func onPTY(cmd runner.Command) runner.Command {
	cmd.PTY = true
	return cmd
}

// stuckCases are those that any account can stage on any host.
func stuckCases(t *testing.T) []stuckCase {
	lab.Need(t, "flock", "curl")
	peer := mutePeer(t)
	return []stuckCase{
		{
			name: "sleep", cmd: runner.Shell("sleep 1000 | cat; true"),
			kind: transport.BlockedOnSleep, process: "sleep", says: "is sleeping",
		},
		{
			name: "lock", cmd: runner.Shell(`exec 8>"/tmp/a lock"; flock 8; flock "/tmp/a lock" true 8>&-; true`),
			kind: transport.BlockedOnLock, process: "flock", target: "/tmp/a lock", says: "a lock on /tmp/a lock, held by sh (pid",
		},
		{
			name: "stdin", cmd: runner.Shell(`echo Hello; printf 'Go on? '; read -r answer`), stdin: true,
			kind: transport.BlockedOnInput, process: "sh", says: `input on stdin, after printing "Go on?"`,
		},
		{
			name: "terminal", cmd: onPTY(runner.Shell(`printf 'Name: '; head -n 1 /dev/tty; true`)),
			kind: transport.BlockedOnInput, process: "head", target: "/dev/tty", says: `input on its terminal, after printing "Name:"`,
		},
		{
			name: "download", cmd: runner.Shell("curl -s --noproxy '*' http://" + peer + "/ | cat"),
			kind: transport.BlockedOnNetwork, process: "curl", target: peer, says: "its connection to " + peer,
		},
		{
			name: "FIFO", cmd: runner.Shell("cd /tmp; mkfifo queue; cat queue; true"),
			kind: transport.BlockedOnPipe, process: "cat", target: "/tmp/queue", says: "the FIFO /tmp/queue, which has no other end",
		},
		{
			name: "suspended", cmd: runner.Shell(`tail -f /dev/null & sleep 0.2; kill -STOP $!; wait`),
			kind: transport.BlockedSuspended, process: "tail", says: "is suspended",
		},
		{
			name: "busy", cmd: runner.Shell("nice cksum /dev/zero; true"),
			kind: transport.BlockedBusy, process: "cksum", says: "is busy",
		},
	}
}

func checkStuckCases(t *testing.T, c *runner.Client, host inventory.Host, only ...string) {
	for _, s := range stuckCases(t) {
		if len(only) == 0 || slices.Contains(only, s.name) {
			t.Run(s.name, func(t *testing.T) { s.check(t, c, host) })
		}
	}
}

func TestDiagnosisOverSSH(t *testing.T) {
	for _, tt := range []struct {
		name    string
		options lab.Options
		become  bool
		only    []string
	}{
		{name: "dash"},
		{name: "bash", options: lab.Options{BinSh: lab.Bash}, only: []string{"lock", "stdin", "download", "FIFO"}},
		{name: "ash on dropbear", options: lab.Options{BinSh: lab.Ash, Kind: lab.Dropbear}, only: []string{"stdin", "download"}},
		{name: "become", options: lab.Options{Sudo: lab.SudoNoPassword}, become: true, only: []string{"lock", "stdin", "terminal"}},
		{name: "become with requiretty", options: lab.Options{Sudo: lab.SudoRequireTTY}, become: true, only: []string{"FIFO"}},
		{name: "no setsid", options: lab.Options{Hide: []string{"setsid"}}, only: []string{"sleep"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := lab.Start(t, tt.options)
			host := s.Host("web1")
			host.Become.Enabled = tt.become
			c := sshClient(t, s.KnownHosts(t))
			checkStuckCases(t, c, host, tt.only...)
			lab.Check(t, c.Close())
			s.WaitNoProcesses(t)
		})
	}
}

func TestDiagnosisOfALocalCommand(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	c := newClient(t, runner.WithTransport(localtransport.New()))
	checkStuckCases(t, c, inventory.Host{}, "lock", "stdin", "terminal", "sleep")
	lab.Check(t, c.Close())
	lab.Local(t).WaitNoProcesses(t)
}

// apt does not block on its lock: it sleeps, and tries again.
func TestDiagnosisOfAPackageLock(t *testing.T) {
	lab.Need(t, "apt-get", "perl")
	s := lab.Start(t, lab.Options{Sudo: lab.SudoNoPassword, Files: map[string]string{"/tmp/updater": `#!/usr/bin/perl
use Fcntl;
open(my $file, ">", "/var/lib/dpkg/lock-frontend") or die;
my $request = pack("s x30", F_WRLCK);
fcntl($file, F_SETLK, $request) or die;
mkdir "/tmp/locked";
sleep;
`}})
	holder := strings.TrimSpace(s.MustRun(t, "/tmp/updater >/dev/null 2>&1 & echo $!; until [ -d /tmp/locked ]; do sleep 0.05; done"))
	cmd := runner.Exec("apt-get", "-o", "DPkg::Lock::Timeout=-1", "check")
	cmd.BecomeUser, cmd.PTY = "root", true
	stuckCase{
		cmd: cmd, kind: transport.BlockedOnLock, process: "apt-get", target: "/var/lib/dpkg/lock-frontend",
		says: "a lock on /var/lib/dpkg/lock-frontend, held by updater (pid " + holder + ")",
	}.check(t, sshClient(t, s.KnownHosts(t)), s.Host("web1"))
}

func TestDiagnosisOfADeadMount(t *testing.T) {
	lab.Need(t, "sshfs")
	if _, err := os.Stat("/dev/fuse"); err != nil {
		lab.Check(t, errors.Join(lab.ErrUnavailable, err))
	}
	s := lab.Start(t, lab.Options{Files: map[string]string{
		"/tmp/server": "#!/bin/sh\necho $$ >/tmp/server.pid\nexec /usr/lib/openssh/sftp-server\n",
	}})
	// Of two mounts, the second loses its server. Its end frees what is stuck on it.
	s.MustRun(t, `set -e; [ -e /dev/fuse ] || mknod /dev/fuse c 10 229
		for point in /tmp/healthy '/tmp/dead share'; do
			mkdir "$point"
			sshfs -o ssh_command=/tmp/server,allow_other,dir_cache=no,attr_timeout=0 nowhere:/usr "$point" >/dev/null 2>&1
			ls "$point" >/dev/null
		done
		kill -STOP "$(cat /tmp/server.pid)"`)
	defer s.MustRun(t, `kill -KILL "$(cat /tmp/server.pid)"`)
	c := sshClient(t, s.KnownHosts(t))

	for process, text := range map[string]string{"df": "df | cat", "stat": "cd /tmp; stat 'dead share/bin'; true"} {
		t.Run(process, func(t *testing.T) {
			e := stuckCase{
				cmd: runner.Shell(text), kind: transport.BlockedOnMount, process: process, target: "/tmp/dead share",
				says: "is blocked on the fuse.sshfs mount /tmp/dead share", outcome: "timeout/command/survivors",
			}.check(t, c, s.Host("web1"))
			if !slices.Equal(e.Survivors, []int{e.Diagnosis.PID}) || !strings.HasSuffix(e.Error(), "; 1 process survived KILL") {
				t.Errorf("the survivors are %v, want only %d: %v", e.Survivors, e.Diagnosis.PID, &e)
			}
		})
	}
}
