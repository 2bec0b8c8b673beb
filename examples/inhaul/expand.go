package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// expander returns a function that gives cmd as one host runs it, by --expand.
func (a *app) expander(cmd runner.Command) func(inventory.Host) (runner.Command, error) {
	if !a.expand {
		return func(inventory.Host) (runner.Command, error) { return cmd, nil }
	}
	a.journalKey = append(a.journalKey, "--expand")
	ranks := make(map[string]int, len(a.hosts))
	for i, h := range a.hosts {
		ranks[h.Name] = i
	}
	return func(h inventory.Host) (_ runner.Command, err error) {
		cmd := cmd
		if cmd.Shell, err = expand(cmd.Shell, h.Name, ranks[h.Name]); err != nil {
			return cmd, &transport.Error{Host: h.Name, Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
		}
		return cmd, nil
	}
}

var (
	// plainWord means the same to a shell inside quotes of any kind, and outside them.
	plainWord = regexp.MustCompile(`^[\w.:@/+,][\w.:@/+,-]*$`)
	// outsideQuotes matches text after which a single quote certainly opens a quotation. It
	// refuses what it cannot follow, such as a here-document, a comment or a substitution.
	outsideQuotes = regexp.MustCompile(`(?s)^([^'"\\\x60#<$(]|<\s|\$\w|\\.|'[^']*'|"([^"\\\x60$]|\$\w)*")*$`)
)

// expand replaces %h by name, %n by rank and %% by %. A name that needs quotes
// is refused wherever they might not hold.
func expand(command, name string, rank int) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(command, "%")
		out.WriteString(before)
		switch {
		case !found:
			return out.String(), nil
		case strings.HasPrefix(after, "%"):
			out.WriteString("%")
		case strings.HasPrefix(after, "n"):
			out.WriteString(strconv.Itoa(rank))
		case !strings.HasPrefix(after, "h"):
			out.WriteString("%")
			command = after
			continue
		case plainWord.MatchString(name):
			out.WriteString(name)
		case outsideQuotes.MatchString(out.String()):
			out.WriteString("'" + strings.ReplaceAll(name, "'", `'\''`) + "'")
		default:
			return "", errors.New(`--expand: the host's name needs quoting, which is not safe where %h stands: begin the command with h=%h; and use "$h"`)
		}
		command = after[1:]
	}
}
