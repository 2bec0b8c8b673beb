package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

var (
	// Both end in an alternative that matches the start of any field that is not supported.
	percentField = regexp.MustCompile(`%%|%([-0]?)(\d*)([sdix])|%`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{(\w*)(?::(0?)(\d*)([sdx]?))?\}|[{}]`)

	errFormat = unsupportedError("a format has a field that is not supported: only s, d and x are, with a width")
)

// substitute returns format with each match of fields replaced by the result of
// fill, which is given the match and its groups.
func (r *Renderer) substitute(format string, fields *regexp.Regexp, fill func(m []string) string) ref {
	r.spend(len(format))
	r.countText(format)
	return ref{value: vardata.Unsafe(fields.ReplaceAllStringFunc(format, func(field string) string {
		if len(field) == 1 {
			fail(errFormat)
		}
		if field[0] == field[1] {
			return field[:1]
		}
		text := fill(fields.FindStringSubmatch(field))
		r.countText(text)
		return text
	}))}
}

// percentFormat is Python's format % args.
func (r *Renderer) percentFormat(format string, args []ref) ref {
	if len(args) == 1 && (isList(args[0]) || isMapping(args[0])) {
		fail(errFormat)
	}
	text := r.substitute(format, percentField, func(m []string) string {
		if len(args) == 0 {
			failf("a format has more fields than values")
		}
		x, flag, verb := args[0], m[1], m[3]
		args = args[1:]
		if verb == "d" || verb == "i" {
			x = numberOf(x).truncated().ref()
		}
		if flag == "" || flag == "0" && verb == "s" {
			flag = " "
		}
		return r.pad(r.formatValue(x, verb), flag[0], width(m[2]))
	})
	if len(args) > 0 {
		failf("a format has fewer fields than values")
	}
	return text
}

// braceFormat is Python's str.format.
func braceFormat(c *call) ref {
	next := 0
	return c.substitute(c.text(c.in), braceField, func(m []string) string {
		name, zero, verb := m[1], m[2] != "", m[4]
		if name == "" {
			name = strconv.Itoa(next)
			next++
		}
		x, found := c.named[name]
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(c.positional) {
			x, found = c.positional[i], true
		}
		if !found {
			failf("a format has a field without a value")
		}
		style := byte(' ')
		switch plain := !strings.Contains(m[0], ":"); {
		case plain:
		case isText(x) && !zero:
			style = '-'
		case !isNumeral(x) || verb == "s":
			fail(errFormat)
		case zero:
			style = '0'
		}
		return c.pad(c.formatValue(x, verb), style, width(m[3]))
	})
}

func (r *Renderer) formatValue(x ref, verb string) string {
	if verb == "" || verb == "s" {
		return r.str(x)
	}
	integer(x) // fails for anything else
	if verb == "x" {
		return numberOf(x).whole.Text(16)
	}
	return numberOf(x).whole.String()
}

// width reads digits. None is 0, and a number out of range comes back clamped.
func width(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// pad widens text with spaces before it (' '), spaces after it ('-'), or zeros after its sign ('0').
func (r *Renderer) pad(text string, style byte, width int) string {
	missing := max(0, width-utf8.RuneCountInString(text))
	r.reserve(missing, 1)
	switch {
	case style == '-':
		return text + strings.Repeat(" ", missing)
	case style == '0' && strings.IndexAny(text, "+-") == 0:
		return text[:1] + strings.Repeat("0", missing) + text[1:]
	}
	return strings.Repeat(string(rune(style)), missing) + text
}
