package sshconfig

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Args are ssh's command-line options. They beat every file.
//
// The zero value is an empty command line. The exported fields are zero where
// no option gives them, and may be set or changed before [Config.Resolve].
type Args struct {
	Port          int
	User          string
	IdentityFiles []string // as written, in order
	ProxyJump     string   // as ssh -G prints it; "none" is kept, since it overrides the files
	ProxyCommand  string   // as written; "none" is kept likewise
	ConfigFile    string   // -F: a path, or "none"

	userOption *directive // User came from -o, and so may hold tokens
	others     []*directive
}

const (
	plainFlags     = "1246ACGKMNTVXYZafgknqstvxy"
	flagsWithValue = "BDEFIJLOPQRSWbceilmopw"
)

// ParseArgs reads ssh's options, without the program name, destination or command.
// As in ssh the first value wins, except that -4, -6, -A, -a, -B, -b, -c, -F,
// -I, -K, -m, -S, -X and -x override what came before. Errors are of type [*Error].
func ParseArgs(words []string) (Args, error) {
	var a Args
	for len(words) > 0 {
		var err error
		if words, err = a.parseWord(words[0], words[1:]); err != nil {
			if _, located := errors.AsType[*Error](err); !located {
				err = &Error{Err: err}
			}
			return Args{}, err
		}
	}
	return a, nil
}

// parseWord reads one bundle of flags, and returns the words that it did not use.
func (a *Args) parseWord(word string, rest []string) ([]string, error) {
	if word == "--" && len(rest) == 0 {
		return nil, nil
	}
	if len(word) < 2 || word[0] != '-' || word[1] == '-' {
		return nil, fmt.Errorf("%q is not an option of ssh", word)
	}
	for i := 1; i < len(word); i++ {
		flag, value := word[i], word[i+1:]
		switch {
		case strings.IndexByte(plainFlags, flag) >= 0:
			if err := a.applyFlag(flag, ""); err != nil {
				return nil, err
			}
		case strings.IndexByte(flagsWithValue, flag) < 0:
			return nil, fmt.Errorf("unknown option %q", "-"+word[i:i+1])
		case value != "":
			return rest, a.applyFlag(flag, value)
		case len(rest) == 0:
			return nil, fmt.Errorf("-%c needs a value", flag)
		default:
			return rest[1:], a.applyFlag(flag, rest[0])
		}
	}
	return rest, nil
}

func (a *Args) applyFlag(flag byte, value string) error {
	switch flag {
	case 'o':
		return a.applyOption(value)
	case 'F':
		a.ConfigFile = value
	case 'l':
		if a.User == "" {
			a.User = value
			return checkUserName(value)
		}
	case 'p':
		if a.Port == 0 {
			return a.set("Port", value)
		}
	case 'J':
		if a.ProxyJump != "" {
			return errors.New("only one -J is allowed; separate hops with commas")
		}
		if a.ProxyCommand != "" {
			return errors.New("-J cannot follow a ProxyCommand")
		}
		return a.set("ProxyJump", value)
	case 'e':
		if len(value) != 1 && value != "none" && (len(value) != 2 || value[0] != '^') {
			return fmt.Errorf("-e: %q is not an escape character", value)
		}
	case '1':
		return errors.New("-1: SSH protocol 1 is not supported")
	case 'G', 'O', 'Q', 'V', 'W', 'Z':
		return fmt.Errorf("-%c makes ssh do something other than run a command", flag)
	default:
		return a.applyShorthand(flag, value)
	}
	return nil
}

