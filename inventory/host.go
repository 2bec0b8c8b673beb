package inventory

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// A Connection names the way to a host.
type Connection string

// The connections that inhaul has. The zero Connection means SSH.
const (
	SSH   Connection = "ssh"
	Local Connection = "local"
)

// A Host is one machine and the settings that reach it. It is a plain value:
// a copy can be changed without affecting the original or its inventory.
// Only Name is required; a zero field leaves the choice to the transport.
type Host struct {
	// Name identifies the host in results and errors, and is the address
	// unless Address is set.
	Name string
	// Connection is how the host is reached. Zero means SSH.
	Connection Connection
	// Address is what one would give to ssh: a DNS name, an IP address or an
	// ssh_config alias.
	Address string
	// Port is the SSH port.
	Port int
	// User is the login name.
	User string
	// KeyFile is the path of a private key, offered before any other.
	KeyFile string
	// Password answers password and keyboard-interactive logins.
	Password Secret
	// SSHArgs holds further options as they are written on ssh's command
	// line, such as "-J gate -o IdentitiesOnly=yes". Port and User win over
	// it, and it wins over ssh_config.
	SSHArgs string
	// Become makes commands run as another user.
	Become Become
	// Identity says on whose behalf the host is reached, in a program that acts for
	// several users. Any string will do. Hosts that differ in it share nothing: no
	// connection, jump connection, session, cached key or remembered refusal. No
	// inventory variable sets it.
	Identity string `json:",omitempty"`

	details *details // nil unless the host came from an inventory
}

// Become says as whom commands run after the login.
type Become struct {
	// Enabled turns it on; the other fields do nothing without it.
	Enabled bool
	// User is the account to become. Zero means root.
	User string
	// Method is the program that does it. Zero means "sudo", the only one supported.
	Method string
	// Password is sent only if sudo asks for it.
	Password Secret
}

// details is what an inventory knows of a host beyond its settings.
type details struct {
	node      *node
	err       error // why the settings could not be resolved
	becomeErr error // the same for those that only become needs
	secret    field // the settings made from a vault value or a password
}

// String returns the host's name.
func (h Host) String() string { return h.Name }

// Bare returns h without its variables and groups. Two hosts are reached in
// the same way exactly when their bare forms are ==.
func (h Host) Bare() Host {
	h.details = nil
	return h
}

// Validate reports why h cannot be used: a setting that is out of range, or
// one that its inventory could not resolve. Which connections and become methods
// exist is for the driver to say.
func (h Host) Validate() error {
	if h.details != nil && h.details.err != nil {
		return h.details.err
	}
	if h.details != nil && h.details.becomeErr != nil && h.Become.Enabled {
		return h.details.becomeErr
	}
	if h.Name == "" {
		return errors.New("the host has no name")
	}
	if h.Port < 0 || h.Port > 65535 {
		return fmt.Errorf("port %d is not between 1 and 65535", h.Port)
	}
	for _, f := range [...]struct{ name, value string }{
		{"name", h.Name}, {"address", h.Address}, {"user", h.User}, {"key file", h.KeyFile}, {"become user", h.Become.User},
		{"connection type", string(h.Connection)},
	} {
		if strings.ContainsFunc(f.value, unicode.IsControl) {
			return fmt.Errorf("%s %q has a control character", f.name, f.value)
		}
	}
	return nil
}
