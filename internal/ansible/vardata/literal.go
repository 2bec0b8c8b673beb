package vardata

import (
	"encoding/json"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxLiteralDepth is where Python's parser gives up on nested brackets.
const maxLiteralDepth = 200

const digits = `\d(?:_?\d)*`

var (
	pythonInt   = regexp.MustCompile(`^(?:0[xX](?:_?[\da-fA-F])+|0[oO](?:_?[0-7])+|0[bB](?:_?[01])+|0(?:_?0)*|[1-9](?:_?\d)*)$`)
	pythonFloat = regexp.MustCompile(`^(?:(?:(?:` + digits + `)?\.` + digits + `|` + digits + `\.)(?:[eE][-+]?` + digits + `)?` +
		`|` + digits + `[eE][-+]?` + digits + `)$`)
)

// Literal returns the value of text as a Python literal, which is how an INI
// inventory is typed. Text that is not a literal stands for itself. Tuples and
// sets become lists.
func Literal(text string) any {
	p := literalParser{rest: text}
	items, comma, ok := p.items(0, 0)
	switch {
	case !ok || len(items) == 0:
		return text
	case comma:
		return items
	}
	return items[0]
}

type literalParser struct{ rest string }

// peek skips space and returns the next byte, or 0 at the end or a comment.
func (p *literalParser) peek() byte {
	for p.rest != "" && (p.rest[0] == ' ' || p.rest[0] == '\t') {
		p.rest = p.rest[1:]
	}
	if p.rest == "" || p.rest[0] == '#' {
		return 0
	}
	return p.rest[0]
}

// take consumes c if it comes next.
func (p *literalParser) take(c byte) bool {
	if p.peek() != c {
		return false
	}
	if c != 0 {
		p.rest = p.rest[1:]
	}
	return true
}

// items reads values up to and including end, and reports whether it saw a comma.
func (p *literalParser) items(end byte, depth int) (items []any, comma, ok bool) {
	items = []any{}
	for !p.take(end) {
		v, ok := p.value(depth)
		if !ok {
			return nil, false, false
		}
		items = append(items, v)
		if !p.take(',') {
			return items, comma, p.take(end)
		}
		comma = true
	}
	return items, comma, true
}

func (p *literalParser) value(depth int) (any, bool) {
	switch c := p.peek(); {
	case depth > maxLiteralDepth:
		return nil, false
	case p.take('['):
		items, _, ok := p.items(']', depth+1)
		return items, ok
	case p.take('('):
		items, comma, ok := p.items(')', depth+1)
		if len(items) == 1 && !comma {
			return items[0], ok
		}
		return items, ok
	case p.take('{'):
		return p.braces(depth + 1)
	case p.take('-'), p.take('+'):
		p.peek()
		return p.number(c == '-')
	case strings.HasPrefix(p.rest, "..."):
		p.rest = p.rest[3:]
		return "...", true
	case c == '.' || '0' <= c && c <= '9':
		return p.number(false)
	}
	return p.word()
}

func (p *literalParser) word() (any, bool) {
	for _, w := range [...]struct {
		word  string
		value any
	}{{"True", true}, {"False", false}, {"None", nil}, {"set()", []any{}}} {
		if rest, ok := strings.CutPrefix(p.rest, w.word); ok {
			p.rest = rest
			return w.value, true
		}
	}
	// Strings side by side are one string.
	var text strings.Builder
	for p.quoted(&text) {
		if c := p.peek(); c == 0 || strings.IndexByte(",:)]}", c) >= 0 {
			return text.String(), true
		}
	}
	return nil, false
}

// braces reads the rest of a dict or a set.
func (p *literalParser) braces(depth int) (any, bool) {
	dict, seen := new(Map), new(Map)
	var set []any
	for !p.take('}') {
		key, ok := p.value(depth)
		e, scalar := EntryFor(key)
		if !ok || !scalar {
			return nil, false
		}
		if p.take(':') {
			if e.Value, ok = p.value(depth); !ok {
				return nil, false
			}
			dict.Put(e)
		} else if _, repeated := seen.Get(e.Key); !repeated {
			seen.Put(e)
			set = append(set, key)
		}
		if !p.take(',') && p.peek() != '}' {
			return nil, false
		}
	}
	if set != nil {
		return set, dict.Len() == 0
	}
	return dict, true
}

func (p *literalParser) number(negative bool) (any, bool) {
	end := strings.IndexAny(p.rest, " \t#,:)]}")
	if end < 0 {
		end = len(p.rest)
	}
	word := p.rest[:end]
	p.rest = p.rest[end:]
	signed := strings.ReplaceAll(word, "_", "")
	if negative {
		signed = "-" + signed
	}
	switch {
	case len(word) > maxDigits, strings.Count(word, ".") > 1:
	case !negative && isDecimal(word):
		return json.Number(word), true
	case pythonInt.MatchString(word):
		n, _ := new(big.Int).SetString(signed, 0)
		return json.Number(n.String()), true
	case pythonFloat.MatchString(word):
		f, _ := strconv.ParseFloat(signed, 64) // out of range is infinite, as in Python
		return Float(f), true
	}
	return nil, false
}

// quoted appends one string literal to text.
func (p *literalParser) quoted(text *strings.Builder) bool {
	start := strings.IndexAny(p.rest[:min(3, len(p.rest))], `'"`)
	if start < 0 {
		return false
	}
	prefix := strings.ToLower(p.rest[:start])
	switch prefix {
	case "", "u", "r", "b", "br", "rb":
	default:
		return false
	}
	s, quote := p.rest[start:], p.rest[start:start+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(s, triple) {
		quote = triple
	}
	raw, bytes := strings.Contains(prefix, "r"), strings.Contains(prefix, "b")
	for s = s[len(quote):]; !strings.HasPrefix(s, quote); {
		size := 1
		switch {
		case s == "", s == `\`, bytes && s[0] >= utf8.RuneSelf:
			return false
		case s[0] != '\\':
			text.WriteByte(s[0])
		case raw:
			size = 2
			text.WriteString(s[:2])
		default:
			size = unescape(text, s, bytes)
			if size == 0 {
				return false
			}
		}
		s = s[size:]
	}
	p.rest = s[len(quote):]
	return true
}

// unescape appends the escape that starts s and returns its length, or 0 if
// Python refuses it, as it does "C:\Users".
func unescape(text *strings.Builder, s string, bytes bool) int {
	if i := strings.IndexByte(`\'"abfnrtv`, s[1]); i >= 0 {
		text.WriteByte("\\'\"\a\b\f\n\r\t\v"[i])
		return 2
	}
	start, end, base := 2, 0, 16
	switch c := s[1]; {
	case '0' <= c && c <= '7':
		start, end, base = 1, min(4, len(s)-len(strings.TrimLeft(s[1:], "01234567"))), 8
	case c == 'x':
		end = 4
	case c == 'u' && !bytes:
		end = 6
	case c == 'U' && !bytes:
		end = 10
	case c == 'N' && !bytes:
		return 0
	default:
		text.WriteByte('\\')
		return 1
	}
	if end > len(s) {
		return 0
	}
	n, err := strconv.ParseUint(s[start:end], base, 32)
	switch {
	case err != nil || n > utf8.MaxRune:
		return 0
	case bytes:
		text.WriteByte(byte(n))
	default:
		text.WriteRune(rune(n))
	}
	return end
}
