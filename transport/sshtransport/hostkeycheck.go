package sshtransport

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
)

// A Server is one SSH server on the way to a host: a jump host, or the host itself.
type Server struct {
	// Host is the machine that shows the key. A jump host has the Name that it is
	// written with, and the Identity of Target.
	Host inventory.Host
	// Address is its "host:port", after ssh_config.
	Address string
	// Jump says that Host is a jump host.
	Jump bool
	// Via names the jump host that it is reached through, if any.
	Via string
	// Target is the host being dialed. A jump connection is checked once, and then also
	// serves other targets with the same Identity.
	Target inventory.Host
}

// A HostKeyCheck decides on host keys, for trust that is kept in a database. Its
// functions are called concurrently, within the connect limit, with the values of the
// dial's context, and should return when that ends.
type HostKeyCheck struct {
	// Verify returns nil if key is the server's. Any error refuses the key, and is
	// wrapped in a [*HostKeyError]. The key may be an [*ssh.Certificate], of which
	// nothing has been checked: see [ssh.CertChecker].
	Verify func(ctx context.Context, server Server, key ssh.PublicKey) error
	// KeyTypes, if set, returns the types of the server's known keys, as
	// [ssh.PublicKey.Type] gives them. They are asked for first: a server with several
	// keys might otherwise show one that is not on record. Its error is a host-key
	// error, and nothing is dialed.
	KeyTypes func(ctx context.Context, server Server) ([]string, error)
}

// WithHostKeyCheck has check decide on the key of every host and jump host that is not
// pinned. The known_hosts files, RevokedHostKeys and every policy are then ignored,
// whether from an option or from ssh_config. The default is none.
func WithHostKeyCheck(check HostKeyCheck) Option {
	return func(o *options) error {
		if check.Verify == nil {
			return errors.New("WithHostKeyCheck: Verify is nil")
		}
		o.hostKeyCheck = check
		return nil
	}
}

// A HostKeyReason says why a key was refused.
type HostKeyReason string

// The reasons.
const (
	HostKeyUnknown  HostKeyReason = "unknown"  // known_hosts has no key for the server
	HostKeyChanged  HostKeyReason = "changed"  // known_hosts or the pins have other keys for it
	HostKeyRevoked  HostKeyReason = "revoked"  // the key, its certificate or its authority is revoked
	HostKeyInvalid  HostKeyReason = "invalid"  // the key is too short, or its certificate is not valid
	HostKeyRejected HostKeyReason = "rejected" // [HostKeyCheck.Verify] returned an error
)

// A HostKeyError is the refusal of a server's key. Find it in a host-key error with
// [errors.As], to show the fingerprint and ask whether to trust it.
type HostKeyError struct {
	Server Server
	Key    ssh.PublicKey // as the server showed it
	Reason HostKeyReason
	Err    error // the details, or the error of [HostKeyCheck.Verify]
}

// Fingerprint returns the SHA256 fingerprint that ssh shows: that of Key, or of the key
// inside it if it is a certificate.
func (e *HostKeyError) Fingerprint() string { return fingerprint(e.Key) }

func (e *HostKeyError) Error() string {
	if e.Reason == HostKeyRejected {
		return fmt.Sprintf("host key was rejected: %s showed %s %s: %v", e.Server.Address, bareKey(e.Key).Type(), e.Fingerprint(), e.Err)
	}
	return e.Err.Error()
}

// Unwrap returns Err.
func (e *HostKeyError) Unwrap() error { return e.Err }
