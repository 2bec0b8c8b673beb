package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
)

// An invocation is a parsed command line.
type invocation struct {
	name    []string // the words so far of the sub-command
	command *command // nil if it needs no hosts: help, the version or completion
	words   []string // the command's own
	options *options

	help, version bool
	// passedOn is a flag of ours that stands in the shell command, and so goes to the hosts.
	passedOn string
}

// parseArgs reads a command line. Flags may stand anywhere before "--".
func parseArgs(args []string) (invocation, error) {
	c := invocation{options: new(options)}
	flags := c.options.flagSet()
	afterWord := "" // a flag that was taken for ours only because no host had been named
	for len(args) > 0 {
		arg := args[0]
		var err error
		switch {
		case arg == "--":
			c.words, args = append(c.words, args[1:]...), nil
		case arg == "-h" || arg == "-help" || arg == "--help" || arg == "help" && c.name == nil:
			c.help, args = true, args[1:]
		case arg == "-version" || arg == "--version" || arg == "version" && c.name == nil:
			c.version, args = true, args[1:]
		case isFlag(arg):
			args, err = setFlag(flags, args)
		case arg == "completion" && c.name == nil:
			c.name, c.words = []string{arg}, args[1:]
			c.help = c.help || slices.ContainsFunc(c.words, isFlag)
			return c, nil
		case c.command == nil:
			c.name, args = append(c.name, arg), args[1:]
			c.command, err = findCommand(c.name)
		case c.command.takesShell && len(c.words) == 0:
			c.words, args, err = cutShell(flags, args, c.options.namesHosts())
			c.passedOn = firstFlagOf(c.command, flags, c.words)
			if len(args) > 0 && !isQuoted(arg) {
				afterWord = args[0]
			}
		case c.command.takesShell:
			err = errAmbiguous(arg)
		default:
			c.words, args = append(c.words, arg), args[1:]
		}
		if err != nil {
			return c, err
		}
	}
	if afterWord != "" && !c.options.namesHosts() && !c.help {
		// With the hosts of an ansible.cfg, "run uname -v" would run uname alone on them all.
		return c, errAmbiguous(afterWord)
	}
	return c, c.check(flags)
}

func (c *invocation) check(flags *flag.FlagSet) error {
	switch {
	case c.help, c.version:
		return nil
	case c.command == nil && c.name != nil:
		return fmt.Errorf("%s needs one of: %s", c.name[0], strings.Join(verbsOf(c.name[0]), ", "))
	case c.command == nil:
		return errors.New(`no command: try "inhaul help"`)
	}
	return cmp.Or(c.options.check(), c.command.check(flags, c.words))
}

// isQuoted reports whether a word had to be typed in quotes.
func isQuoted(word string) bool { return strings.ContainsAny(word, " \t\n") }

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// lookupFlag takes apart -name, --name or --name=value.
func lookupFlag(flags *flag.FlagSet, arg string) (f *flag.Flag, value string, hasValue bool) {
	name, value, hasValue := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
	return flags.Lookup(name), value, hasValue
}

// setFlag applies the flag that args begins with, and returns what follows it.
func setFlag(flags *flag.FlagSet, args []string) (rest []string, err error) {
	f, value, hasValue := lookupFlag(flags, args[0])
	if arg := args[0]; f == nil && len(arg) > 2 && strings.Trim(arg[2:], "0123456789") == "" && (arg[1] == 'f' || arg[1] == 'c') {
		f, value, hasValue = flags.Lookup(arg[1:2]), arg[2:], true // -f10, as pdsh and ping take it
	}
	if f == nil {
		name, _, _ := strings.Cut(args[0], "=")
		return nil, fmt.Errorf(`unknown flag %s: try "inhaul help"`, name)
	}
	rest = args[1:]
	switch {
	case hasValue:
	case isSwitch(f):
		value = "true"
	case len(rest) == 0 || rest[0] == "--":
		return nil, fmt.Errorf("%s needs a value", dashed(f.Name))
	default:
		value, rest = rest[0], rest[1:]
	}
	// An unset shell variable must not turn -l "$GROUP" into every host.
	if strings.TrimSpace(value) == "" {
		return nil, fmt.Errorf("%s: the value is empty", dashed(f.Name))
	}
	if err := flags.Set(f.Name, value); err != nil {
		return nil, fmt.Errorf("%s: %w", dashed(f.Name), err)
	}
	return rest, nil
}

func isSwitch(f *flag.Flag) bool {
	b, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && b.IsBoolFlag()
}

// reservedFlags are the flags that are never taken for part of a shell command
// without "--". The list must not grow: "run -w web head -n 5 log" has to keep its
// meaning, whatever flags are added.
const reservedFlags = `i w l vault-password-file untrusted u key F known-hosts host-keys password-file passphrase-file
	forward-agent legacy-algorithms b become-user become-password-file f journal waves max-failures rerun
	inventory-timeout connect-timeout wait-for-host start-timeout timeout idle-timeout stall-timeout lost-after grace
	capture output progress json v stdin dir env c raw pty parents any-links mode max-bytes only probe-timeout
	reboot-command reboot-check id job-dir follow`

// firstFlagOf returns the first of words that c would take as a flag, if any.
func firstFlagOf(c *command, flags *flag.FlagSet, words []string) string {
	for _, word := range words {
		if !isFlag(word) {
			continue
		}
		if f, _, _ := lookupFlag(flags, word); f != nil && c.accepts(f.Name) {
			return dashed(f.Name)
		}
	}
	return ""
}

// cutShell takes a shell command that no "--" introduces off the front of args.
// A later word that is a flag of ours could be meant for either side, and in
// "-i hosts uptime -l web" a wrong guess would run on every host. It is ours only
// after a quoted command, or after one word when no host has been named yet.
func cutShell(flags *flag.FlagSet, args []string, hostsNamed bool) (words, rest []string, err error) {
	ours := slices.IndexFunc(args, func(arg string) bool {
		if !isFlag(arg) {
			return false
		}
		f, _, _ := lookupFlag(flags, arg)
		return f != nil && slices.Contains(strings.Fields(reservedFlags), f.Name)
	})
	switch {
	case ours < 0:
		return args, nil, nil
	case ours == 1 && !slices.Contains(args, "--") && (!hostsNamed || isQuoted(args[0])):
		return args[:1:1], args[1:], nil
	}
	return nil, nil, errAmbiguous(args[ours])
}

func errAmbiguous(arg string) error {
	return fmt.Errorf("%q could be meant for inhaul or for the hosts: put the flags first, then --, then the command", arg)
}

// dashed returns a flag's name as it is typed.
func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}
