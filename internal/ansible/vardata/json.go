package vardata

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The objects with which Ansible marks values in JSON.
const (
	unsafeKey = "__ansible_unsafe"
	vaultKey  = "__ansible_vault"
)

// JSON returns the value that text holds.
func JSON(text string) (any, error) {
	if err := checkUTF8(text); err != nil {
		return nil, err
	}
	if data := []byte(text); !json.Valid(data) {
		line := 1
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
			line += strings.Count(text[:max(syntax.Offset-1, 0)], "\n")
		}
		return nil, Errorf(line, "not valid JSON")
	}
	w := jsonWalker{rest: text, line: 1}
	return w.value(0)
}

// checkUTF8 reports the first line of text that is not UTF-8.
func checkUTF8(text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	n := 0
	for line := range strings.Lines(text) {
		n++
		if !utf8.ValidString(line) {
			break
		}
	}
	return Errorf(n, "the text is not UTF-8: save the file as UTF-8")
}

// A jsonWalker reads JSON that is known to be valid. encoding/json would lose
// the order of keys, which is the order of hosts, and their lines.
type jsonWalker struct {
	rest string
	line int
}

// peek skips space and separators, and returns the next byte.
func (w *jsonWalker) peek() byte {
	for ; ; w.rest = w.rest[1:] {
		switch c := w.rest[0]; c {
		case '\n':
			w.line++
		case ' ', '\t', '\r', ',', ':':
		default:
			return c
		}
	}
}

func (w *jsonWalker) value(depth int) (any, error) {
	if depth > MaxDepth {
		return nil, tooDeep(w.line)
	}
	switch w.peek() {
	case '{':
		return w.object(depth)
	case '[':
		return w.array(depth)
	case '"':
		return w.text()
	}
	end := strings.IndexAny(w.rest, ",]} \t\r\n")
	if end < 0 {
		end = len(w.rest)
	}
	word := w.rest[:end]
	w.rest = w.rest[end:]
	switch {
	case word == "null":
		return nil, nil
	case word == "true", word == "false":
		return word == "true", nil
	case word == "-0":
		return json.Number("0"), nil
	case strings.ContainsAny(word, ".eE"):
		f, _ := strconv.ParseFloat(word, 64) // out of range is infinite, as in Python
		return Float(f), nil
	}
	return json.Number(word), nil
}

func (w *jsonWalker) array(depth int) (any, error) {
	list := []any{}
	for w.rest = w.rest[1:]; w.peek() != ']'; {
		item, err := w.value(depth + 1)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	w.rest = w.rest[1:]
	return list, nil
}

func (w *jsonWalker) object(depth int) (any, error) {
	m := new(Map)
	for w.rest = w.rest[1:]; w.peek() != '}'; {
		e := Entry{Line: int32(w.line)}
		var err error
		if e.Key, err = w.text(); err != nil {
			return nil, err
		}
		if e.Value, err = w.value(depth + 1); err != nil {
			return nil, err
		}
		m.Put(e)
	}
	w.rest = w.rest[1:]
	if m.Len() == 1 {
		switch text, ok := m.entries[0].Value.(string); {
		case ok && m.entries[0].Key == unsafeKey:
			return Unsafe(text), nil
		case ok && m.entries[0].Key == vaultKey:
			return Vault(text), nil
		}
	}
	return m, nil
}

func (w *jsonWalker) text() (string, error) {
	end, escaped := 1, false
	for ; w.rest[end] != '"'; end++ {
		if w.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	quoted := w.rest[:end+1]
	w.rest = w.rest[end+1:]
	if !escaped {
		return quoted[1:end], nil
	}
	var text string
	err := json.Unmarshal([]byte(quoted), &text)
	return text, err
}
