package inventory

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// A Connection names the way to a host.
type Connection string

// The connections that inhaul has. The zero Connection means SSH. The last four
// are made by running the program of that name: see [Exec] and [Host.Via].
const (
	SSH     Connection = "ssh"
	Local   Connection = "local"
	Docker  Connection = "docker"
	Podman  Connection = "podman"
	Kubectl Connection = "kubectl"
	Chroot  Connection = "chroot"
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
	// ssh_config alias. For Docker and Podman it is the container, for Kubectl the
	// pod, and for Chroot the directory.
	Address string
	// Port is the SSH port.
	Port int
	// User is the login name, or the user inside a container or a chroot.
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
	// Exec holds the settings of the program that reaches the host.
	Exec Exec `json:",omitzero"`

	route
	details *details // nil unless the host came from an inventory
}

// Exec holds the settings of a program that reaches a host: docker, podman,
// kubectl, chroot or the system's ssh.
type Exec struct {
	// Program is run in place of docker, podman, kubectl or chroot. For an SSH host it
	// is ansible_ssh_executable, which only a transport for the system's ssh uses.
	Program string `json:",omitempty"`
	// Args holds further arguments as they are written on a command line, such as
	// "--host tcp://build:2376". They are placed before the sub-command.
	Args string `json:",omitempty"`
	// Namespace is the pod's namespace, for kubectl.
	Namespace string `json:",omitempty"`
	// Context is the context in kubectl's configuration.
	Context string `json:",omitempty"`
	// Container is the container within the pod, for kubectl.
	Container string `json:",omitempty"`
}

// Become says as whom commands run after the login.
type Become struct {
	// Enabled turns it on; the other fields do nothing without it.
	Enabled bool
	// User is the account to become. Zero means root.
	User string
	// Method is how it is done: "sudo", "su", "doas", "runuser", "sudosu" (which runs
	// "sudo su - USER"), or a name for Command. Zero means "sudo". The driver
	// decides which methods exist.
	Method string
	// Password is sent only if the method's program asks for it.
	Password Secret
	// Program is run in place of the method's own program (ansible_become_exe).
	Program string `json:",omitempty"`
	// Flags holds options for that program as they are written on a command line
	// (ansible_become_flags).
	Flags string `json:",omitempty"`
	// Command is a method of the user's own: the words of a command that runs a program
	// as the user %u, such as "pbrun -u %u". Method gives it a name. Its variable is
	// inhaul_become_command.
	Command string `json:",omitempty"`
}

// details is what an inventory knows of a host.
type details struct {
	node      *node
	address   string
	shared    *Host // the settings other than Name and Address
	err       error // why the settings could not be resolved
	becomeErr error // the same for those that only become needs
	secret    field // the settings made from a vault value or a password

	via      *node       // the host that inhaul_via names
	withVias func() Host // set with via: node.followVias, called once
}

// String returns the host's name.
func (h Host) String() string { return h.Name }

// Bare returns h without its variables and groups. Two hosts are reached in
// the same way exactly when their bare forms are ==.
func (h Host) Bare() Host {
	h.details = nil
	if via, ok := h.Via(); ok {
		return h.WithVia(via.Bare())
	}
	return h
}

// Validate reports why h cannot be used: a setting that is out of range, or
// one that its inventory could not resolve, in h or in its [Host.Via]. Which
// connections and become methods exist is for the driver to say.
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
		{"connection type", string(h.Connection)}, {"program", h.Exec.Program}, {"namespace", h.Exec.Namespace},
		{"context", h.Exec.Context}, {"container", h.Exec.Container}, {"become program", h.Become.Program},
	} {
		if strings.ContainsFunc(f.value, unicode.IsControl) {
			return fmt.Errorf("%s %q has a control character", f.name, f.value)
		}
	}
	return h.validateVia()
}
