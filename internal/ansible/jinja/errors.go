package jinja

import (
	"errors"
	"fmt"
)

// No message quotes a value or a template, which may be a password that holds "{{".
var (
	// ErrUndefined is matched by the error for a name that has no value.
	ErrUndefined = errors.New("undefined")
	// ErrUnsupported is matched by the error for a template that Ansible may be able
	// to render: one that this package cannot parse, lacks a part of, or has a limit on.
	ErrUnsupported = errors.New("not supported")

	// errNoElse is deferred in the value of "a if false", which is also empty text.
	errNoElse     = errors.New("the condition of an if without else is false")
	errWholeScope = unsupportedError("hostvars and groups can only be read one key at a time")
)

// An unsupportedError is an error that matches [ErrUnsupported].
type unsupportedError string

func (e unsupportedError) Error() string        { return string(e) }
func (e unsupportedError) Is(target error) bool { return target == ErrUnsupported }

// A failure carries an error up the stack in a panic, as in text/template. It
// never leaves the package.
type failure struct{ err error }

func fail(err error) { panic(failure{err}) }

// failf fails with an error that Ansible would give too.
func failf(format string, args ...any) { fail(fmt.Errorf(format, args...)) }

func unsupportedf(format string, args ...any) { fail(unsupportedError(fmt.Sprintf(format, args...))) }

func check(err error) {
	if err != nil {
		fail(err)
	}
}

// lacks fails for want of a filter or the like, which it names unless a secret has been read.
func (r *Renderer) lacks(kind, name string) {
	if r.Secret {
		unsupportedf("a %s is not supported", kind)
	}
	unsupportedf("the %s %.80q is not supported", kind, name)
}

// catch, when deferred, turns a failure into *err.
func catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case failure:
		*err = p.err
	default:
		panic(p)
	}
}

// deferFailure, when deferred, turns a failure that Ansible would have too into the value *x.
func deferFailure(x *ref) {
	p := recover()
	if f, ok := p.(failure); ok && !errors.Is(f.err, ErrUnsupported) {
		*x = ref{value: deferred(f)}
	} else if p != nil {
		panic(p)
	}
}

// defined returns x, or fails with the error that was deferred in it.
func defined(x ref) ref {
	if u, ok := x.value.(deferred); ok {
		fail(u.err)
	}
	return x
}

func isDeferred(x ref) bool {
	_, ok := x.value.(deferred)
	return ok
}

// isUndefined reports whether x has no value. It fails if x holds any other error.
func isUndefined(x ref) bool {
	d, ok := x.value.(deferred)
	if ok && !errors.Is(d.err, ErrUndefined) {
		fail(d.err)
	}
	return ok
}
