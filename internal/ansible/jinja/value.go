package jinja

import (
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// kind names the type of x for a message.
func kind(x ref) string {
	if x.value == (omitted{}) {
		return "omit"
	}
	return vardata.Kind(defined(x).value)
}

func truthy(x ref) bool { return vardata.Truthy(defined(x).value) }

// asText returns x if it is a string.
func asText(x ref) (text string, ok bool) {
	switch v := x.value.(type) {
	case string:
		return v, true
	case vardata.Unsafe:
		return string(v), true
	}
	return "", false
}

// text returns x, which must be a string.
func (r *Renderer) text(x ref) string {
	text, ok := asText(x)
	if !ok {
		failf("the template has %s where text is needed", kind(x))
	}
	r.spend(len(text) / bytesPerStep)
	return text
}

// str returns the scalar x as Python's str does.
func (r *Renderer) str(x ref) string {
	if x.value == nil {
		return "None"
	}
	if d, ok := x.value.(deferred); ok && errors.Is(d.err, errNoElse) {
		return ""
	}
	text, ok := vardata.Text(x.value)
	if !ok {
		unsupportedf("the template has %s where text is needed", kind(x))
	}
	r.spend(len(text) / bytesPerStep)
	return text
}

// items returns the open items of a list, the keys of a mapping, or the characters of text.
func (r *Renderer) items(x ref) []ref {
	items := make([]ref, 0, r.lengthSpent(x))
	switch v := x.value.(type) {
	case []any:
		for _, item := range v {
			items = append(items, r.open(x.child(item)))
		}
	case *vardata.Map:
		for _, e := range v.Entries() {
			items = append(items, keyOf(e))
		}
	default:
		for char := range strings.SplitSeq(r.text(x), "") {
			items = append(items, ref{value: vardata.Unsafe(char)})
		}
	}
	return items
}

// lengthSpent returns the length of x, and spends a step for each item.
func (r *Renderer) lengthSpent(x ref) int {
	n := r.length(x)
	r.spend(n)
	return n
}

func (r *Renderer) length(x ref) int {
	switch v := x.value.(type) {
	case []any:
		return len(v)
	case *vardata.Map:
		return v.Len()
	case Scope:
		fail(errWholeScope)
	}
	if _, ok := asText(x); !ok {
		failf("the template has %s where a list is needed", kind(x))
	}
	return utf8.RuneCountInString(r.text(x))
}

// entries returns the entries of the mapping x. Their values are refs that are not open.
func (r *Renderer) entries(x ref) []vardata.Entry {
	entries := make([]vardata.Entry, 0, r.lengthSpent(x))
	m, ok := x.value.(*vardata.Map)
	if !ok {
		failf("the template has %s where a mapping is needed", kind(x))
	}
	for _, e := range m.Entries() {
		e.Value = x.child(e.Value)
		entries = append(entries, e)
	}
	return entries
}

// keyOf returns the key of e with the type that it was written in.
func keyOf(e vardata.Entry) ref {
	if e.Coerced {
		if v, err := vardata.JSON(e.Key); err == nil {
			return ref{value: v}
		}
	}
	return ref{value: vardata.Unsafe(e.Key)}
}

func (r *Renderer) put(m *vardata.Map, key, value ref) {
	e, ok := vardata.EntryFor(key.value)
	if !ok {
		failf("a key is %s", kind(key))
	}
	r.spend(len(e.Key) / bytesPerStep)
	e.Value = value
	m.Put(e)
}

// item returns of[key], open.
func (r *Renderer) item(of, key ref) (item ref, ok bool) {
	item, ok = r.rawItem(of, key)
	return r.open(item), ok
}

func (r *Renderer) rawItem(of, key ref) (item ref, ok bool) {
	e, scalar := vardata.EntryFor(defined(key).value)
	if !scalar {
		return ref{}, false
	}
	r.spend(len(e.Key) / bytesPerStep)
	switch v := of.value.(type) {
	case Scope:
		if r.Mention != nil {
			r.Mention(e.Key)
		}
		value, ok := v.Lookup(e.Key)
		return ref{value: value, scope: v}, ok
	case *vardata.Map:
		value, ok := v.Get(e.Key)
		return of.child(value), ok
	case []any:
		if i, ok := position(key, len(v)); ok {
			return of.child(v[i]), true
		}
	case string, vardata.Unsafe:
		runes := []rune(r.text(of))
		if i, ok := position(key, len(runes)); ok {
			return ref{value: vardata.Unsafe(runes[i])}, true
		}
	}
	return ref{}, false
}

// position returns key as an index into length items, if it is one.
func position(key ref, length int) (index int, ok bool) {
	n, ok := asNumber(key)
	if !ok || n.whole == nil {
		return 0, false
	}
	index = fromEnd(integer(key), length)
	return index, 0 <= index && index < length
}

// fromEnd counts a negative index from the end.
func fromEnd(index, length int) int {
	if index < 0 {
		return index + length
	}
	return index
}

// path returns what an attribute such as "a.b.0" names within x. It may be undefined.
func (r *Renderer) path(x ref, attribute string) ref {
	for part := range strings.SplitSeq(attribute, ".") {
		r.spend(1)
		key := ref{value: vardata.Unsafe(part)}
		if _, isList := x.value.([]any); isList && isDigits(part) {
			key.value = json.Number(part)
		}
		x = r.itemOrUndefined(x, key)
	}
	return x
}

func (r *Renderer) itemOrUndefined(of, key ref) ref {
	if isDeferred(of) {
		return of
	}
	if item, ok := r.item(of, key); ok {
		return item
	}
	return r.undefinedf("an item's attribute")
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func listOf(items []ref) ref {
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = item
	}
	return ref{value: values}
}

func (r *Renderer) textList(texts []string) ref {
	r.spend(len(texts))
	values := make([]any, len(texts))
	for i, text := range texts {
		values[i] = vardata.Unsafe(text)
	}
	return ref{value: values}
}

func boolean(b bool) ref { return ref{value: b} }

func wholeNumber(n int) ref { return ref{value: vardata.Int(n)} }
