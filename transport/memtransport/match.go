package memtransport

import "strings"

// match reports whether pattern, in which * is any text, covers all of s.
func match(pattern, s string) bool {
	head, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return s == head
	}
	s, ok := strings.CutPrefix(s, head)
	for ok {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(s, part)
		}
		_, s, ok = strings.Cut(s, part)
	}
	return false
}

// A table holds values by host pattern. Plain names are indexed, so that a rule
// for each of 40,000 hosts does not make every call read them all.
type table[T any] struct {
	plain map[string][]entry[T]
	wild  []entry[T]
	count int
}

type entry[T any] struct {
	pattern string
	serial  int
	value   T
}

func (t *table[T]) add(pattern string, value T) {
	t.count++
	e := entry[T]{pattern, t.count, value}
	if strings.Contains(pattern, "*") {
		t.wild = append(t.wild, e)
		return
	}
	if t.plain == nil {
		t.plain = map[string][]entry[T]{}
	}
	t.plain[pattern] = append(t.plain[pattern], e)
}

// find returns the latest value for host that accept takes. It offers them
// latest first, and stops at that one.
func (t *table[T]) find(host string, accept func(T) bool) (value T, ok bool) {
	plain, wild := t.plain[host], t.wild
	for len(plain)+len(wild) > 0 {
		from := &wild
		if len(wild) == 0 || len(plain) > 0 && plain[len(plain)-1].serial > wild[len(wild)-1].serial {
			from = &plain
		}
		last := len(*from) - 1
		if e := (*from)[last]; match(e.pattern, host) && accept(e.value) {
			return e.value, true
		}
		*from = (*from)[:last]
	}
	return value, false
}

func (t *table[T]) latest(host string) (T, bool) {
	return t.find(host, func(T) bool { return true })
}
