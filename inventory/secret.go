package inventory

import (
	"errors"
	"fmt"
	"io"
	"unique"
)

const redacted = "<redacted>"

// A Secret holds a password or passphrase. It prints, logs and marshals as
// "<redacted>". The zero Secret is empty, and Secrets compare with ==.
type Secret struct {
	// A handle, because fmt reaches into unexported fields without calling
	// their methods: there it finds only an address.
	text unique.Handle[string]
}

// NewSecret returns a Secret that holds text.
func NewSecret(text string) Secret {
	if text == "" {
		return Secret{}
	}
	return Secret{unique.Make(text)}
}

// Reveal returns the text that s holds.
func (s Secret) Reveal() string {
	if s.IsZero() {
		return ""
	}
	return s.text.Value()
}

// IsZero reports whether s is empty.
func (s Secret) IsZero() bool { return s == Secret{} }

// String returns "<redacted>", or "" if s is empty.
func (s Secret) String() string {
	if s.IsZero() {
		return ""
	}
	return redacted
}

// Format writes [Secret.String], whatever the verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText returns [Secret.String].
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText makes s hold text, so that a program can read one from its
// configuration. It refuses "<redacted>": a marshaled Secret does not come back.
func (s *Secret) UnmarshalText(text []byte) error {
	if string(text) == redacted {
		return errors.New("a secret was marshaled as " + redacted + ", and cannot be read back")
	}
	*s = NewSecret(string(text))
	return nil
}
