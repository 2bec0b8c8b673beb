package sshconfig

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
)

// A directive is one checked line of a file, or one option. It never changes once parsed.
type directive struct {
	keyword
	at      Position
	written string // the keyword as it was spelled
	args    []string
	number  int  // of a port or count; seconds of a duration, or -1 for none
	literal bool // holds no tokens
}

func (d *directive) value() string { return d.args[0] }

func (d *directive) isNone() bool { return strings.EqualFold(d.value(), "none") }

func (d *directive) errorf(format string, args ...any) error {
	return &Error{d.at, fmt.Errorf("%s: %w", d.written, fmt.Errorf(format, args...))}
}

// parseLine returns nil for a blank line or a comment.
func parseLine(line string, at Position) (*directive, error) {
	line = strings.TrimRight(line, blanks+"\f")
	if strings.HasPrefix(strings.TrimLeft(line, blanks), "#") {
		return nil, nil
	}
	name, rest, err := cutKeyword(line)
	if name == "" && err == nil {
		name, rest, err = cutKeyword(rest)
	}
	if err != nil { // ssh skips such a line
		name, rest = strings.Fields(line)[0], "-"
	}
	if name == "" || name[0] == '#' {
		return nil, nil
	}
	d := &directive{keyword: lookupKeyword(sshpattern.Lower(name)), at: at, written: name}
	if d.name == unknownKeyword {
		d.written = fmt.Sprintf("%.64q", name)
		d.values = sshpattern.Lower(name)
		// It may be a damaged Host line. Skipping that would give its settings to the host above.
		if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
			return nil, d.errorf("the keyword has a character that is not ASCII, such as a pasted no-break space")
		}
	}
	if rest == "" {
		return nil, d.errorf("%w", errNoValue)
	}
	if d.args, err = splitValue(rest); err != nil {
		return nil, d.errorf("%w", err)
	}
	if d.syntax == restOfLine || d.syntax == jumpList {
		d.args = []string{strings.TrimLeft(rest, blanks+"=")}
	}
	return d, d.check()
}

// newDirective makes the directive that a flag stands for.
func newDirective(name, value string) (*directive, error) {
	d := &directive{keyword: lookupKeyword(sshpattern.Lower(name)), written: name, args: []string{value}}
	return d, d.check()
}

var errNoValue = errors.New("the value is missing")

// check validates the arguments and brings them into their normal form.
func (d *directive) check() error {
	var err error
	switch d.syntax {
	case anything, criteria, restOfLine:
	case jumpList:
		d.args[0], err = normalJump(d.value())
	case hostPatterns, wordsList, pathList, assignments:
		err = d.checkList()
	case oneWord, oneOf, portNumber, count, duration, algorithms:
		err = d.checkSingle()
	}
	if err != nil {
		return d.errorf("%w", err)
	}
	return nil
}

func (d *directive) checkList() error {
	for _, arg := range d.args {
		switch {
		case arg == "":
			return errors.New("a value is empty")
		case d.syntax == pathList && len(d.args) > 1 && strings.EqualFold(arg, "none"):
			return errors.New("none must stand alone")
		case d.syntax == assignments && strings.Index(arg, "=") < 1:
			return errors.New("each value must be NAME=value") // values may be secret
		}
	}
	return nil
}

func (d *directive) checkSingle() (err error) {
	if len(d.args) == 0 || d.value() == "" {
		return errNoValue
	}
	if len(d.args) > 1 {
		return fmt.Errorf("takes one value, but %q follows it", d.args[1])
	}
	switch d.syntax {
	case oneOf:
		d.args[0], err = parseChoice(d.value(), d.values)
	case portNumber:
		d.number, err = parsePort(d.value())
	case count:
		if d.number, err = parseInt(d.value()); err != nil || d.number < 0 {
			err = fmt.Errorf("%q is not a whole number from 0 to %d", d.value(), math.MaxInt32)
		}
	case duration:
		d.number, err = parseSeconds(d.value())
	case algorithms:
		err = Algorithms(d.value()).check(d.values)
	default:
	}
	return err
}

func parseChoice(value, choices string) (string, error) {
	choice := sshpattern.Lower(value)
	switch {
	case !slices.Contains(strings.Split(choices, ","), choice):
		return "", fmt.Errorf("%q is not one of %s", value, strings.ReplaceAll(choices, ",", ", "))
	case choice == "true":
		return "yes", nil
	case choice == "false", choice == "off":
		return "no", nil
	}
	return choice, nil
}

func parseInt(s string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimLeft(s, blanks), 10, 32)
	return int(n), err
}

func parsePort(s string) (int, error) {
	// ssh takes any name in /etc/services. These are the ones that servers listen on.
	switch s {
	case "ssh":
		return 22, nil
	case "telnet":
		return 23, nil
	case "http", "www":
		return 80, nil
	case "https":
		return 443, nil
	}
	port, err := parseInt(s)
	if err != nil || port < 1 || port > math.MaxUint16 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", s)
	}
	return port, nil
}

// parseSeconds reads a time such as 90, 1m30s or 1.5, and drops the fraction.
func parseSeconds(s string) (int, error) {
	if s == "none" {
		return -1, nil
	}
	bad := fmt.Errorf("%q is not a time such as 30, 30s or 1h30m", s)
	total, sawSeconds := 0.0, false
	for rest := sshpattern.Lower(s); rest != ""; {
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789."))]
		n, err := strconv.ParseFloat(digits, 64)
		unit := 0
		rest = rest[len(digits):]
		if rest != "" {
			unit, rest = strings.IndexByte("smhdw", rest[0]), rest[1:]
		}
		if err != nil || unit < 0 || strings.HasSuffix(digits, ".") ||
			unit == 0 && sawSeconds || unit > 0 && strings.Contains(digits, ".") {
			return 0, bad
		}
		sawSeconds = sawSeconds || unit == 0
		total += n * [...]float64{1, 60, 3600, 86400, 604800}[unit]
	}
	if total > math.MaxInt32 {
		return 0, bad
	}
	return int(total), nil
}
