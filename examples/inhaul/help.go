package main

import (
	_ "embed"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

var (
	//go:embed help.txt
	help string
	//go:embed examples.txt
	examples string
)

// helpEntry matches an indented line of help.txt, with the lines that continue it.
var helpEntry = regexp.MustCompile(`(?m)^  \S.*\n(   .*\n)*`)

// helpFor returns help.txt without what concerns only commands other than those that
// name begins, and an example of each. It is all of help.txt if there are none.
func helpFor(name []string) string {
	chosen := slices.DeleteFunc(commands(), func(c command) bool { return !strings.HasPrefix(c.name+" ", strings.Join(name, " ")+" ") })
	if len(chosen) == 0 {
		return help
	}
	var paragraphs []string
	for paragraph := range strings.SplitSeq(help+"\nExample\n"+strings.TrimSuffix(examples, "\n"), "\n\n") {
		kept := helpEntry.ReplaceAllStringFunc(paragraph+"\n", func(entry string) string {
			if slices.ContainsFunc(chosen, func(c command) bool { return c.concerns(entry) }) {
				return entry
			}
			return ""
		})
		if helpEntry.MatchString(kept) {
			paragraphs = append(paragraphs, kept)
		}
	}
	return strings.Join(paragraphs, "\n")
}

// concerns reports whether an entry of help.txt is about c, or about a flag that it takes.
func (c *command) concerns(entry string) bool {
	if word := strings.Fields(entry)[0]; isFlag(word) {
		return c.accepts(strings.TrimLeft(word, "-"))
	}
	return strings.HasPrefix(entry, "  inhaul "+c.name+" ")
}

// version returns the line that --version prints.
func version() string {
	name := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("inhaul %s, %s %s/%s\n", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
