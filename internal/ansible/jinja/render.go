package jinja

import (
	"errors"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// ErrOmit is the result of Ansible's omit: the variable counts as unset.
var ErrOmit = errors.New("the value is omitted")

// A Scope gives names their values, unrendered. A value may be a Scope itself,
// as hostvars is, and the templates that it gives are then rendered in it. A value
// that is an error fails the template that reads it.
type Scope interface {
	Lookup(name string) (value any, ok bool)
}

// A NameList is a value that reads as a list of distinct names, and can be
// searched in constant time. Without it, "name in groups.web" for every host
// would take quadratic time.
type NameList struct {
	Names []any // of vardata.Unsafe
	// Index returns the position of name, or -1.
	Index func(name string) int
}

// A Renderer renders values within one budget. It is not safe for concurrent use.
type Renderer struct {
	// Env reads an environment variable.
	Env func(name string) (value string, ok bool, err error)
	// Decrypt returns the plaintext of a vault value.
	Decrypt func(vardata.Vault) (string, error)
	// Cache, unless it is nil, saves parsing the same text again.
	Cache *Cache
	// Mention, unless it is nil, is told of each variable that a template names,
	// even in a branch that is not taken.
	Mention func(name string)
	// Secret is set once a hidden or encrypted value has been read. From then
	// on errors name nothing, since names may come from that value.
	Secret bool

	budget
}

// A ref is a value, and the scope in which its templates are to be rendered.
// The lists and mappings that expressions make hold refs as their items.
type ref struct {
	value any
	scope Scope
	names *NameList // set if value is its Names
}

// Besides vardata's values, an expression can give these two.
type (
	// A deferred is a name without a value, or the result of a filter or a template
	// that failed. As in Ansible, only using it is an error.
	deferred struct{ err error }
	// omitted is the value of omit.
	omitted struct{}
)

// Render returns v with every template in it rendered and every vault value
// decrypted. A template that is one expression keeps that expression's type.
func (r *Renderer) Render(v any, scope Scope) (value any, err error) {
	defer catch(&err)
	return r.result(ref{value: v, scope: scope}), nil
}

// Evaluate returns the value of an expression that is written without braces.
func (r *Renderer) Evaluate(expression string, scope Scope) (value any, err error) {
	defer catch(&err)
	t := r.Cache.expression(expression)
	return r.result(r.run(t, scope)), nil
}

func (r *Renderer) result(x ref) any {
	v := r.finish(x, 0)
	if v == (omitted{}) {
		fail(ErrOmit)
	}
	return v
}

// finish renders all of x. Omitted items are dropped from their collections.
func (r *Renderer) finish(x ref, depth int) any {
	r.countValue(depth)
	x = defined(r.open(x))
	switch v := x.value.(type) {
	case Scope:
		fail(errWholeScope)
	case []any:
		list := make([]any, 0, len(v))
		for _, item := range v {
			if item := r.finish(x.child(item), depth+1); item != (omitted{}) {
				list = append(list, item)
			}
		}
		return list
	case *vardata.Map:
		m := vardata.NewMap(v.Len())
		for _, e := range v.Entries() {
			e.Value = r.finish(x.child(e.Value), depth+1)
			if e.Value != (omitted{}) {
				m.Put(e)
			}
		}
		return m
	}
	return x.value
}

// child returns an item of the collection x, unrendered.
func (x ref) child(item any) ref { return ref{value: item, scope: x.scope} }

// open renders the top of a value, leaving the items of a collection as they are.
func (r *Renderer) open(x ref) ref {
	switch v := x.value.(type) {
	case ref:
		r.spend(1)
		return r.open(v)
	case error:
		fail(v)
	case *NameList:
		return ref{value: v.Names, names: v}
	case vardata.Hidden:
		r.Secret = true
		return r.open(x.child(v.Value))
	case vardata.Vault:
		r.Secret = true
		text, err := r.Decrypt(v)
		check(err)
		return ref{value: vardata.Unsafe(text)}
	case string:
		if IsTemplate(v) {
			return r.run(r.Cache.template(v), x.scope)
		}
	}
	return x
}

// run renders a template. If that fails, the error is deferred.
func (r *Renderer) run(t *template, scope Scope) (x ref) {
	r.enterTemplate()
	defer r.leaveTemplate()
	defer deferFailure(&x)
	if r.Mention != nil {
		for _, name := range t.variables {
			r.Mention(name)
		}
	}
	check(t.err)
	_, out := r.execute(t.body, frame{scope: scope}, make([]ref, 0, len(t.body)))
	if len(out) == 1 {
		x = out[0]
	} else if len(out) > 1 {
		x = r.concat(out)
	}
	// Ansible gives text back the newlines that its template ended in.
	if text, ok := asText(x); ok && t.newlines > 0 {
		missing := max(0, t.newlines-trailingNewlines(text))
		return r.newText(text + strings.Repeat("\n", missing))
	}
	return x
}

func (r *Renderer) concat(parts []ref) ref {
	var text strings.Builder
	for _, part := range parts {
		if part.value != (omitted{}) {
			r.write(&text, r.str(part))
		}
	}
	return ref{value: vardata.Unsafe(text.String())}
}

// undefinedf returns an undefined value, which is named unless a secret has been read.
func (r *Renderer) undefinedf(format string, args ...any) ref {
	if r.Secret {
		return ref{value: deferred{fmt.Errorf("a name is %w", ErrUndefined)}}
	}
	return ref{value: deferred{fmt.Errorf(format+" is %w", append(args, ErrUndefined)...)}}
}
