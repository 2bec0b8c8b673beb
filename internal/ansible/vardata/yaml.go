package vardata

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// MaxAliased is how many values the aliases of one file may stand for.
const MaxAliased = 10_000_000

var invisibleTabs = regexp.MustCompile(`(?m)^ *\t[ \t]*(#|$)`)

// A Document is what a file holds.
type Document struct {
	Value any
	// JSON says that the file is JSON, and not only YAML.
	JSON bool
	// Repeated lists the lines of keys that replaced an earlier one.
	Repeated []int
}

// Parse reads text as JSON or, failing that, as YAML 1.1. The order matters,
// because the two disagree: 1e3 is a number only in JSON.
func Parse(text string) (Document, error) {
	if start := strings.TrimSpace(text); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") {
		if v, err := JSON(text); err == nil {
			return Document{Value: v, JSON: true}, nil
		}
	}
	if err := checkUTF8(text); err != nil {
		return Document{}, err
	}
	if doc, ok := parseBlock(text); ok {
		return doc, nil
	}
	return parseYAML(text)
}

func parseYAML(text string) (Document, error) {
	root, err := decode(text)
	if err != nil && strings.Contains(text, "\t") {
		// YAML refuses a tab on a line that looks empty, or before a comment.
		text = invisibleTabs.ReplaceAllString(text, "$1")
		root, err = decode(text)
	}
	if root == nil {
		return Document{}, err
	}
	var r yamlReader
	v, err := r.value(root, 0, false)
	return Document{Value: v, Repeated: r.repeated}, err
}

// decode returns the one document in text, or nil if there is none.
func decode(text string) (*yaml.Node, error) {
	var first, second yaml.Node
	dec := yaml.NewDecoder(strings.NewReader(text))
	if err := dec.Decode(&first); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, syntaxError(text, err)
	}
	if err := dec.Decode(&second); err == nil {
		return nil, Errorf(second.Line, "a second YAML document starts here: a file holds only one")
	} else if !errors.Is(err, io.EOF) {
		return nil, syntaxError(text, err)
	}
	return first.Content[0], nil
}

// syntaxError recovers the line from the parser's message, which has no other
// form, and finds the line where the message has none.
func syntaxError(text string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 0
	if rest, ok := strings.CutPrefix(cause, "line "); ok {
		var number string
		number, cause, _ = strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
	}
	at := 0
	if _, rest, ok := strings.Cut(cause, "unknown anchor '"); ok {
		// The name is left out: it may be a password that starts with a star.
		at = strings.Index(text, "*"+strings.TrimSuffix(rest, "' referenced"))
		cause = "an alias has no anchor: quote a value that starts with *"
	} else if strings.Contains(cause, "control characters") {
		at = strings.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
	}
	if line == 0 {
		line = 1 + strings.Count(text[:max(at, 0)], "\n")
	}
	switch badStart := strings.Contains(cause, "cannot start any token"); {
	case badStart && strings.HasPrefix(text, "```"):
		cause += " (remove the lines of ``` around it)"
	case badStart && strings.Contains(text, "\n\t"):
		cause += " (indent with spaces, not tabs)"
	case strings.Contains(text, "\u00a0"):
		before, _, _ := strings.Cut(text, "\u00a0")
		cause += fmt.Sprintf(" (line %d has a no-break space)", 1+strings.Count(before, "\n"))
	}
	return Errorf(line, "not valid YAML: %s", cause)
}

// A yamlReader turns nodes into values. Reading nodes skips the library's
// guard against alias bombs, so it keeps its own.
type yamlReader struct {
	anchors  map[string]*anchor
	count    int // values so far, as if aliases were written out
	aliased  int // those of them that came through aliases
	deepest  int
	repeated []int
}

type anchor struct {
	value         any
	count, height int
	done          bool
}

func (r *yamlReader) value(n *yaml.Node, depth int, unsafe bool) (any, error) {
	if depth > MaxDepth {
		return nil, tooDeep(n.Line)
	}
	if n.Kind == yaml.AliasNode {
		return r.alias(n, depth)
	}
	if n.Anchor == "" {
		return r.build(n, depth, unsafe)
	}
	if r.anchors[n.Anchor] != nil {
		return nil, Errorf(n.Line, "this anchor's name is already in use")
	}
	if r.anchors == nil {
		r.anchors = map[string]*anchor{}
	}
	a := new(anchor)
	r.anchors[n.Anchor] = a
	count, deepest := r.count, r.deepest
	r.deepest = depth
	v, err := r.build(n, depth, unsafe)
	*a = anchor{value: v, count: r.count - count, height: r.deepest - depth, done: true}
	r.deepest = max(r.deepest, deepest)
	return v, err
}

