package jinja

import (
	"encoding/json"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// The methods in this file are Jinja's grammar of expressions, from the
// operators that bind least to those that bind most.

// tuple reads one expression, or several with commas between them.
func (p *parser) tuple() expr {
	first := p.expression()
	if !p.at(",") {
		return first
	}
	t := tuple{first}
	for p.take(",") && !p.at(")") && !p.atTagEnd() {
		t = append(t, p.expression())
	}
	return t
}

func (p *parser) expression() expr {
	e := p.or()
	for p.take("if") {
		c := conditional{then: e, condition: p.or()}
		if p.take("else") {
			c.otherwise = p.expression()
		}
		e = c
	}
	return e
}

func (p *parser) or() expr  { return p.binary(p.and, "or") }
func (p *parser) and() expr { return p.binary(p.not, "and") }

func (p *parser) not() expr {
	if p.take("not") {
		p.count()
		return negation{p.not()}
	}
	return p.comparison()
}

func (p *parser) comparison() expr {
	c := comparison{first: p.sum()}
	for {
		op := p.operator("==", "!=", "<=", ">=", "<", ">", "in", "not")
		switch {
		case op == "" && c.operators == nil:
			return c.first
		case op == "":
			return c
		case op == "not":
			p.need("in")
			op = "not in"
		}
		c.operators, c.operands = append(c.operators, op), append(c.operands, p.sum())
	}
}

func (p *parser) sum() expr     { return p.binary(p.joined, "+", "-") }
func (p *parser) joined() expr  { return p.binary(p.product, "~") }
func (p *parser) product() expr { return p.binary(p.power, "*", "//", "/", "%") }
func (p *parser) power() expr   { return p.binary(p.filtered, "**") }

// binary reads operands with any of operators between them, and groups them from the left.
func (p *parser) binary(operand func() expr, operators ...string) expr {
	e := operand()
	for {
		op := p.operator(operators...)
		if op == "" {
			return e
		}
		e = binary{op, e, operand()}
	}
}

func (p *parser) filtered() expr {
	for e := p.unary(); ; p.count() {
		switch {
		case p.take("|"):
			f := invocation{kind: filterKind, name: p.dottedName(), input: e}
			if p.take("(") {
				f.args = p.arguments()
			}
			e = f
		case p.take("is"):
			e = p.test(e)
		default:
			return e
		}
	}
}

func (p *parser) test(input expr) expr {
	negated := p.take("not")
	t := invocation{kind: testKind, name: p.dottedName(), input: input}
	switch word := wordAt(p.next()); {
	case p.take("("):
		t.args = p.arguments()
	case word == "else", word == "or", word == "and":
	case word != "", p.atString(), p.at("["), p.at("{"):
		t.args = []argument{{value: p.postfix()}}
	}
	if negated {
		return negation{t}
	}
	return t
}

func (p *parser) unary() expr {
	if op := p.operator("-", "+"); op != "" {
		p.count()
		return signed{op == "-", p.unary()}
	}
	return p.postfix()
}

func (p *parser) postfix() expr {
	for e := p.primary(); ; p.count() {
		switch {
		case p.take("."):
			e = p.attribute(e)
		case p.take("["):
			e = p.brackets(e)
		default:
			return e
		}
	}
}

func (p *parser) attribute(of expr) expr {
	name := p.word()
	if p.take("(") {
		return invocation{kind: methodKind, name: name, input: of, args: p.arguments()}
	}
	if n, ok := vardata.Literal(name).(json.Number); ok {
		return subscript{of, literal{n}}
	}
	return subscript{of, literal{vardata.Unsafe(name)}}
}

func (p *parser) brackets(of expr) expr {
	s := slice{of: of}
	for i := range s.bounds {
		if !p.at(":") && !p.at("]") {
			s.bounds[i] = p.expression()
		}
		if i == 0 && s.bounds[0] != nil && p.take("]") {
			return subscript{of, s.bounds[0]}
		}
		if i > 0 && p.take("]") {
			return s
		}
		p.need(":")
	}
	fail(errSyntax)
	return nil
}

func (p *parser) primary() expr {
	p.count()
	switch next := p.next(); {
	case p.atString():
		return literal{p.quoted()}
	case next != "" && '0' <= next[0] && next[0] <= '9':
		return literal{p.number()}
	case p.take("("):
		e := p.tuple()
		p.need(")")
		return e
	case p.take("["):
		var l list
		p.commaSeparated("]", func() { l = append(l, p.expression()) })
		return l
	case p.take("{"):
		var m mapping
		p.commaSeparated("}", func() {
			key := p.expression()
			p.need(":")
			m = append(m, [2]expr{key, p.expression()})
		})
		return m
	}
	return p.name()
}

func (p *parser) name() expr {
	name := p.word()
	switch name {
	case "true", "True", "false", "False":
		return literal{strings.EqualFold(name, "true")}
	case "none", "None":
		return literal{}
	}
	if p.take("(") {
		return invocation{kind: functionKind, name: name, input: literal{}, args: p.arguments()}
	}
	p.variables = append(p.variables, name)
	return variable(name)
}

// commaSeparated calls item for each item before end, and consumes end.
func (p *parser) commaSeparated(end string, item func()) {
	for !p.take(end) {
		item()
		if !p.at(end) {
			p.need(",")
		}
	}
}

// arguments reads a call's arguments and its closing parenthesis.
func (p *parser) arguments() (args []argument) {
	p.commaSeparated(")", func() {
		var a argument
		word := wordAt(p.next())
		if ahead := (parser{rest: p.next()[len(word):]}); word != "" && ahead.at("=") && !ahead.at("==") {
			a.name = p.word()
			p.need("=")
		}
		a.value = p.expression()
		args = append(args, a)
	})
	return args
}