// applyShorthand handles the flags that stand for a keyword. The rest concern
// only ssh's own terminal and log.
func (a *Args) applyShorthand(flag byte, value string) error {
	switch flag {
	case 'i':
		return a.set("IdentityFile", value)
	case 'P':
		return a.set("Tag", value)
	case 'L':
		return a.set("LocalForward", value)
	case 'R':
		return a.set("RemoteForward", value)
	case 'D':
		return a.set("DynamicForward", value)
	case 'w':
		return a.set("Tunnel", "yes")
	case '4':
		return a.override("AddressFamily", "inet")
	case '6':
		return a.override("AddressFamily", "inet6")
	case 'A':
		return a.override("ForwardAgent", "yes")
	case 'a':
		return a.override("ForwardAgent", "no")
	case 'X', 'Y':
		return a.override("ForwardX11", "yes")
	case 'x':
		return a.override("ForwardX11", "no")
	case 'K':
		return a.override("GSSAPIAuthentication", "yes")
	case 'B':
		return a.override("BindInterface", value)
	case 'b':
		return a.override("BindAddress", value)
	case 'c':
		return a.override("Ciphers", value)
	case 'm':
		return a.override("MACs", value)
	case 'I':
		return a.override("PKCS11Provider", value)
	case 'S':
		return a.override("ControlPath", value)
	}
	return nil
}

func (a *Args) applyOption(line string) error {
	d, err := parseLine(line, Position{})
	if d == nil || err != nil {
		return err
	}
	if d.name == "user" && a.User == "" {
		a.userOption = d
	}
	return a.add(d)
}

func (a *Args) set(name, value string) error {
	d, err := newDirective(name, value)
	if err != nil {
		return err
	}
	return a.add(d)
}

// override puts a setting in front, where it wins.
func (a *Args) override(name, value string) error {
	d, err := newDirective(name, value)
	if err == nil {
		a.others = slices.Insert(a.others, 0, d)
	}
	return err
}

func (a *Args) add(d *directive) error {
	switch d.name {
	case "host", "match", "include":
		return d.errorf("only allowed in a file")
	case "port":
		if a.Port == 0 {
			a.Port = d.number
		}
	case "user":
		if a.User == "" {
			a.User = d.value()
			return checkUserName(a.User)
		}
	case "identityfile":
		if !slices.Contains(a.IdentityFiles, d.value()) {
			a.IdentityFiles = append(a.IdentityFiles, d.value())
		}
	case "proxycommand":
		if a.ProxyCommand == "" && (a.ProxyJump == "" || a.ProxyJump == "none") {
			a.ProxyCommand = d.value()
			if d.isNone() {
				a.ProxyCommand = "none"
			}
		}
	case "proxyjump":
		if a.ProxyCommand == "" && a.ProxyJump == "" {
			a.ProxyJump = d.value()
		}
		return checkHops(d)
	default:
		a.others = append(a.others, d)
	}
	return nil
}

// checkHops applies to jump hosts the rules for names on the command line.
func checkHops(d *directive) error {
	hops, err := ParseJump(d.value())
	for _, hop := range hops {
		err = errors.Join(err, checkHostName(hop.Host), checkUserName(hop.User))
	}
	if err != nil {
		return d.errorf("%w", err)
	}
	return nil
}

// directives returns all of a, in the order of precedence.
func (a Args) directives() ([]*directive, error) {
	var list []*directive
	var errs []error
	add := func(name, value string) {
		if value != "" {
			d, err := newDirective(name, value)
			list, errs = append(list, d), append(errs, err)
		}
	}
	if a.Port != 0 {
		add("Port", strconv.Itoa(a.Port))
	}
	if a.userOption != nil && a.userOption.value() == a.User {
		list = append(list, a.userOption)
	} else if a.User != "" {
		list, errs = append(list, literalUser(a.User)), append(errs, checkUserName(a.User))
	}
	for _, file := range a.IdentityFiles {
		add("IdentityFile", file)
	}
	add("ProxyJump", a.ProxyJump)
	add("ProxyCommand", a.ProxyCommand)
	return append(list, a.others...), errors.Join(errs...)
}

// literalUser is a user from -l or the destination, in which % is not a token.
func literalUser(name string) *directive {
	return &directive{keyword: keyword{name: "user"}, written: "User", args: []string{name}, literal: true}
}
