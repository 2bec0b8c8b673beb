package vardata

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MaxDepth is how deeply lists and mappings may nest.
const MaxDepth = 500

// Unsafe is text that is never rendered as a template.
type Unsafe string

// Vault is the ciphertext of a value encrypted with ansible-vault.
type Vault string

// Hidden is a value that must not be shown, such as one from an encrypted file.
type Hidden struct{ Value any }

// An Error is a fault at a line of the input.
type Error struct {
	Line int // from 1; 0 if unknown
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an [*Error] at line.
func Errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Errorf(format, args...)}
}

func tooDeep(line int) error {
	return Errorf(line, "values are nested more than %d deep", MaxDepth)
}

// Int returns n as a value.
func Int(n int) json.Number { return json.Number(strconv.Itoa(n)) }

// Float returns f as Python prints it. JSON has no number for NaN and the
// infinities, so these become text.
func Float(f float64) any {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case abs != 0 && (abs < 1e-4 || abs >= 1e16):
		return json.Number(strconv.FormatFloat(f, 'e', -1, 64))
	}
	s := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(s, ".") {
		s += ".0"
	}
	return json.Number(s)
}

// Text returns a scalar as Python's str would, but nil as "".
func Text(v any) (text string, ok bool) {
	switch v := v.(type) {
	case nil:
		return "", true
	case string:
		return v, true
	case Unsafe:
		return string(v), true
	case json.Number:
		return string(v), true
	case bool:
		if v {
			return "True", true
		}
		return "False", true
	}
	return "", false
}

// Truthy reports whether Python counts v as true.
func Truthy(v any) bool {
	switch v := v.(type) {
	case nil:
		return false
	case bool:
		return v
	case string:
		return v != ""
	case Unsafe:
		return v != ""
	case json.Number:
		return strings.Trim(string(v), "-0.") != ""
	case []any:
		return len(v) > 0
	case *Map:
		return v.Len() > 0
	}
	return true
}

// Kind names v's type for a message: "a list", "a number".
func Kind(v any) string {
	switch v.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case json.Number:
		return "a number"
	case string, Unsafe:
		return "text"
	case Vault, Hidden:
		return "an encrypted value"
	case []any:
		return "a list"
	}
	return "a mapping"
}

// Plain returns a copy of v made of the types that encoding/json decodes to.
// A vault value takes the form that ansible-inventory prints, and a hidden one
// is replaced by what hide returns for it.
func Plain(v any, hide func(any) any) any {
	switch v := v.(type) {
	case Unsafe:
		return string(v)
	case Vault:
		return map[string]any{vaultKey: string(v)}
	case Hidden:
		return hide(v.Value)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = Plain(item, hide)
		}
		return list
	case *Map:
		m := make(map[string]any, v.Len())
		for _, e := range v.Entries() {
			m[e.Key] = Plain(e.Value, hide)
		}
		return m
	}
	return v
}
