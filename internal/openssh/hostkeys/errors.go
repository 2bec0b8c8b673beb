package hostkeys

import (
	"errors"
	"fmt"
	"strings"
)

// The reasons to refuse a host key. Each comes wrapped in an [Error].
var (
	ErrUnknown        = errors.New("host key is not known")
	ErrChanged        = errors.New("host key has changed")
	ErrRevoked        = errors.New("host key is revoked")
	ErrBadCertificate = errors.New("host certificate is not valid")
	ErrWeakKey        = errors.New("host key is too short")
)

// An Error says why a host's key was refused.
type Error struct {
	Reason error  // one of the Err values above
	Name   string // as in known_hosts: host, or [host]:port

	// The key that the host showed; for a certificate, the key inside it.
	KeyType, Fingerprint string

	// The line that decided: the other key, the revocation or the authority.
	// They are zero for ErrUnknown, ErrWeakKey and a KRL.
	File                           string
	Line                           int
	KnownKeyType, KnownFingerprint string

	// Detail is what is wrong with a certificate, or the files that were
	// searched for an unknown host and the lines in them that could not be read.
	Detail string
}

func (e *Error) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v: %s showed %s %s", e.Reason, e.Name, e.KeyType, e.Fingerprint)
	if e.File != "" {
		fmt.Fprintf(&b, "; %s:%d has %s %s", e.File, e.Line, e.KnownKeyType, e.KnownFingerprint)
	}
	if e.Detail != "" {
		b.WriteString("; " + e.Detail)
	}
	return b.String()
}

func (e *Error) Unwrap() error { return e.Reason }
