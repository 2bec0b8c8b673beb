package vardata

import (
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

const (
	// maxKey is within the 1024 characters that YAML allows a plain key.
	maxKey = 1000
	// maxFallbacks is how many entries may go to the library singly. Past that, one pass over the file is faster.
	maxFallbacks = 1000
)

// A blockReader is a fast path for the bulk of a large inventory: indented
// lines of "key:" and "key: scalar". There the library takes four times as long
// and holds a node for every scalar. An entry with any other value is handed
// over to the library, and any doubt or fault leaves the whole file to it.
type blockReader struct {
	yamlReader
	rest      string // from the start of the current line
	line      int
	indent    int    // of the current line; -1 at the end
	content   string // the current line, trimmed
	fallbacks int
}

func parseBlock(text string) (doc Document, ok bool) {
	if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		return doc, false
	}
	r := blockReader{rest: text, line: 1}
	if r.skipBlank(); r.indent == 0 && r.content == "---" {
		r.next()
	}
	if r.indent < 0 {
		return doc, false
	}
	m, ok := r.block(0)
	return Document{Value: m, Repeated: r.repeated}, ok && r.indent < 0
}

// skipBlank stops at the first line that is neither empty nor a comment.
func (r *blockReader) skipBlank() {
	for ; r.rest != ""; r.line++ {
		line, rest, _ := strings.Cut(r.rest, "\n")
		if content := strings.TrimLeft(line, " "); content != "" && content[0] != '#' {
			r.indent, r.content = len(line)-len(content), strings.TrimRight(content, " ")
			return
		}
		r.rest = rest
	}
	r.indent, r.content = -1, ""
}

func (r *blockReader) next() {
	_, r.rest, _ = strings.Cut(r.rest, "\n")
	r.line++
	r.skipBlank()
}

// within reports whether the current line belongs to an entry at indent.
func (r *blockReader) within(indent int) bool {
	return r.indent > indent || r.indent == indent && (r.content == "-" || strings.HasPrefix(r.content, "- "))
}

// block reads the mapping that starts on the current line.
func (r *blockReader) block(depth int) (*Map, bool) {
	m := NewMap(3)
	for indent := r.indent; r.indent == indent; {
		key, value, ok := cutKey(r.content)
		if !ok || depth >= MaxDepth {
			return nil, false
		}
		e := Entry{Key: key, Line: int32(r.line)}
		if e.Value, ok = r.entryValue(value, depth+1); !ok {
			return nil, false
		}
		size := m.Len()
		if m.Put(e); m.Len() == size {
			r.repeated = append(r.repeated, int(e.Line))
		}
	}
	return m, true
}

// entryValue reads the value of the current entry, whose line ends in text.
func (r *blockReader) entryValue(text string, depth int) (any, bool) {
	start, line, indent := r.rest, r.line, r.indent
	r.next()
	if !r.within(indent) {
		if v, ok := simpleScalar(text); ok {
			return v, true
		}
	} else if _, _, nested := cutKey(r.content); nested && text == "" {
		return r.block(depth)
	}
	for r.within(indent) {
		r.next()
	}
	r.fallbacks++
	if r.fallbacks > maxFallbacks {
		return nil, false
	}
	root, err := decode(start[:len(start)-len(r.rest)])
	if err != nil || root == nil || root.Kind != yaml.MappingNode || len(root.Content) != 2 {
		return nil, false
	}
	shiftLines(root, line-1)
	v, err := r.value(root.Content[1], depth, false)
	return v, err == nil
}

func shiftLines(n *yaml.Node, by int) {
	n.Line += by
	for _, child := range n.Content {
		shiftLines(child, by)
	}
}

// cutKey splits "key: value", if the key is plain text.
func cutKey(line string) (key, value string, ok bool) {
	if key, value, ok = strings.Cut(line, ": "); !ok {
		key, ok = strings.CutSuffix(line, ":")
	}
	if !ok || key == "" || len(key) > maxKey || !startsPlain(key[0]) || strings.Contains(key, " ") {
		return "", "", false
	}
	value = strings.TrimLeft(value, " ")
	if strings.HasPrefix(value, "#") {
		value = ""
	}
	typed, _ := implicit(key)
	return key, value, typed == key
}

func startsPlain(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '/' || c == '~'
}

// simpleScalar reads a value that ends on its line and has no escapes.
func simpleScalar(text string) (any, bool) {
	switch {
	case text == "":
		return nil, true
	case text == "{}":
		return new(Map), true
	case text[0] == '"' || text[0] == '\'':
		inside, after, closed := strings.Cut(text[1:], text[:1])
		return inside, closed && after == "" && !strings.Contains(inside, `\`)
	}
	text, _, _ = strings.Cut(text, " #")
	text = strings.TrimRight(text, " ")
	if !startsPlain(text[0]) || strings.Contains(text, ": ") || strings.HasSuffix(text, ":") {
		return nil, false
	}
	v, err := implicit(text)
	return v, err == nil
}
