//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestAContainerHereAndOnAnSSHHost(t *testing.T) {
	t.Parallel()
	t.Run("here", func(t *testing.T) {
		t.Parallel()
		if lab.Isolate(t, lab.Isolation{Cgroup: true}) {
			lab.StartContainers(t)
			hosts := newUser(t).run(exitFailed, "run", "--json", "-w", "podman://box,podman://gone", "--", "ls /bin/busybox").byHost(2)
			equal(t, "box", hosts["podman://box"].Stdout, "/bin/busybox\n")
			equal(t, "gone", hosts["podman://gone"].outcome(), "unreachable/dial/not-started")
		}
	})
	t.Run("through the system's ssh and su", func(t *testing.T) {
		t.Parallel()
		s := lab.Start(t, lab.Options{Cgroup: true})
		s.MustRun(t, lab.ContainerScript(t))
		u := loginTo(t, s, "builder")
		u.write("hosts", hostLine("builder", s.Addr())+"box ansible_connection=podman ansible_user=root ansible_become=false inhaul_via=builder\n")
		u.flags = append(u.flags, "--ssh-program", "ssh", "--known-hosts", u.write("known hosts%h", s.KnownHostsLines()),
			"-b", "--become-method", "su", "--become-password-file", u.write("password", lab.DefaultPassword), "--json")
		hosts := u.run(exitOK, "run", "--", "id -un; test -e /etc/debian_version || echo inside").byHost(2)
		equal(t, "builder", hosts["builder"].Stdout, "root\n")
		equal(t, "box", hosts["box"].Stdout, "root\ninside\n")
		matches(t, u.run(exitUsage, "ping", "--untrusted").stderr.String(), "--ssh-program excludes --untrusted")
	})
}

// These inputs once gave a success without its output, or a "stopped" that was not true.
func TestResultsAreTrueOnAwkwardHosts(t *testing.T) {
	t.Parallel()
	login := func(t *testing.T, o lab.Options) (*user, *lab.Server) {
		t.Parallel()
		s := lab.Start(t, o)
		u := loginTo(t, s, "a")
		u.flags = append(u.flags, "--json")
		return u, s
	}
	t.Run("output that follows the exit", func(t *testing.T) {
		u, _ := login(t, lab.Options{})
		const tee = `bash -c 'exec > >(sleep 0.1; tee log) 2>&1; seq 3'`
		equal(t, "run", u.run(exitOK, "run", "--", tee).only().Stdout, "1\n2\n3\n")
		u.run(exitOK, "job", "start", "--id", "j", "--", tee)
		equal(t, "job", u.run(exitOK, "job", "wait", "--id", "j").only().Stdout, "1\n2\n3\n")
		p := u.run(exitOK, "run", "--", "sleep 600 &")
		matches(t, p.stdout.String()+p.stderr.String(), `"output_open":true`, "still held its output")
	})
	t.Run("a job's output with toybox", func(t *testing.T) {
		u, _ := login(t, lab.Options{Tools: lab.Toybox})
		u.run(exitOK, "job", "start", "--id", "j", "--", "echo hi")
		equal(t, "job", u.run(exitOK, "job", "wait", "--id", "j").only().Stdout, "hi\n")
	})
	t.Run("a login script that changes the directory", func(t *testing.T) {
		u, s := login(t, lab.Options{LoginScript: "cd ~/work", Config: []string{"Subsystem sftp internal-sftp"}})
		s.MustRun(t, "cd /home/lab; mkdir work; echo other >conf; echo new >work/conf; chmod 644 conf work/conf; chown -R lab work conf")
		u.run(exitOK, "put", "--mode", "600", u.write("src", "new\n"), "conf")
		equal(t, "files", s.MustRun(t, "cd /home/lab; stat -c %a conf work/conf; cat conf work/conf"), "644\n600\nother\nnew\n")
	})
	t.Run("an SFTP server that sets no attributes", func(t *testing.T) {
		u, _ := login(t, lab.Options{Config: []string{"ForceCommand internal-sftp -u 022 -P setstat,fsetstat"}})
		source := u.write("src", "new\n")
		check(t, os.Chmod(source, 0o666))
		check(t, os.Chtimes(source, time.Time{}, time.Unix(1e9, 0))) // or a copy in the same second has its time
		matches(t, u.run(exitOK, "put", source, "a").stdout.String(), `"not_set":"mode,time"`)
		matches(t, u.run(exitOK, "put", "--json=false", source, "b").stdout.String(), "could not set: mode,time")
	})
	t.Run("a terminal's long line, Raw, and a failure's reason", func(t *testing.T) {
		u, _ := login(t, lab.Options{})
		long := u.write("long", strings.Repeat("x", 10_000)+"\n")
		matches(t, u.run(exitFailed, "run", "--pty", "--stdin", long, "--", "wc -c").only().Error.Message, "cut short")
		l := u.run(exitFailed, "run", "--raw", "--timeout", "1s", "--", "setsid sleep 600 >/dev/null 2>&1 & wait").only()
		equal(t, "raw", l.outcome(), "timeout/command/unknown")
		l = u.run(exitFailed, "run", "--", `printf 'a.c:1: no such type\n  foo x;\n  ^~~\n' >&2; exit 1`).only()
		matches(t, l.Error.Message, "no such type")
	})
	t.Run("too few descriptors", func(t *testing.T) {
		u, _ := login(t, lab.Options{BinSh: lab.Bash, LoginScript: "ulimit -n 12"})
		l := u.run(exitFailed, "run", "--", "echo hi").only()
		matches(t, l.outcome()+" "+l.Error.Message, "^protocol/shell/not-started .*open files")
	})
	for processes, effect := range map[lab.Processes]string{lab.PsOnly: "stopped", lab.NoProcessTable: "unknown"} {
		t.Run(fmt.Sprint("processes: ", processes), func(t *testing.T) {
			u, s := login(t, lab.Options{BinSh: lab.Bash, Processes: processes})
			const command = "timeout 900 sleep 600; true"
			equal(t, "run", u.run(exitFailed, "run", "--timeout", "2s", "--", command).only().outcome(), "timeout/command/"+effect)
			u.run(exitOK, "job", "start", "--id", "j", "--timeout", "2s", "--", command)
			equal(t, "job", u.run(exitFailed, "job", "wait", "--id", "j").only().outcome(), "timeout/command/"+effect)
			if effect == "stopped" {
				equal(t, "left", len(s.Find(t, "sleep 600")), 0)
			}
		})
	}
}
