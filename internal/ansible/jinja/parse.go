package jinja

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

var endRaw = regexp.MustCompile(`\s*\{%-\s*endraw|\{%\+?\s*endraw`)

// A template is parsed text. It never changes, so renderers can share it.
type template struct {
	body      []statement
	variables []string // the names that it mentions
	newlines  int      // how many its text ends in
	err       error    // why it could not be parsed
}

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

func trailingNewlines(text string) int { return len(text) - len(strings.TrimRight(text, "\n")) }

func parseTemplate(text string) *template {
	t := parse(strings.TrimSuffix(text, "\n"), func(p *parser) []statement {
		body, _ := p.body()
		return body
	})
	t.newlines = trailingNewlines(text)
	return t
}

func parseExpression(text string) *template {
	return parse(text, func(p *parser) []statement {
		p.escapes = true
		e := p.tuple()
		if p.next() != "" {
			fail(errSyntax)
		}
		return []statement{output{e}}
	})
}

func parse(text string, grammar func(*parser) []statement) (t *template) {
	t = new(template)
	p := parser{rest: text}
	defer func() { t.variables = p.variables }()
	defer catch(&t.err)
	t.body = grammar(&p)
	return t
}

// body reads statements up to a tag that is one of ends, and returns the tag's
// name. The rest of that tag is unread. Without ends, it reads to the end of the text.
func (p *parser) body(ends ...string) (body []statement, end string) {
	for {
		text, tag := p.textBeforeTag()
		if text != "" {
			body = append(body, output{literal{vardata.Unsafe(text)}})
		}
		p.escapes = tag == '%'
		switch tag {
		case 0:
			if len(ends) > 0 {
				fail(errUnclosed)
			}
			return body, ""
		case '#':
			p.comment()
		case '{':
			body = append(body, output{p.tuple()})
			p.endTag("}}")
		default:
			name := p.word()
			if slices.Contains(ends, name) {
				return body, name
			}
			body = append(body, p.statement(name))
		}
	}
}

// textBeforeTag consumes plain text and the opening of the next tag, and returns
// the opening's second byte, or 0 if there is no tag.
func (p *parser) textBeforeTag() (text string, tag byte) {
	i := indexTag(p.rest)
	if i < 0 {
		text, p.rest = p.rest, ""
		return text, 0
	}
	text, tag, p.rest = p.rest[:i], p.rest[i+1], p.rest[i+2:]
	if strings.HasPrefix(p.rest, "-") {
		text, p.rest = strings.TrimRightFunc(text, unicode.IsSpace), p.rest[1:]
	} else {
		p.rest = strings.TrimPrefix(p.rest, "+")
	}
	return text, tag
}

// endTag consumes the end of a tag, and the white space that goes with it.
// Ansible turns trim_blocks on, so that is the newline after all but "}}".
func (p *parser) endTag(end string) {
	switch {
	case p.take("-" + end):
		p.skipSpace()
	case end == "}}":
		p.need(end)
	case !p.take("+" + end):
		p.need(end)
		p.rest = strings.TrimPrefix(p.rest, "\n")
	}
}

func (p *parser) comment() {
	i := strings.Index(p.rest, "#}")
	if i < 0 {
		fail(errUnclosed)
	}
	if i > 0 && (p.rest[i-1] == '-' || p.rest[i-1] == '+') {
		i--
	}
	p.rest = p.rest[i:]
	p.endTag("#}")
}

func (p *parser) statement(name string) statement {
	p.count()
	switch name {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		s := assignment{names: p.targets()}
		p.need("=")
		s.value = p.tuple()
		p.endTag("%}")
		return s
	case "raw":
		return p.raw()
	case "block", "call", "do", "extends", "filter", "from", "import", "include", "macro", "with":
		unsupportedf("the statement %q is not supported", name)
	}
	fail(errSyntax)
	return nil
}

func (p *parser) ifStatement() statement {
	s := ifStatement{condition: p.or()}
	p.endTag("%}")
	var end string
	s.then, end = p.body("elif", "else", "endif")
	if end == "elif" {
		s.otherwise = []statement{p.statement("if")}
	} else {
		s.otherwise = p.elseBlock(end, "endif")
	}
	return s
}

// elseBlock finishes the tag called name, which is either "else" or last, and
// returns the statements between those two.
func (p *parser) elseBlock(name, last string) (body []statement) {
	p.endTag("%}")
	if name == "else" {
		body, _ = p.body(last)
		p.endTag("%}")
	}
	return body
}

func (p *parser) forStatement() statement {
	s := forStatement{names: p.targets()}
	p.need("in")
	s.items = p.or()
	if p.take("if") {
		s.condition = p.expression()
	}
	p.endTag("%}")
	var end string
	s.body, end = p.body("else", "endfor")
	s.otherwise = p.elseBlock(end, "endfor")
	return s
}

func (p *parser) targets() []string {
	names := []string{p.word()}
	for p.take(",") {
		p.count()
		names = append(names, p.word())
	}
	return names
}

func (p *parser) raw() statement {
	if p.take("-%}") {
		p.skipSpace()
	} else {
		p.need("%}")
	}
	end := endRaw.FindStringIndex(p.rest)
	if end == nil {
		fail(errUnclosed)
	}
	text := p.rest[:end[0]]
	p.rest = p.rest[end[1]:]
	p.endTag("%}")
	return output{literal{vardata.Unsafe(text)}}
}
