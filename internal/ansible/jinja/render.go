package jinja

import (
	"errors"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// The limits on the work of one [Renderer].
const (
	MaxDepth     = 100        // templates that refer to templates
	MaxTemplates = 10_000     // templates rendered
	MaxText      = 1 << 20    // bytes of text made
	MaxValues    = 10_000_000 // items of collections
)

var (
	// ErrUndefined is matched by the error for a name that has no value.
	ErrUndefined = errors.New("undefined")
	// ErrOmit is the result of Ansible's omit: the variable counts as unset.
	ErrOmit = errors.New("the value is omitted")

	errLoop = fmt.Errorf("templates refer to each other in a loop, or more than %d deep", MaxDepth)
)

// A Scope gives names their values, unrendered. A value may be a Scope itself,
// as hostvars is, and the templates that it gives are then rendered in it.
type Scope interface {
	Lookup(name string) (value any, ok bool)
}

// A Renderer renders values within one budget. It is not safe for concurrent use.
type Renderer struct {
	// Env reads an environment variable.
	Env func(name string) (value string, ok bool, err error)
	// Decrypt returns the plaintext of a vault value.
	Decrypt func(vardata.Vault) (string, error)
	// Secret is set once a hidden or encrypted value has been read. From then
	// on errors name nothing, since names may come from that value.
	Secret bool

	depth, nested           int // collections, and templates, now open
	templates, text, values int // spent so far
}

// A ref is a value, and the scope in which its templates are to be rendered.
type ref struct {
	value any
	scope Scope
}

// Render returns v with every template in it rendered and every vault value
// decrypted. A template that is one expression keeps that expression's type.
func (r *Renderer) Render(v any, scope Scope) (any, error) {
	if r.values++; r.values > MaxValues {
		return nil, fmt.Errorf("templates give more than %d values", MaxValues)
	}
	x, err := r.open(ref{v, scope})
	if err != nil {
		return nil, err
	}
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > vardata.MaxDepth {
		return nil, errLoop
	}
	switch v := x.value.(type) {
	case Scope:
		return nil, errors.New("hostvars and groups can only be read one key at a time")
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			if list[i], err = r.Render(item, x.scope); err != nil {
				return nil, err
			}
		}
		return list, nil
	case *vardata.Map:
		m := vardata.NewMap(v.Len())
		for _, e := range v.Entries() {
			if e.Value, err = r.Render(e.Value, x.scope); err == nil {
				m.Put(e)
			} else if !errors.Is(err, ErrOmit) {
				return nil, err
			}
		}
		return m, nil
	}
	return x.value, nil
}

// open renders the top of a value, leaving the items of a collection as they are.
func (r *Renderer) open(x ref) (ref, error) {
	switch v := x.value.(type) {
	case vardata.Hidden:
		r.Secret = true
		return r.open(ref{v.Value, x.scope})
	case vardata.Vault:
		r.Secret = true
		text, err := r.Decrypt(v)
		return ref{value: vardata.Unsafe(text)}, err
	case string:
		if IsTemplate(v) {
			return r.template(v, x.scope)
		}
	}
	return x, nil
}

func (r *Renderer) template(text string, scope Scope) (ref, error) {
	r.nested++
	defer func() { r.nested-- }()
	if r.nested > MaxDepth {
		return ref{}, errLoop
	}
	if r.templates++; r.templates > MaxTemplates {
		return ref{}, fmt.Errorf("more than %d templates are needed", MaxTemplates)
	}
	parts, err := parse(text)
	if err != nil {
		return ref{}, err
	}
	if len(parts) == 1 {
		return parts[0].eval(r, scope)
	}
	var out strings.Builder
	for _, part := range parts {
		text, err := r.evalText(part, scope)
		if errors.Is(err, ErrOmit) {
			continue
		} else if err != nil {
			return ref{}, err
		}
		if r.text += len(text); r.text > MaxText {
			return ref{}, fmt.Errorf("templates give more than %d bytes of text", MaxText)
		}
		out.WriteString(text)
	}
	return ref{value: vardata.Unsafe(out.String())}, nil
}

func (r *Renderer) evalText(e expr, scope Scope) (string, error) {
	x, err := e.eval(r, scope)
	if err != nil {
		return "", err
	}
	text, ok := vardata.Text(x.value)
	if !ok {
		return "", fmt.Errorf("the template has %s where text is needed", vardata.Kind(x.value))
	}
	return text, nil
}

func (r *Renderer) undefined(e expr) error {
	if r.Secret {
		return fmt.Errorf("a name is %w", ErrUndefined)
	}
	return fmt.Errorf("%s is %w", describe(e), ErrUndefined)
}

// describe writes the path that e reads.
func describe(e expr) string {
	switch e := e.(type) {
	case variable:
		return e.name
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
