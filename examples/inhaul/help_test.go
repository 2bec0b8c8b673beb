//go:build linux

package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestEachCommandsHelpHasItsFlagsAndAnExample(t *testing.T) {
	for _, c := range commands() {
		text := helpFor(strings.Fields(c.name))
		new(options).flagSet().VisitAll(func(f *flag.Flag) {
			equal(t, c.name+" shows "+f.Name, strings.Contains(text, "\n  "+dashed(f.Name)+" "), c.accepts(f.Name))
		})
		lines := regexp.MustCompile(`(?m)^  inhaul (.*)`).FindAllStringSubmatch(text, -1)
		if len(lines) != 2 {
			t.Fatalf("%s: got %q, want its usage and an example", c.name, lines)
		}
		words, err := sshconfig.SplitArgs(lines[1][1])
		check(t, err)
		example, err := parseArgs(words)
		check(t, err)
		equal(t, "the example's command", example.command.name, c.name)
	}
	u := newUser(t)
	equal(t, "put --help", u.run(exitOK, "put", "--help").stdout.String(), helpFor([]string{"put"}))
	matches(t, u.run(exitOK, "help", "job").stdout.String(), "inhaul job start", "inhaul job list")
	matches(t, u.run(exitOK, "--version").stdout.String(), `^inhaul \S+, go\S+ linux/\w+\n$`)
}

func TestCompletionFollowsTheCommand(t *testing.T) {
	for typed, want := range map[string]string{
		"r":                   "run reboot",
		"-w a job st":         "start status stop",
		"put --pa":            "--parents --passphrase-file --password-file",
		"run --pa":            "--passphrase-file --password-file",
		"run --output ":       "auto fold lines",
		"completion ":         "bash fish zsh",
		"run -i ":             "",
		"put ":                "",
		"run -w a -- ls --pa": "",
	} {
		equal(t, typed, strings.Join(strings.Fields(complete(strings.Split(typed, " "))), " "), want)
	}
}

func TestTabCompletesInEachShell(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	check(t, err)
	for shell, c := range map[string]struct{ flag, setup string }{
		"bash": {"--norc", `eval "$(inhaul completion bash)"`},
		"zsh":  {"-f", `autoload compinit; compinit -u -D; eval "$(inhaul completion zsh)"`},
		"fish": {"--no-config", `inhaul completion fish | source`},
	} {
		t.Run(shell, func(t *testing.T) {
			lab.Need(t, shell)
			u := newUser(t)
			u.write("fleet.ini", "found\n")
			check(t, os.Symlink(self, filepath.Join(u.home, "inhaul")))
			u.env = []string{"PATH=" + u.home + ":" + os.Getenv("PATH"), "TERM=xterm"}
			p := u.command()
			program, err := exec.LookPath(shell)
			check(t, err)
			p.cmd.Path, p.cmd.Args = program, []string{shell, c.flag, "-i"}
			term := p.onTerminal(200)
			for _, step := range [][2]string{{c.setup + "; printf 'set %s' up\r", "set up"}, {"inhaul hos\t--jso\t-i flee\t\r", `"host":"found"`}} {
				_, err := term.keys.WriteString(step[0])
				check(t, err)
				term.written.await(t, step[1])
			}
		})
	}
}
