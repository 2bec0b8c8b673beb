package jinja

import (
	"maps"
	"slices"
	"strings"
)

// The kinds of [invocation], as messages name them.
const (
	filterKind   = "filter"
	testKind     = "test"
	methodKind   = "method"
	functionKind = "function"
)

// An invocation is input | name(args), input is name(args), input.name(args) or name(args).
type invocation struct {
	kind, name string
	input      expr
	args       []argument
}

// An argument has a name if it was written name=value.
type argument struct {
	name  string
	value expr
}

// A builtin is a filter, a test, a method or a function.
type builtin struct {
	// params lists the names of the arguments, with spaces between them. A name
	// with ? after it is optional. * stands for any further arguments, and the
	// names after it can only be given as name=value. ** accepts any name.
	params string
	run    func(*call) ref
}

// A call is a builtin's input and arguments, evaluated.
type call struct {
	*Renderer
	scope      Scope
	in         ref
	positional []ref // once they are bound, only those that * stands for
	named      map[string]ref
}

func (e invocation) eval(r *Renderer, f frame) ref {
	c := call{Renderer: r, scope: f.scope, in: r.eval(e.input, f), named: map[string]ref{}}
	for _, a := range e.args {
		if a.name == "" {
			c.positional = append(c.positional, r.eval(a.value, f))
		} else {
			c.named[a.name] = r.eval(a.value, f)
		}
	}
	return c.invoke(e.kind, e.name)
}

// invoke runs a builtin. As in Ansible, an error is deferred in its result.
func (c call) invoke(kind, name string) (x ref) {
	c.spend(1)
	name = strings.TrimPrefix(strings.TrimPrefix(name, "ansible.builtin."), "ansible.legacy.")
	if kind == methodKind && isDeferred(c.in) {
		return c.in
	}
	b := c.find(kind, name)
	if b.run == nil {
		c.lacks(kind, name)
	}
	if !c.bindArguments(strings.Fields(b.params)) {
		unsupportedf("the %s %q does not take these arguments", kind, name)
	}
	defer deferFailure(&x)
	if !acceptsUndefined(name) {
		c.needDefined()
	}
	return b.run(&c)
}

func acceptsUndefined(name string) bool {
	switch name {
	case "default", "d", "mandatory", "ternary", "defined", "undefined":
		return true
	}
	return false
}

func (c *call) needDefined() {
	defined(c.in)
	for _, x := range c.positional {
		defined(x)
	}
	for _, name := range slices.Sorted(maps.Keys(c.named)) {
		defined(c.named[name])
	}
}

func (c *call) find(kind, name string) builtin {
	switch kind {
	case testKind:
		return testNamed(name)
	case functionKind:
		return functions[name]
	case methodKind:
		return c.methodNamed(name)
	}
	for _, filters := range [...]map[string]builtin{scalarFilters, textFilters, regexFilters, listFilters, mappingFilters} {
		if b, ok := filters[name]; ok {
			return b
		}
	}
	return applyingFilter(name)
}

// bindArguments gives positional arguments their names, and reports whether the
// arguments are those that params asks for.
func (c *call) bindArguments(params []string) bool {
	known, variadic := 0, false
	for _, param := range params {
		name, optional := strings.CutSuffix(param, "?")
		_, given := c.named[name]
		switch {
		case param == "**":
			known = len(c.named)
		case param == "*":
			variadic = true
		case len(c.positional) > 0 && !variadic && !given:
			c.named[name], c.positional = c.positional[0], c.positional[1:]
			known++
		case given:
			known++
		case !optional:
			return false
		}
	}
	return known == len(c.named) && (variadic || len(c.positional) == 0)
}

// arg returns an argument, which is null if it was not given.
func (c *call) arg(name string) ref { return c.named[name] }

// has reports whether an argument was given, and is not null.
func (c *call) has(name string) bool { return c.named[name].value != nil }

func (c *call) argOr(name string, fallback ref) ref {
	if x, ok := c.named[name]; ok {
		return x
	}
	return fallback
}

func (c *call) flag(name string) bool { return truthy(c.named[name]) }

func (c *call) textArg(name string) string { return c.text(c.named[name]) }

func (c *call) textOr(name, fallback string) string {
	if !c.has(name) {
		return fallback
	}
	return c.textArg(name)
}

func (c *call) integerOr(name string, fallback int) int {
	if !c.has(name) {
		return fallback
	}
	return integer(c.named[name])
}