func (r *yamlReader) alias(n *yaml.Node, depth int) (any, error) {
	a := r.anchors[n.Value]
	if a == nil || !a.done {
		return nil, Errorf(n.Line, "an alias refers to the value that contains it")
	}
	r.count += a.count
	r.aliased += a.count
	if r.aliased > MaxAliased {
		return nil, Errorf(n.Line, "aliases expand to more than %d values", MaxAliased)
	}
	r.deepest = max(r.deepest, depth+a.height)
	if r.deepest > MaxDepth {
		return nil, tooDeep(n.Line)
	}
	return a.value, nil
}

func (r *yamlReader) build(n *yaml.Node, depth int, unsafe bool) (any, error) {
	r.count++
	r.deepest = max(r.deepest, depth)
	tag := ""
	if n.Style&yaml.TaggedStyle != 0 {
		tag = n.Tag
	}
	unsafe = unsafe || tag == "!unsafe"
	switch {
	case n.Kind == yaml.ScalarNode:
		v, err := scalar(n.Value, tag, n.Style == 0)
		if err != nil {
			return nil, &Error{n.Line, err}
		}
		if text, ok := v.(string); ok && unsafe {
			return Unsafe(text), nil
		}
		return v, nil
	case !slices.Contains([]string{"", "!unsafe", "!!map", "!!seq", "!!set", "!!omap", "!!pairs"}, tag):
		return nil, &Error{n.Line, errTag}
	case n.Kind == yaml.SequenceNode:
		return r.sequence(n, depth, unsafe)
	}
	m, err := r.mapping(n, depth, unsafe)
	if err != nil || tag != "!!set" {
		return m, err
	}
	members := make([]any, m.Len())
	for i, e := range m.Entries() {
		members[i] = e.Key
	}
	return members, nil
}

func (r *yamlReader) sequence(n *yaml.Node, depth int, unsafe bool) ([]any, error) {
	list := make([]any, len(n.Content))
	for i, item := range n.Content {
		v, err := r.value(item, depth+1, unsafe)
		if err != nil {
			return nil, err
		}
		if n.Tag == "!!omap" || n.Tag == "!!pairs" {
			pair, _ := v.(*Map)
			if pair.Len() != 1 {
				return nil, Errorf(item.Line, "each item of %s must have one key", n.Tag)
			}
			v = []any{pair.entries[0].Key, pair.entries[0].Value}
		}
		list[i] = v
	}
	return list, nil
}

// mapping puts merged keys first, wherever "<<" stands, and lets the others
// replace them.
func (r *yamlReader) mapping(n *yaml.Node, depth int, unsafe bool) (*Map, error) {
	own := NewMap(len(n.Content) / 2)
	var merged *Map
	for pair := range slices.Chunk(n.Content, 2) {
		key, err := r.value(pair[0], depth+1, false)
		if err != nil {
			return nil, err
		}
		v, err := r.value(pair[1], depth+1, unsafe)
		if err != nil {
			return nil, err
		}
		if pair[0].Tag == "!!merge" {
			if merged, err = merge(merged, v); err != nil {
				return nil, &Error{pair[0].Line, err}
			}
			continue
		}
		e, ok := EntryFor(key)
		if !ok {
			return nil, Errorf(pair[0].Line, "a key is %s: quote a value that starts with {{", Kind(key))
		}
		e.Value, e.Line = v, int32(pair[0].Line)
		size := own.Len()
		if own.Put(e); own.Len() == size {
			r.repeated = append(r.repeated, pair[0].Line)
		}
	}
	if merged == nil {
		return own, nil
	}
	return merge(merged, own)
}

// merge adds a mapping to into, or a list of them of which the first wins.
func merge(into *Map, v any) (*Map, error) {
	if into == nil {
		into = new(Map)
	}
	sources, ok := v.([]any)
	if !ok {
		sources = []any{v}
	}
	for _, source := range slices.Backward(sources) {
		m, ok := source.(*Map)
		if !ok {
			return nil, fmt.Errorf("<< merges mappings, not %s", Kind(source))
		}
		for _, e := range m.Entries() {
			into.Put(e)
		}
	}
	return into, nil
}
