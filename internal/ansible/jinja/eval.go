package jinja

import (
	"fmt"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// An expr is one of the types below, or an [invocation]. Its value is open:
// only the items of a collection may still be templates.
type expr interface {
	eval(*Renderer, frame) ref
}

type (
	literal  struct{ value any }
	variable string
	list     []expr
	// A tuple is a list, except that % takes it as its arguments.
	tuple   []expr
	mapping [][2]expr
	// A subscript is of[key] or of.key.
	subscript struct{ of, key expr }
	// A slice is of[start:stop:step]. Any bound may be nil.
	slice struct {
		of     expr
		bounds [3]expr
	}
	// A conditional is "then if condition else otherwise". The last may be nil.
	conditional struct{ then, condition, otherwise expr }
	negation    struct{ of expr }
	signed      struct {
		minus bool
		of    expr
	}
	binary struct {
		operator    string
		left, right expr
	}
	// A comparison is a chain such as a < b <= c.
	comparison struct {
		first     expr
		operators []string
		operands  []expr
	}
)

func (r *Renderer) eval(e expr, f frame) ref {
	r.spend(1)
	return e.eval(r, f)
}

func (e literal) eval(*Renderer, frame) ref { return ref{value: e.value} }

func (e variable) eval(r *Renderer, f frame) ref {
	for l := f.locals; l != nil; l = l.next {
		r.spend(1)
		if l.name == string(e) {
			return l.value
		}
	}
	if e == "omit" {
		return ref{value: omitted{}}
	}
	if v, ok := f.scope.Lookup(string(e)); ok {
		return r.open(ref{value: v, scope: f.scope})
	}
	if e == "vars" {
		return ref{value: f.scope}
	}
	return r.undefinedf("%s", string(e))
}

func (e list) eval(r *Renderer, f frame) ref {
	items := make([]any, len(e))
	for i, item := range e {
		items[i] = r.eval(item, f)
	}
	return ref{value: items}
}

func (e tuple) eval(r *Renderer, f frame) ref { return list(e).eval(r, f) }

func (e mapping) eval(r *Renderer, f frame) ref {
	m := vardata.NewMap(len(e))
	for _, pair := range e {
		r.put(m, r.eval(pair[0], f), r.eval(pair[1], f))
	}
	return ref{value: m}
}

func (e subscript) eval(r *Renderer, f frame) ref {
	of := r.eval(e.of, f)
	if isDeferred(of) {
		return of
	}
	if item, ok := r.item(of, r.eval(e.key, f)); ok {
		return item
	}
	return r.undefinedf("%s", describe(e))
}

// describe writes the path that e reads.
func describe(e expr) string {
	switch e := e.(type) {
	case variable:
		return string(e)
	case subscript:
		return describe(e.of) + "[" + describe(e.key) + "]"
	case literal:
		if text, ok := e.value.(vardata.Unsafe); ok {
			return fmt.Sprintf("%.80q", text)
		}
		text, _ := vardata.Text(e.value)
		return text
	}
	return "…"
}

func (e slice) eval(r *Renderer, f frame) ref {
	of := r.eval(e.of, f)
	if isDeferred(of) {
		return of
	}
	var bounds [3]*int
	for i, bound := range e.bounds {
		if bound == nil {
			continue
		}
		if x := r.eval(bound, f); x.value != nil {
			bounds[i] = new(integer(x))
		}
	}
	if items, ok := of.value.([]any); ok {
		return of.child(sliceOf(r, items, bounds))
	}
	if _, ok := asText(of); !ok {
		failf("only text and lists can be sliced")
	}
	return r.newText(string(sliceOf(r, []rune(r.text(of)), bounds)))
}

// sliceOf slices as Python does. The bounds are start, stop and step.
func sliceOf[T any](r *Renderer, items []T, bounds [3]*int) []T {
	n, step := len(items), 1
	if bounds[2] != nil {
		step = max(-n-1, min(*bounds[2], n+1))
	}
	low, high := 0, n
	ends := [2]int{low, high}
	if step < 0 {
		low, high = -1, n-1
		ends = [2]int{high, low}
	}
	for i, bound := range bounds[:2] {
		if bound != nil {
			ends[i] = max(low, min(fromEnd(*bound, n), high))
		}
	}
	switch step {
	case 0:
		failf("the step of a slice is zero")
	case 1:
		return items[ends[0]:max(ends[0], ends[1])]
	}
	picked := []T{}
	for i := ends[0]; step > 0 && i < ends[1] || step < 0 && i > ends[1]; i += step {
		r.spend(1)
		picked = append(picked, items[i])
	}
	return picked
}

func (e conditional) eval(r *Renderer, f frame) ref {
	switch {
	case truthy(r.eval(e.condition, f)):
		return r.eval(e.then, f)
	case e.otherwise != nil:
		return r.eval(e.otherwise, f)
	}
	return ref{value: deferred{errNoElse}}
}

func (e negation) eval(r *Renderer, f frame) ref { return ref{value: !truthy(r.eval(e.of, f))} }

func (e signed) eval(r *Renderer, f frame) ref {
	n := numberOf(r.eval(e.of, f))
	if e.minus {
		n = n.negated()
	}
	return n.ref()
}

func (e binary) eval(r *Renderer, f frame) ref {
	left := r.eval(e.left, f)
	if e.operator == "and" || e.operator == "or" {
		if truthy(left) == (e.operator == "or") {
			return left
		}
		return r.eval(e.right, f)
	}
	right := r.eval(e.right, f)
	if format, ok := asText(left); ok && e.operator == "%" {
		args := []ref{right}
		if _, several := e.right.(tuple); several {
			args = r.items(right)
		}
		return r.percentFormat(format, args)
	}
	return r.operate(e.operator, left, right)
}

func (e comparison) eval(r *Renderer, f frame) ref {
	left := r.eval(e.first, f)
	for i, operator := range e.operators {
		right := r.eval(e.operands[i], f)
		if !r.holds(operator, left, right) {
			return ref{value: false}
		}
		left = right
	}
	return ref{value: true}
}
