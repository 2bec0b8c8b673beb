package jinja

import (
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// A frame gives the names that an expression can read.
type frame struct {
	scope  Scope
	locals *local // those of set and for, the latest first
}

type local struct {
	name  string
	value ref
	next  *local
}

// A statement appends what it prints to out, and returns the frame for the
// statements after it.
type statement interface {
	execute(r *Renderer, f frame, out []ref) (frame, []ref)
}

type (
	// An output is plain text, or {{ value }}.
	output struct{ value expr }
	// An assignment is {% set names = value %}.
	assignment struct {
		names []string
		value expr
	}
	ifStatement struct {
		condition       expr
		then, otherwise []statement
	}
	// A forStatement is {% for names in items if condition %}. The condition may be nil.
	forStatement struct {
		names            []string
		items, condition expr
		body, otherwise  []statement
	}
)

func (r *Renderer) execute(body []statement, f frame, out []ref) (frame, []ref) {
	for _, s := range body {
		f, out = s.execute(r, f, out)
	}
	return f, out
}

func (s output) execute(r *Renderer, f frame, out []ref) (frame, []ref) {
	if x := r.eval(s.value, f); x.value != nil {
		out = append(out, x)
	}
	return f, out
}

func (s assignment) execute(r *Renderer, f frame, out []ref) (frame, []ref) {
	return r.bind(f, s.names, r.eval(s.value, f)), out
}

// bind gives one name the value x, or several names its items.
func (r *Renderer) bind(f frame, names []string, x ref) frame {
	values := []ref{x}
	if len(names) > 1 {
		values = r.items(x)
	}
	if len(values) != len(names) {
		failf("%d values cannot be given to %d names", len(values), len(names))
	}
	for i, name := range names {
		f.locals = &local{name, values[i], f.locals}
	}
	return f
}

func (s ifStatement) execute(r *Renderer, f frame, out []ref) (frame, []ref) {
	if truthy(r.eval(s.condition, f)) {
		return r.execute(s.then, f, out)
	}
	return r.execute(s.otherwise, f, out)
}

func (s forStatement) execute(r *Renderer, f frame, out []ref) (frame, []ref) {
	var rounds []frame
	for _, item := range r.items(r.eval(s.items, f)) {
		if round := r.bind(f, s.names, item); s.condition == nil || truthy(r.eval(s.condition, round)) {
			rounds = append(rounds, round)
		}
	}
	if len(rounds) == 0 {
		_, out = r.execute(s.otherwise, f, out)
	}
	for i, round := range rounds {
		round.locals = &local{"loop", ref{value: loop{r, i, len(rounds)}}, round.locals}
		_, out = r.execute(s.body, round, out)
	}
	return f, out
}

// A loop is the value of "loop" within a for statement.
type loop struct {
	r             *Renderer
	index, length int
}

func (l loop) Lookup(name string) (value any, ok bool) {
	switch name {
	case "index":
		return vardata.Int(l.index + 1), true
	case "index0":
		return vardata.Int(l.index), true
	case "length":
		return vardata.Int(l.length), true
	case "first":
		return l.index == 0, true
	case "last":
		return l.index == l.length-1, true
	}
	l.r.lacks("attribute of loop", name)
	return nil, false
}
