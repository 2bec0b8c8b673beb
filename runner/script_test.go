package runner_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func wantNoScriptFiles(t *testing.T, s *lab.Server) {
	t.Helper()
	if left := s.MustRun(t, "find /tmp /var/tmp /dev/shm /home -maxdepth 3 -name 'inhaul-script*' 2>/dev/null; true"); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

// tryScripts runs scripts of every sort, whose path has to start with where.
func tryScripts(t *testing.T, r runner.Runner, host inventory.Host, where string) {
	t.Helper()
	hostile := []string{"a b", "'\"", "$(touch /tmp/owned)", "-n", "", "x\ny", "*"}
	for name, c := range map[string]struct {
		script         runner.Script
		stdout, stderr string
		status         int
	}{
		"arguments": {
			script: runner.Script{Name: "-my $(id) 'script'\n", Source: `printf '[%s]' "$@"`, Args: hostile},
			stdout: "[" + strings.Join(hostile, "][") + "]",
		},
		"streams and status": {
			script: runner.Script{Source: "cat; echo oops >&2; exit 3", Stdin: strings.NewReader("in\x00put")},
			stdout: "in\x00put", stderr: "oops\n", status: 3,
		},
		"environment": {
			script: runner.Script{Source: `echo $name $PWD; env | grep -ciE '^inhaul_(program|source|dir|home)'`, Env: transport.Env{"name": "value"}, Dir: "/usr"},
			stdout: "value /usr\n0\n", status: 1,
		},
		"no PATH":      {script: runner.Script{Source: "echo ok", Env: transport.Env{"PATH": "/nowhere"}}, stdout: "ok\n"},
		"path":         {script: runner.Script{Source: `case $0 in ` + where + `*) ;; *) echo $0; esac`}},
		"#! options":   {script: runner.Script{Source: "#! /bin/bash -e -u\necho ${BASH_VERSION:+bash}; false; echo on"}, stdout: "bash\n", status: 1},
		"env -S":       {script: runner.Script{Source: "#!/usr/bin/env -S X='a b' sh\necho \"$X\""}, stdout: "a b\n"},
		"interpreter":  {script: runner.Script{Source: "#!/bin/false\nBEGIN { print 6*7 }", Interpreter: []string{"awk", "-f"}}, stdout: "42\n"},
		"from Notepad": {script: runner.Script{Source: "\ufeff#!/bin/sh\r\necho ok\r\n"}, stdout: "ok\n"},
		"killed":       {script: runner.Script{Source: "kill -KILL $$"}, status: 137},
		"in parts":     {script: runner.Script{Source: "printf %s '" + strings.Repeat("é%\\\n", 26000) + "'"}, stdout: strings.Repeat("é%\\\n", 26000)},
	} {
		res, err := runner.RunScript(t.Context(), r, host, c.script)
		if string(res.Stdout) != c.stdout || string(res.Stderr) != c.stderr || res.ExitCode != c.status || (err == nil) != (c.status == 0) {
			t.Errorf("%s: got %.200q, %q, %d, %v", name, res.Stdout, res.Stderr, res.ExitCode, err)
		}
	}
	_, err := runner.RunScript(t.Context(), r, host, runner.Script{Source: "#!/opt/none\n"})
	wantError(t, err, "exit/command/exited", "127", "/opt/none")
}

func TestScriptsRunWhereverTheyCanBePut(t *testing.T) {
	t.Parallel()
	const (
		readOnly = `ro() { for d; do mount -t tmpfs -o ro none $d; done; }; `
		home     = `mount --bind /home/lab /home/lab && mount -o remount,bind,ro /home/lab; `
	)
	for _, c := range []struct {
		name, setup, where string
		sh                 lab.Shell
	}{
		{"noexec tmp and read-only home", home + "mount -t tmpfs -o noexec none /tmp", "/tmp/inhaul-script.", lab.Dash},
		{"full tmp", "mount -t tmpfs -o size=4k none /tmp; head -c 4096 /dev/zero >/tmp/fill; mount -t tmpfs none /var/tmp", "/var/tmp/inhaul-script.", lab.Bash},
		{"nothing writable", readOnly + home + "ro /tmp /var/tmp /dev/shm", "/dev/fd/", lab.Ash},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := lab.Start(t, lab.Options{BinSh: c.sh})
			s.MustRun(t, "set -e; "+c.setup)
			tryScripts(t, sshClient(t, s.KnownHosts(t)), s.Host("web1"), c.where)
			wantNoScriptFiles(t, s)
		})
	}
}

