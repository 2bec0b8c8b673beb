package lab_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func fails(t *testing.T, client *ssh.Client, command, want string) {
	t.Helper()
	out, err := session(t, client).CombinedOutput(command)
	if err == nil {
		t.Errorf("%s succeeded: %s", command, out)
	}
	contains(t, string(out), want)
}

func TestEachPosixShellCanBeSh(t *testing.T) {
	for _, shell := range lab.PosixShells() {
		t.Run(string(shell), func(t *testing.T) {
			t.Parallel()
			client := login(t, lab.Start(t, lab.Options{BinSh: shell}))
			got := run(t, client, `/bin/sh -c 'readlink /proc/$$/exe; :'`)
			contains(t, got, "/"+programOf(shell)+"\n")
		})
	}
}

func programOf(shell lab.Shell) string {
	if shell == lab.Ash {
		return "busybox"
	}
	return string(shell)
}

func TestToolsReplaceTheUtilities(t *testing.T) {
	for _, tools := range []lab.Tools{lab.Busybox, lab.Toybox} {
		t.Run(tools.String(), func(t *testing.T) {
			t.Parallel()
			s := lab.Start(t, lab.Options{Tools: tools, Hide: []string{"tac"}})
			client := login(t, s)
			got := run(t, client, `for p in sleep grep ps setsid sed ls head tail; do readlink -f $(type -P $p); done | uniq`)
			equal(t, "programs", got, "/usr/bin/"+tools.String()+"\n")
			fails(t, client, "tac", "not found")
			contains(t, s.MustRun(t, "ls --version"), "GNU")
		})
	}
}

func TestStrictTools(t *testing.T) {
	for _, tools := range []lab.Tools{lab.GNU, lab.Busybox} {
		t.Run(tools.String(), func(t *testing.T) {
			t.Parallel()
			s := lab.Start(t, lab.Options{Tools: tools, StrictTools: true})
			client := login(t, s)
			equal(t, "output", run(t, client, `sleep 0 && printf 'a\nb\n' | head -n 1`), "a\n")
			fails(t, client, "head -c 1 /etc/passwd", "unknown option -- c")
			fails(t, client, "sleep 0.1", "invalid number: 0.1")
			must(t, session(t, client).Start("sleep 100"))
			s.WaitProcess(t, "sleep 100")
		})
	}
}

func TestHostsWithoutProc(t *testing.T) {
	for processes, programs := range map[lab.Processes]string{lab.PsOnly: "/usr/bin/ps\n", lab.NoProcessTable: ""} {
		for _, tools := range []lab.Tools{lab.GNU, lab.Busybox, lab.Toybox} {
			t.Run(fmt.Sprint(processes, "-", tools), func(t *testing.T) {
				t.Parallel()
				s := lab.Start(t, lab.Options{Processes: processes, Tools: tools, BinSh: lab.Ash})
				client := login(t, s)
				equal(t, "output", run(t, client, "ls /proc; sh -c 'command -v ps; command -v setsid; :'"), programs)

				must(t, session(t, client).Start("sleep 100"))
				must(t, s.Signal(s.WaitProcess(t, "sleep 100").PID, syscall.SIGKILL))
				s.WaitNoProcesses(t)
			})
		}
	}
}

func TestPortablePs(t *testing.T) {
	s := lab.Start(t, lab.Options{Processes: lab.PsOnly})
	must(t, s.Reboot()) // It has to work after one too.
	client := login(t, s)
	long := "sleep " + strings.Repeat("0", 200) + "100"
	must(t, session(t, client).Start(long))
	p := s.WaitProcess(t, long)

	row := func(options string) string {
		for line := range strings.Lines(run(t, client, "ps "+options+"; :")) {
			if fields := strings.Fields(line); fields[0] == fmt.Sprint(p.PID) {
				return strings.Join(fields[1:], " ")
			}
		}
		return ""
	}
	equal(t, "-A", row("-A -o pid= -o ppid= -o user= -o comm="), fmt.Sprint(p.PPID, " lab sleep"))
	equal(t, "-p", row(fmt.Sprint("-o pid,pgid -p ", p.PID)), fmt.Sprint(p.PID))
	equal(t, "-e", row("-e -o pid,comm"), "")
	equal(t, "-ww", row("-axww -o pid,args"), long)
	if got := row("-x -o pid,args"); got == "" || len(got) > 79 {
		t.Errorf("without -w the command is %q, want it cut at column 79", got)
	}

	for options, want := range map[string]string{
		"-A -o sid":        "sid: keyword not found",
		"-A -o pid,etimes": "etimes: keyword not found",
		"-A -o pid=,ppid=": "a heading runs to the end",
		"-p 1,2":           "one value only",
		"-ef":              "illegal option -- f",
		"--no-headers":     "illegal option",
		"aux":              "illegal option -- u",
		"-A 1":             "illegal argument",
	} {
		fails(t, client, "ps "+options, want)
	}
}
