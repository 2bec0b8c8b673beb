//go:build linux

package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestFlagsMayStandAnywhereUnambiguous(t *testing.T) {
	for typed, want := range map[string]string{
		"run|-w|a|--|df|-h":              `run ["df" "-h"] ["a"] json=false`,
		"-w|a|--json|run|--|ls|-l":       `run ["ls" "-l"] ["a"] json=true`,
		"run|-w=a|-json|df|-h|/":         `run ["df" "-h" "/"] ["a"] json=true`,
		"run|uptime|-w|a|--json":         `run ["uptime"] ["a"] json=true`,
		"run|-w|a|ls -l|--json":          `run ["ls -l"] ["a"] json=true`,
		"run|-w|a|rm|--|-x":              `run ["rm" "--" "-x"] ["a"] json=false`,
		"run|-w|a|--|--json|--|help":     `run ["--json" "--" "help"] ["a"] json=false`,
		"run|-w|a|help":                  `run ["help"] ["a"] json=false`,
		"run|-w|a|uptime|-l|web":         `"-l" could be meant for inhaul or for the hosts`,
		"run|ls|/tmp|-w|a":               `"-w" could be meant`,
		"run|ls|-w|a|/tmp":               `"/tmp" could be meant`,
		"run|ls|-w|a|--|/tmp":            `"-w" could be meant`,
		"run|uname|-v":                   `"-v" could be meant`,
		"run|uname -a|-v":                `run ["uname -a"] [] json=false`,
		"script|-w|a|x.sh|--json|--|-l|": `script ["x.sh" "-l" ""] ["a"] json=true`,
		"ping|-w|a|-w|b|--json=false":    `ping [] ["a" "b"] json=false`,
	} {
		c, err := parseArgs(strings.Split(typed, "|"))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %q %q json=%v", c.command.name, c.words, c.options.lists, c.options.json)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}

func TestBadUsageIsNamedBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("hosts", "here ansible_connection=local\n")
	u.write("empty", "\n")
	for typed, want := range map[string]string{
		"--json":                                   "no command",
		"rnu":                                      `unknown command "rnu"`,
		"ping":                                     "no hosts",
		"ping|-i|hosts|extra":                      `ping does not take "extra"`,
		"ping|-i|hosts|--frob=s3cret":              "unknown flag --frob:",
		"ping|-i|hosts|--stdin|hosts":              "ping does not take --stdin",
		"ping|-i|hosts|-l":                         "-l needs a value",
		"ping|-i|hosts|-l|":                        "-l: the value is empty",
		"ping|-i|hosts|-l|a|-l|b":                  "-l: given twice",
		"ping|-i|hosts|-l|nobody":                  "no host is selected",
		"ping|-i|hosts|-w|here":                    "-w and -i exclude each other",
		"ping|-i|hosts|-c0":                        `-c: "0" is not`,
		"ping|-i|hosts|-f0":                        `-f: "0" is not`,
		"ping|-i|hosts|-frob":                      "unknown flag -frob",
		"put|-i|hosts|missing|x":                   "missing: no such file",
		"put|-i|hosts|--any-links|hosts|x":         "put does not take --any-links",
		"ping|-i|hosts|-c|0":                       `-c: "0" is not`,
		"ping|-i|hosts|-f|many":                    `-f: "many" is not`,
		"ping|-i|hosts|--max-failures|-1":          `--max-failures: "-1" is not`,
		"ping|-i|hosts|--waves|1,0%":               "--waves: ",
		"ping|-i|hosts|--rerun":                    "--rerun needs --journal",
		"ping|-i|hosts|--journal|no/such":          "no/such",
		"ping|-i|hosts|--timeout|-1s":              "--timeout: -1s is negative",
		"ping|-i|hosts|--timeout|30":               `--timeout: "30" is not a duration`,
		"ping|-i|hosts|--grace|never":              "(?i)grace",
		"ping|-i|hosts|--host-keys|off":            "strict, accept-new, insecure",
		"ping|-i|hosts|-F|missing":                 "missing",
		"ping|-i|hosts|--password-file|empty":      "--password-file: the first line of empty is empty",
		"put|-i|hosts|a":                           "put needs LOCAL and REMOTE",
		"put|-i|hosts|a|b|--mode|999":              "--mode: ",
		"facts|-i|hosts|--only|os,disk":            `--only: "disk"`,
		"job|-i|hosts":                             "job needs one of: start, status",
		"job|stat|-i|hosts":                        `unknown command "job stat"`,
		"job|status|-i|hosts":                      "needs --id",
		"job|status|-i|hosts|--id|../x":            "--id: ",
		"job|start|-i|hosts|--id|x|--pty|--|true":  "job start does not take --pty",
		"ping|-w|^missing":                         "-w: .*missing",
		"ping|-w|^empty":                           "-w: the list names no host",
		"ping|-w|^hosts":                           `-w \^hosts: line 1: '='`,
		"ping|-i|hosts|-x|here":                    "no host is selected",
		"run|-w|-|--stdin|-|--|cat":                "--stdin - and -w - exclude each other",
		"ping|-i|hosts|-e|@vars.yml":               "-e: write NAME=VALUE",
		"ping|-i|hosts|-e|a=1 b=2":                 "-e: give each variable its own -e",
		"ping|-i|hosts|-k|--password-file|hosts":   "-k and --password-file exclude",
		"ping|-i|hosts|--ansible-config|missing":   "missing",
		"ping|-i|hosts|--playbook-dir|missing":     "missing",
		"ping|-i|hosts|-S":                         "ping does not take -S",
		"script|-i|hosts":                          "script needs FILE",
		"script|-i|hosts|empty":                    "empty: the script is empty",
		"script|-i|hosts|/dev/zero":                "too large for a script",
		"completion|tcsh":                          "completion needs one of: bash, fish, zsh",
		"ping|-i|missing":                          "missing",
		"hosts|-w|a:70000":                         `port "70000"`,
		"run|-i|hosts":                             "the command is empty",
		"run|-i|hosts|--| |":                       "the command is empty",
		"run|-i|hosts|--stdin|missing|--|cat":      "--stdin: .*missing",
		"run|-i|hosts|--stdin|.|--|cat":            `--stdin: \. is a directory`,
		"run|-i|hosts|--env|UNSET|--|true":         "UNSET is not set",
		"run|-i|hosts|--raw|--dir|/|--|true":       "a --raw command cannot have --env or --dir",
		"run|-i|hosts|--vault-password-file|no|id": "--vault-password-file: ",
	} {
		p := u.run(exitUsage, strings.Split(typed, "|")...)
		equal(t, "stdout of "+typed, p.stdout.String(), "")
		matches(t, p.stderr.String(), "(?m)^inhaul: .*"+want)
	}
}

func TestEveryFlagIsDescribed(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	check(t, err)
	flags := new(options).flagSet()
	flags.VisitAll(func(f *flag.Flag) {
		matches(t, help, `(?m)^  `+dashed(f.Name)+` `)
		if !regexp.MustCompile("`" + dashed(f.Name) + "[ `]").Match(manual) {
			t.Errorf("the manual lacks %s", dashed(f.Name))
		}
	})
	for _, m := range regexp.MustCompile(`(?m)^  --?([\w-]+)`).FindAllStringSubmatch(help, -1) {
		equal(t, m[0]+" exists", flags.Lookup(m[1]) != nil, true)
	}
	for _, args := range [][]string{{"help"}, {"--help"}, {"completion", "-h"}} {
		equal(t, args[0], newUser(t).run(exitOK, args...).stdout.String(), help)
	}
}

// Whatever follows "--" reaches the hosts as it is.
func FuzzParseArgs(f *testing.F) {
	f.Add("-w|a|--timeout=1s", "ls|-l")
	f.Add("-|--=|-b", "--")
	f.Fuzz(func(t *testing.T, before, after string) {
		_, _ = parseArgs(strings.Split(before, "|"))
		words := strings.Split(after, "|")
		c, err := parseArgs(slices.Concat([]string{"run"}, strings.Split(before, "|"), []string{"--"}, words))
		if err == nil && (len(c.words) < len(words) || !slices.Equal(c.words[len(c.words)-len(words):], words)) {
			t.Errorf("got %q, want it to end in %q", c.words, words)
		}
	})
}
