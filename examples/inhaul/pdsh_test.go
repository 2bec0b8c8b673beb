//go:build linux

package main

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestHostFilesAndExclusions(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("rack", "# rack 1\r\nweb[1-3]\r\nme@db:2222 # the primary\r\n")
	u.write("down", "web2\n")
	u.write("nobody", "# none today\n")
	u.write("hosts", "[web]\nweb[1:3]\n[db]\ndb1\n")
	for typed, want := range map[string]string{
		"-w ^rack":                     "web1 web2 web3 me@db:2222",
		"-w a[1,2],^~/down,b -w -":     "a1 a2 web2 b piped1 piped2",
		"-w ^rack -x web[1,3] -x db":   "web2",
		"-w ^rack -x ^down,^nobody":    "web1 web3 me@db:2222",
		"-i hosts -x web":              "db1",
		"-i hosts -l web -x web1,db1":  "web2 web3",
		"-i hosts -l db -x wbe1,wbe2,": "db1inhaul: warning: -x: no host and no group is called wbe[1-2]\n",
	} {
		p := u.command(append([]string{"hosts", "--json", "-F", "none"}, strings.Fields(typed)...)...)
		p.cmd.Stdin = strings.NewReader("piped1\npiped2\n")
		var names []string
		for _, h := range decodeLines[described](p.start().exits(exitOK)) {
			names = append(names, h.Host)
		}
		equal(t, typed, strings.Join(names, " ")+p.stderr.String(), want)
	}
}

func TestExitStatusesExpansionAndScripts(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "unused")
	u.write("hosts", hostLine("a[1:2]", s.Addr())+hostLine(`"it's;id"`, s.Addr())+hostLine("down", closedPort(t)))
	u.run(exitOK, "run", "-S", "-x", "down", "--", "true")
	u.run(exitFailed, "run", "-S", "--", "true")
	u.run(42, "run", "-S", "--expand", "--", "exit 4%n")
	u.run(exitFailed, "run", "-l", "a1", "--", "exit 42")

	p := u.run(exitOK, "run", "--expand", "-x", "down", "--", `printf '%s|' %h %n 100%%h`)
	equal(t, "expanded", sortedLines(p.stdout.String()), "a1: a1|0|100%h|\na2: a2|1|100%h|\nit's;id: it's;id|2|100%h|\n")
	equal(t, "without the flag", u.run(exitOK, "run", "-l", "a1", "--", "echo %h").stdout.String(), "a1: %h\n")
	hosts := u.run(exitFailed, "run", "--expand", "--json", "-x", "down", "--", `echo "on %h"`).byHost(3)
	equal(t, "in quotes", hosts["a1"].Stdout+hosts["it's;id"].outcome(), "on a1\nconfig//not-started")

	u.write("deploy.sh", "#!/bin/bash\r\nprintf '%s|' \"${0##*/}\" \"$@\" \"$STAGE\" \"$(cat)\"\r\nexit 7\r\n")
	l := u.run(7, "script", "-S", "--json", "-l", "a1", "--env", "STAGE=two", "--stdin", u.write("input", "in"), "deploy.sh", "--", "-l", "a  $b", "").only()
	equal(t, "script", l.Stdout, "deploy.sh|-l|a  $b||two|in|")
}

// However the command is written, a host's name is refused or is only ever text.
func TestAnExpandedNameNeverRuns(t *testing.T) {
	parts := []string{"%h", "%h", "'", `"`, `\`, "`", "$(", ")", "${x:-", "}", "$", " ", "#", "\n", "<<E\n", "echo ", "; "}
	names := []string{"$(printf RAN%s 1)", "';printf RAN%s 1;'", "\";printf RAN%s 1;\"", "`printf RAN%s 1`", "a\nprintf RAN%s 1\n"}
	rapid.Check(t, func(t *rapid.T) {
		command := "echo " + strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 6).Draw(t, "command"), "")
		if text, err := expand(command, rapid.SampledFrom(names).Draw(t, "name"), 0); err == nil {
			if out, _ := exec.Command("sh", "-c", text).CombinedOutput(); strings.Contains(string(out), "RAN1") {
				t.Fatalf("%q ran the name", text)
			}
		}
	})
}

func TestPasswordsAreAskedOnceAndNotShown(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Sudo: lab.SudoPassword, Password: "sesame"})
	u := loginTo(t, s, "a[1:2]")
	u.flags = []string{"-F", "none", "-u", s.User, "--output", "lines", "--progress", "off"}
	u.write("ansible.cfg", "[defaults]\ninventory = hosts\nask_pass = yes\n")
	term := u.onTerminal(80, "run", "-b", "-K", "--", "id -un")
	for _, prompt := range []string{"Login password: $", "Become password: $"} {
		term.written.await(t, prompt)
		_, err := term.keys.WriteString("sesame\r")
		check(t, err)
	}
	matches(t, term.finalScreen(exitOK), `^Login password: \nBecome password: \n(a[12]: root\n){2}\n2 hosts`)

	term = u.onTerminal(80, "ping", "-k")
	term.written.await(t, "password: $")
	term.pressCtrlC()
	equal(t, "after Ctrl-C", term.finalScreen(exitInterrupted), "Login password: \n")
	equal(t, "echo is back", term.echoes(), true)

	p := u.command("ping", "-k")
	p.cmd.SysProcAttr = withoutTerminal()
	matches(t, p.start().exits(exitUsage).stderr.String(), "need a terminal: use --password-file")
}
