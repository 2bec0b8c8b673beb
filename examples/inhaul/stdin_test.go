//go:build linux

package main

import (
	"os"
	"strings"
	"testing"
)

func TestInputThatNoHostGetsIsAWarning(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	file := u.write("input", "new\n")
	for typed, warns := range map[string]bool{
		"run -l localhost -- cat":                                     true,
		"job start --id a --job-dir /dev/null/no -l localhost -- cat": true,
		"run -l localhost -n -- cat":                                  false,
		"run -l localhost --stdin - -- cat":                           false,
		"ping -l localhost":                                           false,
	} {
		for _, kind := range []string{"pipe", "file", "null device"} {
			p := u.command(strings.Fields(typed)...)
			switch kind {
			case "pipe":
				p.cmd.Stdin = strings.NewReader("new\n")
			case "file":
				f, err := os.Open(file)
				check(t, err)
				t.Cleanup(func() { _ = f.Close() })
				p.cmd.Stdin = f
			}
			_ = p.start().cmd.Wait()
			equal(t, typed+" from a "+kind, strings.Contains(p.stderr.String(), "--stdin -"), warns && kind != "null device")
		}
	}
}

func TestLaterFlagsDoNotTakeWordsFromACommand(t *testing.T) {
	t.Parallel()
	p := newUser(t).run(exitOK, "run", "-l", "localhost", "printf", "%s,", "-n", "-x", "-e", "--version")
	equal(t, "stdout", p.stdout.String(), "localhost: -n,-x,-e,--version,\n")
	matches(t, p.stderr.String(), "warning: -n is passed to the command")
}
