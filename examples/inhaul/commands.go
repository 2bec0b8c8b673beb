package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
)

// A command is one of the program's sub-commands.
type command struct {
	name       string
	operands   []string // what its words stand for
	takesArgs  bool     // any number of words may follow them
	takesShell bool     // its words are a shell command instead
	flags      []string // those that it takes beyond the common ones
	run        func(a *app, ctx context.Context, words []string) error
}

func commands() []command {
	return []command{
		{name: "run", takesShell: true, flags: []string{"raw", "pty", "stdin", "n", "dir", "env", "expand", "S"}, run: (*app).run},
		{name: "script", operands: []string{"FILE"}, takesArgs: true, flags: []string{"pty", "stdin", "n", "dir", "env", "S"}, run: (*app).script},
		{name: "ping", flags: []string{"raw", "pty", "c"}, run: (*app).ping},
		{name: "hosts", run: (*app).describeHosts},
		{name: "put", operands: []string{"LOCAL", "REMOTE"}, takesArgs: true, flags: transferFlags("parents", "owner", "group", "validate"), run: (*app).put},
		{name: "get", operands: []string{"REMOTE", "DIR"}, takesArgs: true, flags: transferFlags("any-links"), run: (*app).get},
		{name: "facts", flags: []string{"only", "probe-timeout"}, run: (*app).facts},
		{name: "reboot", flags: []string{"reboot-command", "reboot-check"}, run: (*app).reboot},
		{name: "job start", takesShell: true, flags: []string{"id", "job-dir", "stdin", "n", "dir", "env", "expand"}, run: (*app).jobStart},
		{name: "job status", flags: []string{"id", "job-dir"}, run: (*app).jobStatus},
		{name: "job wait", flags: []string{"id", "job-dir", "S"}, run: (*app).jobWait},
		{name: "job logs", flags: []string{"id", "job-dir", "follow"}, run: (*app).jobLogs},
		{name: "job stop", flags: []string{"id", "job-dir"}, run: (*app).jobStop},
		{name: "job rm", flags: []string{"id", "job-dir"}, run: (*app).jobRemove},
		{name: "job list", flags: []string{"job-dir"}, run: (*app).jobList},
	}
}

// findCommand returns the command called name, or nil if name is only its start.
func findCommand(name []string) (*command, error) {
	whole := strings.Join(name, " ")
	for _, c := range commands() {
		if c.name == whole {
			return &c, nil
		}
	}
	if verbsOf(whole) == nil {
		return nil, fmt.Errorf(`unknown command %q: try "inhaul help"`, whole)
	}
	return nil, nil
}

// verbsOf returns the words that may follow the first of a command's name.
func verbsOf(noun string) (verbs []string) {
	for _, c := range commands() {
		if verb, ok := strings.CutPrefix(c.name, noun+" "); ok {
			verbs = append(verbs, verb)
		}
	}
	return verbs
}

// accepts reports whether a flag is one of c's own, or common to all commands.
func (c *command) accepts(flag string) bool {
	if flag == "lock" || flag == "lock-timeout" {
		return c.takesLock()
	}
	lists := func(c command) bool { return slices.Contains(c.flags, flag) }
	return lists(*c) || !slices.ContainsFunc(commands(), lists)
}

// check refuses words and flags that c would have to ignore.
func (c *command) check(flags *flag.FlagSet, words []string) (err error) {
	switch {
	case c.takesShell && strings.TrimSpace(strings.Join(words, "")) == "":
		return fmt.Errorf("the command is empty: inhaul %s [flags] -- COMMAND", c.name)
	case c.takesShell:
	case len(words) > len(c.operands) && !c.takesArgs:
		return fmt.Errorf("%s does not take %q", c.name, words[len(c.operands)])
	case len(words) < len(c.operands) || slices.Contains(words[:len(c.operands)], ""):
		return fmt.Errorf("%s needs %s", c.name, strings.Join(c.operands, " and "))
	}
	flags.Visit(func(f *flag.Flag) {
		if !c.accepts(f.Name) {
			err = fmt.Errorf("%s does not take %s", c.name, dashed(f.Name))
		}
	})
	return err
}
