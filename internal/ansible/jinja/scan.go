package jinja

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// maxTerms bounds the size, and so the depth, of one template.
const maxTerms = 1000

var (
	errUnclosed = unsupportedError("a template is not closed")
	errSyntax   = unsupportedError("the template's syntax is wrong, or is not supported")

	numberLiteral = regexp.MustCompile(`(?i)^(0[box][_\da-f]+|\d[_\d]*(\.\d[_\d]*)?(e[+-]?\d+)?)`)
)

// A parser reads a template from left to right, and fails at the first error.
type parser struct {
	rest      string
	terms     int
	variables []string
	// escapes says that a backslash in a string starts an escape. Within {{ }},
	// Ansible makes it literal.
	escapes bool
}

func (p *parser) count() {
	if p.terms == maxTerms {
		unsupportedf("a template has more than %d terms", maxTerms)
	}
	p.terms++
}

func (p *parser) skipSpace() { p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace) }

// next returns the input from the next token on.
func (p *parser) next() string { return strings.TrimLeftFunc(p.rest, unicode.IsSpace) }

// at reports whether token comes next. A keyword must be a whole word.
func (p *parser) at(token string) bool {
	if isWordRune(rune(token[0])) {
		return wordAt(p.next()) == token
	}
	return strings.HasPrefix(p.next(), token)
}

// take consumes token if it comes next.
func (p *parser) take(token string) bool {
	if !p.at(token) {
		return false
	}
	p.rest = p.next()[len(token):]
	return true
}

func (p *parser) need(token string) {
	if !p.take(token) {
		p.unexpected()
	}
}

// operator consumes and returns the first of operators that comes next, if any.
func (p *parser) operator(operators ...string) string {
	if p.atTagEnd() {
		return ""
	}
	for _, op := range operators {
		if p.take(op) {
			return op
		}
	}
	return ""
}

func (p *parser) atTagEnd() bool {
	next := strings.TrimPrefix(strings.TrimPrefix(p.next(), "-"), "+")
	return strings.HasPrefix(next, "}}") || strings.HasPrefix(next, "%}")
}

func (p *parser) unexpected() {
	if !strings.Contains(p.rest, "}}") && !strings.Contains(p.rest, "%}") {
		fail(errUnclosed)
	}
	fail(errSyntax)
}

func isWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func wordAt(text string) string { return text[:len(text)-len(strings.TrimLeftFunc(text, isWordRune))] }

// word consumes the name or the digits that must come next.
func (p *parser) word() string {
	word := wordAt(p.next())
	if word == "" {
		p.unexpected()
	}
	p.rest = p.next()[len(word):]
	return word
}

// dottedName consumes the name of a filter or a test, which may have its collection in front.
func (p *parser) dottedName() string {
	parts := []string{p.word()}
	for p.take(".") {
		p.count()
		parts = append(parts, p.word())
	}
	return strings.Join(parts, ".")
}

func (p *parser) atString() bool { return p.at("'") || p.at(`"`) }

// quoted consumes a string, and any that stand directly beside it.
func (p *parser) quoted() vardata.Unsafe {
	var text strings.Builder
	for p.atString() {
		p.skipSpace()
		end := 1
		for ; end < len(p.rest) && p.rest[end] != p.rest[0]; end++ {
			if p.rest[end] == '\\' {
				end++
			}
		}
		if end >= len(p.rest) {
			fail(errUnclosed)
		}
		text.WriteString(p.unescape(p.rest[:end+1]))
		p.rest = p.rest[end+1:]
	}
	return vardata.Unsafe(text.String())
}

func (p *parser) unescape(quoted string) string {
	if !p.escapes || !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := vardata.Text(vardata.Literal(quoted))
	if text == quoted {
		fail(errSyntax)
	}
	return text
}

func (p *parser) number() json.Number {
	text := numberLiteral.FindString(p.next())
	n, ok := vardata.Literal(text).(json.Number)
	if !ok {
		fail(errSyntax)
	}
	p.rest = p.next()[len(text):]
	return n
}