func TestScriptsRunLocally(t *testing.T) {
	t.Parallel()
	if lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		tryScripts(t, newClient(t), inventory.Host{Name: "here", Connection: inventory.Local}, "/")
	}
}

func TestScriptLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Sudo: lab.SudoNoPassword})
	link := lab.StartProxy(t, s.Addr())
	r, host := sshClient(t, s.KnownHosts(t, link.Addr()), runner.WithGrace(time.Second)), s.HostAt("web1", link.Addr())

	for _, pty := range []bool{false, true} {
		res, err := runner.RunScript(t.Context(), r, host, runner.Script{
			Name: "audit.sh", Source: `stat -c '%a %U' "${0%/*}"; echo "${0##*/}"; [ -t 0 ] && [ -t 1 ] && echo tty; true`, BecomeUser: "root", PTY: pty,
		})
		if want := map[bool]string{false: "700 root\naudit.sh\n", true: "700 root\r\naudit.sh\r\ntty\r\n"}[pty]; err != nil || string(res.Stdout) != want {
			t.Errorf("got %q, %v", res.Stdout, err)
		}
		wantNoScriptFiles(t, s)
	}

	for _, outcome := range []string{"canceled/command/stopped", "lost/command/unknown"} {
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() {
			_, err := runner.RunScript(ctx, r, host, runner.Script{Source: "trap '' TERM HUP; sleep 1000 # hunter2", BecomeUser: "root"})
			result <- err
		}()
		s.WaitProcess(t, "sleep 1000")
		if list, err := s.Processes(); err != nil || strings.Contains(fmt.Sprint(list), "hunter2") {
			t.Errorf("the source is in an argument list: %v, %v", list, err)
		}
		if strings.HasPrefix(outcome, "lost") {
			link.Cut()
		} else {
			cancel()
		}
		wantError(t, <-result, outcome)
		cancel()
		eventually(t, "the script is dead", func() bool { return len(s.Find(t, "sleep 1000")) == 0 })
		wantNoScriptFiles(t, s)
	}

	if _, err := runner.RunScript(t.Context(), r, host, runner.Script{Source: "sleep 2000 &"}); err != nil {
		t.Fatal(err)
	}
	s.WaitProcess(t, "sleep 2000") // a daemon neither holds the call up, nor dies
	wantNoScriptFiles(t, s)
}

func TestScriptOnAFake(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		fleet.On("*", "*run_script audit.sh --quick", memtransport.Reply("clean"))
		host := inventory.Host{Name: "web1"}
		for want, script := range map[string]runner.Script{
			"is empty":          {Source: " \n"},
			"NUL byte":          {Source: "\xff\xfee\x00"},
			"Upload it instead": {Source: strings.Repeat("#", 512<<10+1)},
			"plain file name":   {Source: "true", Name: "../x"},
			"empty interpreter": {Source: "#!\ntrue"},
			"starts with a":     {Source: "true", Interpreter: []string{"-a"}},
			"carry the script":  {Source: "true", Env: transport.Env{"INHAUL_SOURCE_1": "x"}},
			"has a NUL":         {Source: "true", Args: []string{"\x00"}},
		} {
			_, err := runner.RunScript(t.Context(), r, host, script)
			wantError(t, err, "config//not-started", "web1", want)
		}
		res, err := runner.RunScript(t.Context(), r, host, runner.Script{Name: "audit.sh", Source: "echo hunter2", Args: []string{"--quick"}})
		if calls := fleet.Calls(); err != nil || string(res.Stdout) != "clean" || len(calls) != 1 || strings.Contains(fmt.Sprintf("%+v", calls), "hunter2") {
			t.Errorf("got %q, %v, after %+v", res.Stdout, err, calls)
		}
	})
}
