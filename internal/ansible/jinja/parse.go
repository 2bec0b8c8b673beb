package jinja

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// maxTerms bounds the size, and so the depth, of one template's expressions.
const maxTerms = 1000

// Messages never quote a template, which may be a password that holds "{{".
var (
	errUnclosed    = errors.New("a template is not closed")
	errUnsupported = errors.New("the template is not supported: only variables, attributes, subscripts, " +
		"default() and lookup('env', …) are")
)

// An expr is one of the types below.
type expr interface {
	eval(*Renderer, Scope) (ref, error)
}

type (
	literal  struct{ value any }
	variable struct{ name string }
	// A subscript is of[key] or of.key.
	subscript struct{ of, key expr }
	// A slice is of[from:to]; either bound may be nil.
	slice struct{ of, from, to expr }
	// A fallback is of | default(value, ifFalse).
	fallback struct{ of, value, ifFalse expr }
	// An envLookup is lookup('env', name, default=value).
	envLookup struct{ name, value expr }
)

// IsTemplate reports whether text has anything to render.
func IsTemplate(text string) bool { return indexTag(text) >= 0 }

func indexTag(text string) int {
	for i := 0; i+1 < len(text); i++ {
		if text[i] == '{' && strings.IndexByte("{%#", text[i+1]) >= 0 {
			return i
		}
	}
	return -1
}

// A parser keeps its first error and then sees only the end of its input, so
// that the grammar need not check each step.
type parser struct {
	rest  string
	terms int
	err   error
}

// parse returns the literal text and the expressions of a template, in order.
func parse(text string) ([]expr, error) {
	var parts []expr
	p := parser{rest: text}
	for p.rest != "" {
		i := indexTag(p.rest)
		if i < 0 {
			return append(parts, literal{vardata.Unsafe(p.rest)}), nil
		}
		before, kind := p.rest[:i], p.rest[i+1]
		var trim bool
		if p.rest, trim = strings.CutPrefix(p.rest[i+2:], "-"); trim {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if before != "" {
			parts = append(parts, literal{vardata.Unsafe(before)})
		}
		switch kind {
		case '%':
			p.fail(errUnsupported)
		case '#':
			trim = strings.HasSuffix(p.through("#}"), "-")
		default:
			parts = append(parts, p.expression())
			if trim = p.take("-}}"); !trim {
				p.need("}}")
			}
		}
		if trim {
			p.skipSpace()
		}
	}
	return parts, p.err
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.rest = ""
}

func (p *parser) skipSpace() { p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace) }

func (p *parser) take(token string) (ok bool) {
	p.skipSpace()
	p.rest, ok = strings.CutPrefix(p.rest, token)
	return ok
}

func (p *parser) need(token string) {
	if !p.take(token) {
		p.unexpected()
	}
}

func (p *parser) unexpected() {
	if !strings.Contains(p.rest, "}}") {
		p.fail(errUnclosed)
	}
	p.fail(errUnsupported)
}

// through returns what comes before end, and consumes both.
func (p *parser) through(end string) string {
	text, rest, ok := strings.Cut(p.rest, end)
	if p.rest = rest; !ok {
		p.fail(errUnclosed)
	}
	return text
}

// word returns the name or number that comes next, if any.
func (p *parser) word() string {
	p.skipSpace()
	rest := strings.TrimLeftFunc(p.rest, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
	word := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	return word
}

func (p *parser) count() {
	if p.terms++; p.terms > maxTerms {
		p.fail(fmt.Errorf("a template has more than %d terms", maxTerms))
	}
}

func (p *parser) expression() expr {
	e := p.primary()
	for ; ; p.count() {
		switch {
		case p.take("."):
			e = subscript{e, p.attribute()}
		case p.take("["):
			e = p.brackets(e)
		default:
			return p.filters(e)
		}
	}
}

func (p *parser) filters(e expr) expr {
	for ; p.take("|"); p.count() {
		if name := p.dotted(); name != "default" && name != "d" {
			p.unexpected()
		}
		f := fallback{of: e}
		if p.take("(") {
			args := p.arguments("default_value", "boolean")
			f.value, f.ifFalse = args[0], args[1]
		}
		e = f
	}
	return e
}

// dotted returns the name of a filter without its collection.
func (p *parser) dotted() string {
	p.take("ansible.builtin.")
	return p.word()
}

func (p *parser) attribute() expr {
	name := p.word()
	if name == "" {
		p.unexpected()
	} else if n, ok := vardata.Literal(name).(json.Number); ok {
		return literal{n}
	}
	return literal{vardata.Unsafe(name)}
}

func (p *parser) brackets(of expr) expr {
	var from, to expr
	if !p.take(":") {
		if from = p.expression(); p.take("]") {
			return subscript{of, from}
		}
		p.need(":")
	}
	if !p.take("]") {
		to = p.expression()
		p.need("]")
	}
	return slice{of, from, to}
}

func (p *parser) primary() expr {
	p.count()
	switch {
	case p.take("("):
		e := p.expression()
		p.need(")")
		return e
	case p.take("'"):
		return p.quoted("'")
	case p.take(`"`):
		return p.quoted(`"`)
	case p.take("-"):
		return p.number("-" + p.word())
	}
	switch word := p.word(); {
	case word == "":
		p.unexpected()
		return nil
	case word == "true", word == "True", word == "false", word == "False":
		return literal{word == "true" || word == "True"}
	case word == "none", word == "None":
		return literal{}
	case '0' <= word[0] && word[0] <= '9':
		return p.number(word)
	case word == "lookup" && p.take("("):
		return p.lookup()
	default:
		return variable{word}
	}
}

// quoted reads the rest of a string. Ansible makes backslashes literal.
func (p *parser) quoted(quote string) expr { return literal{vardata.Unsafe(p.through(quote))} }

func (p *parser) number(word string) expr {
	if p.take(".") {
		word += "." + p.word()
	}
	n, ok := vardata.Literal(word).(json.Number)
	if !ok {
		p.unexpected()
	}
	return literal{n}
}

func (p *parser) lookup() expr {
	args := p.arguments("", "", "=default")
	plugin, _ := args[0].(literal)
	if name, _ := vardata.Text(plugin.value); name != "env" && name != "ansible.builtin.env" || args[1] == nil {
		p.fail(errUnsupported)
	}
	return envLookup{args[1], args[2]}
}

// arguments reads a call's arguments and its closing parenthesis, and returns
// one for each of names: nil if absent. "=" marks one that must be named.
func (p *parser) arguments(names ...string) []expr {
	args := make([]expr, len(names))
	for position := 0; p.err == nil && !p.take(")"); position++ {
		if position > 0 {
			if p.need(","); p.take(")") {
				break
			}
		}
		slot, start := -1, p.rest
		if name := p.word(); name != "" && p.take("=") {
			for i := range names {
				if strings.TrimPrefix(names[i], "=") == name {
					slot = i
				}
			}
		} else if p.rest = start; position < len(names) && !strings.HasPrefix(names[position], "=") {
			slot = position
		}
		if slot < 0 || args[slot] != nil {
			p.unexpected()
			break
		}
		args[slot] = p.expression()
	}
	return args
}
