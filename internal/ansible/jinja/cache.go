package jinja

import (
	"sync"
	"sync/atomic"
)

// maxCached bounds the memory of a Cache. What whole groups share is met early.
const maxCached = 1000

// A Cache keeps parsed templates and regular expressions. The zero Cache is
// ready, and is safe for concurrent use. A nil Cache keeps nothing.
type Cache struct {
	templates, expressions memo[*template]
	patterns               memo[*pattern]
}

func (c *Cache) template(text string) *template {
	if c == nil {
		return parseTemplate(text)
	}
	return c.templates.get(text, parseTemplate)
}

func (c *Cache) expression(text string) *template {
	if c == nil {
		return parseExpression(text)
	}
	return c.expressions.get(text, parseExpression)
}

func (c *Cache) pattern(text string) *pattern {
	if c == nil {
		return compilePattern(text)
	}
	return c.patterns.get(text, compilePattern)
}

type memo[T any] struct {
	values sync.Map // string to T
	size   atomic.Int32
}

func (m *memo[T]) get(text string, parse func(string) T) T {
	if v, ok := m.values.Load(text); ok {
		return v.(T)
	}
	v := parse(text)
	if m.size.Load() < maxCached {
		m.size.Add(1)
		m.values.Store(text, v)
	}
	return v
}
