package jinja

import (
	"cmp"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// operate applies one of ~ + - * / // % **.
func (r *Renderer) operate(operator string, a, b ref) ref {
	_, aIsText := asText(a)
	switch {
	case operator == "~":
		return r.newText(r.str(a) + r.str(b))
	case operator == "+" && aIsText:
		return r.newText(r.text(a) + r.text(b))
	case operator == "+" && isList(a) && isList(b):
		return listOf(append(r.items(a), r.items(b)...))
	case operator == "*" && isSequence(a):
		return r.repeat(a, integer(b))
	case operator == "*" && isSequence(b):
		return r.repeat(b, integer(a))
	}
	return arithmetic(operator, numberOf(a), numberOf(b)).ref()
}

func isList(x ref) bool {
	_, ok := x.value.([]any)
	return ok
}

func isText(x ref) bool {
	_, ok := asText(x)
	return ok
}

func isSequence(x ref) bool { return isText(x) || isList(x) }

func isMapping(x ref) bool {
	switch x.value.(type) {
	case *vardata.Map, Scope:
		return true
	}
	return false
}

func (r *Renderer) repeat(x ref, count int) ref {
	count = max(count, 0)
	if text, ok := asText(x); ok {
		r.reserve(count, len(text))
		return r.newText(strings.Repeat(text, count))
	}
	items := r.items(x)
	r.spend(int(min(int64(count)*int64(len(items)), MaxSteps+1)))
	return listOf(slices.Repeat(items, count))
}

// holds reports whether a comparison is true.
func (r *Renderer) holds(operator string, a, b ref) bool {
	switch operator {
	case "==":
		return r.equal(a, b, 0)
	case "!=":
		return !r.equal(a, b, 0)
	case "in":
		return r.contains(b, a)
	case "not in":
		return !r.contains(b, a)
	}
	return isOrdered(operator, r.order(a, b, 0))
}

// isOrdered reports whether the result of comparing two values satisfies one of < <= > >=.
func isOrdered(operator string, order int) bool {
	if order == 0 {
		return strings.HasSuffix(operator, "=")
	}
	return order < 0 == (operator[0] == '<')
}

// equal compares two open values, which are inside depth collections.
func (r *Renderer) equal(a, b ref, depth int) bool {
	r.spend(1)
	checkDepth(depth)
	a, b = defined(a), defined(b)
	if x, ok := asNumber(a); ok {
		y, ok := asNumber(b)
		return ok && x.compare(y) == 0
	}
	switch {
	case isText(a) && isText(b):
		return r.text(a) == r.text(b)
	case isList(a) && isList(b):
		return slices.EqualFunc(r.items(a), r.items(b), func(x, y ref) bool { return r.equal(x, y, depth+1) })
	case isMapping(a) && isMapping(b):
		return r.length(a) == r.length(b) && !slices.ContainsFunc(r.items(a), func(key ref) bool {
			x, _ := r.item(a, key)
			y, found := r.item(b, key)
			return !found || !r.equal(x, y, depth+1)
		})
	}
	return (a.value == nil || a.value == omitted{}) && a.value == b.value
}

// order compares two open values as [cmp.Compare] does, if Python can.
func (r *Renderer) order(a, b ref, depth int) int {
	r.spend(1)
	checkDepth(depth)
	x, aIsNumber := asNumber(a)
	y, bIsNumber := asNumber(b)
	switch {
	case aIsNumber && bIsNumber:
		return x.compare(y)
	case isText(a) && isText(b):
		return cmp.Compare(r.text(a), r.text(b))
	case !isList(a) || !isList(b):
		failf("%s and %s cannot be ordered", kind(a), kind(b))
	}
	return slices.CompareFunc(r.items(a), r.items(b), func(x, y ref) int {
		if r.equal(x, y, depth+1) {
			return 0
		}
		return r.order(x, y, depth+1)
	})
}

func (r *Renderer) contains(container, x ref) bool {
	switch {
	case isText(container):
		return strings.Contains(r.text(container), r.text(x))
	case isMapping(container):
		_, found := r.rawItem(container, hashable(x))
		return found
	}
	return r.index(container, x) >= 0
}

// hashable returns x, which Python must be able to use as a key.
func hashable(x ref) ref {
	if isList(x) || isMapping(x) {
		failf("a key is %s", kind(x))
	}
	return x
}

// index returns the position of x in a list, or -1.
func (r *Renderer) index(list, x ref) int {
	if list.names != nil && isText(x) {
		return list.names.Index(r.text(x))
	}
	return slices.IndexFunc(r.items(list), func(item ref) bool { return r.equal(item, x, 0) })
}
