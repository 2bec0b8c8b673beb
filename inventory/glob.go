package inventory

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/jinja"
)

// compileTerm compiles a glob, which must match a whole name, or a ~regular
// expression, which must match at its start.
func compileTerm(term string) (*regexp.Regexp, error) {
	expr, ok := strings.CutPrefix(term, "~")
	if !ok {
		return regexp.Compile(globExpr([]rune(term)))
	}
	expr = jinja.GoSyntax(expr)
	// Compiled alone first, since the wrapping would make "a)(b" valid.
	if _, err := regexp.Compile(expr); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?:` + expr + `)`)
}

// globExpr translates a glob as Python's fnmatch reads it. Unlike in
// path.Match, a slash and a backslash are ordinary, and no glob is malformed.
func globExpr(glob []rune) string {
	var expr strings.Builder
	expr.WriteString(`(?s)^`)
	for i := 0; i < len(glob); i++ {
		text := regexp.QuoteMeta(string(glob[i]))
		switch glob[i] {
		case '*':
			text = ".*"
		case '?':
			text = "."
		case '[':
			if class, size := globClass(glob[i+1:]); size > 0 {
				text, i = class, i+size
			}
		}
		expr.WriteString(text)
	}
	return expr.String() + "$"
}

// globClass translates what follows a bracket, and returns how many runes that
// took: none if the class is not closed.
func globClass(glob []rune) (expr string, size int) {
	start := 0
	if len(glob) > 0 && glob[0] == '!' {
		start = 1
	}
	// A bracket that comes first is a member.
	if len(glob) <= start {
		return "", 0
	}
	end := start + 1 + slices.Index(glob[start+1:], ']')
	if end == start {
		return "", 0
	}
	// No name holds a NUL, so it keeps the class from being empty.
	class := []byte([]string{"[", "[^"}[start] + `\x00`)
	for i := start; i < end; i++ {
		low, high := glob[i], glob[i]
		if i+2 < end && glob[i+1] == '-' {
			high, i = glob[i+2], i+2
		}
		if low <= high {
			class = fmt.Appendf(class, `\x{%x}-\x{%x}`, low, high)
		}
	}
	return string(class) + "]", end + 1
}
