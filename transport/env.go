package transport

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/inhaul/inhaul/internal/remote/shell"
)

// Env holds environment variables by name. The values are treated as secrets:
// they appear in no argument list, and print, log and marshal as "<redacted>".
// Package fmt cannot be stopped from reading one in an unexported field of yours.
type Env map[string]string

func (e Env) redacted() map[string]string {
	if e == nil {
		return nil
	}
	names := make(map[string]string, len(e))
	for name := range e {
		names[name] = "<redacted>"
	}
	return names
}

// Format writes the names without their values, whatever the verb.
func (e Env) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, e.redacted()) }

// MarshalJSON returns the names without their values.
func (e Env) MarshalJSON() ([]byte, error) { return json.Marshal(e.redacted()) }

// LogValue returns the names without their values.
func (e Env) LogValue() slog.Value { return slog.AnyValue(e.redacted()) }

func (e Env) validate() error {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		switch value := e[name]; {
		case !shell.IsName(name):
			return fmt.Errorf("the environment name %q is not letters, digits and underscores", upToEquals(name))
		case hasNUL(value):
			return fmt.Errorf("the environment variable %s has a NUL byte", name)
		case len(name)+1+len(value) > maxWord:
			return fmt.Errorf("the environment variable %s is over %d bytes, which hosts refuse", name, maxWord)
		}
	}
	return nil
}

// upToEquals hides the value in a name that was mistaken for "NAME=value".
func upToEquals(name string) string {
	if i := slices.Index([]byte(name), '='); i >= 0 {
		return name[:i+1] + "…"
	}
	return name
}
