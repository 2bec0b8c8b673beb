package jinja

import (
	"encoding/json"
	"errors"
	"strconv"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

func (e literal) eval(*Renderer, Scope) (ref, error) { return ref{value: e.value}, nil }

func (e variable) eval(r *Renderer, scope Scope) (ref, error) {
	if e.name == "omit" {
		return ref{}, ErrOmit
	}
	v, ok := scope.Lookup(e.name)
	if !ok {
		return ref{}, r.undefined(e)
	}
	return r.open(ref{v, scope})
}

func (e subscript) eval(r *Renderer, scope Scope) (ref, error) {
	of, err := e.of.eval(r, scope)
	if err != nil {
		return ref{}, err
	}
	key, err := e.key.eval(r, scope)
	if err != nil {
		return ref{}, err
	}
	item, ok := itemOf(of, key.value)
	if !ok {
		return ref{}, r.undefined(e)
	}
	return r.open(item)
}

func itemOf(of ref, key any) (item ref, ok bool) {
	item.scope = of.scope
	name, scalar := vardata.Text(key)
	if !scalar {
		return item, false
	}
	switch v := of.value.(type) {
	case Scope:
		item.scope = v
		item.value, ok = v.Lookup(name)
	case *vardata.Map:
		item.value, ok = v.Get(name)
	case []any:
		if i, found := index(key, len(v)); found && 0 <= i && i < len(v) {
			item.value, ok = v[i], true
		}
	case string, vardata.Unsafe:
		text, _ := vardata.Text(v)
		runes := []rune(text)
		if i, found := index(key, len(runes)); found && 0 <= i && i < len(runes) {
			item.value, ok = vardata.Unsafe(runes[i]), true
		}
	}
	return item, ok
}

// index returns key as an index, counting a negative one from the end.
func index(key any, length int) (int, bool) {
	n, _ := key.(json.Number)
	i, err := strconv.Atoi(string(n))
	if i < 0 {
		i += length
	}
	return i, err == nil
}

func (e slice) eval(r *Renderer, scope Scope) (ref, error) {
	of, err := e.of.eval(r, scope)
	if err != nil {
		return ref{}, err
	}
	switch v := of.value.(type) {
	case []any:
		from, to, err := e.bounds(r, scope, len(v))
		return ref{v[from:to], of.scope}, err
	case string, vardata.Unsafe:
		text, _ := vardata.Text(v)
		runes := []rune(text)
		from, to, err := e.bounds(r, scope, len(runes))
		return ref{value: vardata.Unsafe(runes[from:to])}, err
	}
	return ref{}, errors.New("only text and lists can be sliced")
}

func (e slice) bounds(r *Renderer, scope Scope, length int) (from, to int, err error) {
	bounds := [2]int{0, length}
	for i, bound := range [2]expr{e.from, e.to} {
		if bound == nil {
			continue
		}
		x, err := bound.eval(r, scope)
		if err != nil {
			return 0, 0, err
		}
		n, ok := index(x.value, length)
		if !ok {
			return 0, 0, errors.New("the bounds of a slice must be whole numbers")
		}
		bounds[i] = min(max(n, 0), length)
	}
	return bounds[0], max(bounds[0], bounds[1]), nil
}

func (e fallback) eval(r *Renderer, scope Scope) (ref, error) {
	x, err := e.of.eval(r, scope)
	replace := errors.Is(err, ErrUndefined)
	if err == nil && e.ifFalse != nil && !vardata.Truthy(x.value) {
		ifFalse, err := e.ifFalse.eval(r, scope)
		if err != nil {
			return ref{}, err
		}
		replace = vardata.Truthy(ifFalse.value)
	}
	if !replace {
		return x, err
	}
	return orEmpty(e.value).eval(r, scope)
}

func (e envLookup) eval(r *Renderer, scope Scope) (ref, error) {
	name, err := r.evalText(e.name, scope)
	if err != nil {
		return ref{}, err
	}
	value, ok, err := r.Env(name)
	if ok || err != nil {
		return ref{value: vardata.Unsafe(value)}, err
	}
	return orEmpty(e.value).eval(r, scope)
}

func orEmpty(e expr) expr {
	if e == nil {
		return literal{vardata.Unsafe("")}
	}
	return e
}
