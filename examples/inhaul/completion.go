package main

import (
	"embed"
	"errors"
	"flag"
	"slices"
	"strings"
)

// The scripts ask the program itself, as "inhaul __complete WORD...", so they never go out of date.
//
//go:embed completions
var completionScripts embed.FS

var shells = []string{"bash", "fish", "zsh"}

func completionScript(words []string) (string, error) {
	if len(words) != 1 || !slices.Contains(shells, words[0]) {
		return "", errors.New("completion needs one of: " + strings.Join(shells, ", "))
	}
	script, err := completionScripts.ReadFile("completions/" + words[0])
	return string(script), err
}

// complete returns, one to a line, what the last of words could become. With
// nothing, the shell offers the names of files.
func complete(words []string) (lines string) {
	if len(words) == 0 {
		return ""
	}
	last := len(words) - 1
	for _, candidate := range candidates(words[:last], words[last]) {
		if strings.HasPrefix(candidate, words[last]) {
			lines += candidate + "\n"
		}
	}
	return lines
}

// candidates returns the words that may follow before, where current has been typed.
func candidates(before []string, current string) (words []string) {
	if slices.Contains(before, "--") {
		return nil
	}
	flags := new(options).flagSet()
	if n := len(before); n > 0 && isFlag(before[n-1]) {
		if f, _, hasValue := lookupFlag(flags, before[n-1]); f != nil && !hasValue && !isSwitch(f) {
			return choices[f.Name]
		}
	}
	c, _ := parseArgs(before) // it is not complete, and only its command matters
	switch {
	case slices.Equal(c.name, []string{"completion"}):
		return shells
	case strings.HasPrefix(current, "-"):
		flags.VisitAll(func(f *flag.Flag) {
			if c.command == nil || c.command.accepts(f.Name) {
				words = append(words, dashed(f.Name))
			}
		})
		return append(words, "--help", "--version")
	case c.command != nil:
		return nil
	case c.name != nil:
		return verbsOf(c.name[0])
	}
	for _, command := range commands() {
		words = append(words, strings.Fields(command.name)[0])
	}
	return append(slices.Compact(words), "completion", "help")
}
