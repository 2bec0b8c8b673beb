package inventory

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/watchdog"
)

const defaultTimeout = 5 * time.Minute

// An Option changes how an inventory is loaded or built.
type Option func(*config)

type config struct {
	fsys      fs.FS
	passwords []Secret
	defaults  Host
	lookupEnv func(string) (string, bool) // nil if templates may not read it
	varsDir   string
	untrusted bool
	timeout   time.Duration
	watchdog  watchdog.Watchdog

	stdin          io.Reader
	passwordFiles  []string
	skipBadSources bool
	extraVars      *vardata.Map
	extraVarsErr   error

	ansibleConfig *string // the file, or "" to search; nil without WithAnsibleConfig
	// The load sets these from Ansible's settings.
	fallbacks      map[string]fallback
	becomeSameUser bool
}

// WithFS reads every path from fsys. An inventory script in it is an error,
// because only the operating system's own files can be run.
func WithFS(fsys fs.FS) Option { return func(c *config) { c.fsys = fsys } }

// WithStdin makes the source "-" stand for all that r gives, such as the output of
// ansible-inventory --list. It has no group_vars or host_vars beside it.
func WithStdin(r io.Reader) Option { return func(c *config) { c.stdin = r } }

// WithAnsibleConfig makes [Load] do what the ansible command does in the working
// directory: it reads an ansible.cfg and the ANSIBLE_* environment variables, and
// the group_vars and host_vars there. If file is empty, it is searched for in
// Ansible's order. If Load is given no source, it reads those that the settings name.
//
// A host's variables and [WithDefaults] win over the settings. One that would change
// how hosts are reached, and has no effect here, is in [Inventory.Warnings].
func WithAnsibleConfig(file string) Option { return func(c *config) { c.ansibleConfig = &file } }

// WithSkipBadSources makes [Load] leave out each source, or file in a directory,
// that cannot be read or parsed. Nothing of it is kept, and [Inventory.Warnings] names it.
func WithSkipBadSources() Option { return func(c *config) { c.skipBadSources = true } }

// WithExtraVars gives every host variables that win over all others, as Ansible's -e
// does. The values are those that a [Builder] takes. The last use of the option counts.
func WithExtraVars(vars map[string]any) Option {
	extra, err := importMap(vars, 0)
	return func(c *config) { c.extraVars, c.extraVarsErr = extra, err }
}

// WithVaultPasswordFile is [WithVaultPassword] for a file, which [Load] reads as
// Ansible does: the password is its text without the white space around it or, if it
// is a program, what it prints. A program runs within [WithTimeout]'s limit.
func WithVaultPasswordFile(file string) Option {
	return func(c *config) { c.passwordFiles = append(c.passwordFiles, file) }
}

// WithVaultPassword adds a password for what ansible-vault has encrypted.
// Several are tried in order, whatever the vault id. With none, an encrypted
// file is skipped with a warning. If they open no encrypted file, that is an error.
func WithVaultPassword(password Secret) Option {
	return func(c *config) { c.passwords = append(c.passwords, password) }
}

// WithDefaults gives the settings that apply where a host's variables say
// nothing, as the flags of the ansible command do. Name and Address are not
// used, and SSHArgs stands in for ansible_ssh_common_args. Exec and [Host.Via] apply
// only to hosts that have h's Connection.
func WithDefaults(h Host) Option { return func(c *config) { c.defaults = h.Bare() } }

// WithEnv sets what lookup('env', …) and [WithAnsibleConfig] read. The default is [os.LookupEnv].
// lookup is called when a host is first used, possibly from several goroutines.
func WithEnv(lookup func(name string) (value string, ok bool)) Option {
	return func(c *config) { c.lookupEnv = lookup }
}

// WithPlaybookDir also reads the group_vars and host_vars in dir, which win
// over those beside the sources, and makes dir the value of playbook_dir.
// By default that value is the working directory.
func WithPlaybookDir(dir string) Option { return func(c *config) { c.varsDir = dir } }

// WithUntrustedSources keeps the inventory from running a program on this
// machine. An inventory script fails the load, and no password program is run, nor
// any password file read that an ansible.cfg names. A host fails if its variables
// or an ansible.cfg give a ProxyCommand, a KnownHostsCommand, an ssh_config file (which may hold those
// and Match exec), a local connection, a container, a chroot or inhaul_via, or if they read the
// environment without [WithEnv]. The errors match [ErrUntrusted]. What they give for ssh's
// executable, or for become's program, flags or command, is ignored with a warning.
func WithUntrustedSources() Option { return func(c *config) { c.untrusted = true } }

// WithTimeout limits the whole of [Load], scripts included. The default is
// 5 minutes, and [watchdog.Never] means no limit. The error matches
// [context.DeadlineExceeded].
func WithTimeout(limit time.Duration) Option { return func(c *config) { c.timeout = limit } }

// WithWatchdog runs [Load] under w, in whose snapshots the phase is the source
// being read. By default Load has a watchdog of its own.
func WithWatchdog(w watchdog.Watchdog) Option { return func(c *config) { c.watchdog = w } }

func newConfig(opts []Option) (*config, error) {
	c := new(config)
	for _, opt := range opts {
		opt(c)
	}
	if c.timeout < 0 {
		return nil, fmt.Errorf("WithTimeout: %v is negative", c.timeout)
	}
	if c.extraVarsErr != nil {
		return nil, fmt.Errorf("WithExtraVars: %w", c.extraVarsErr)
	}
	for _, password := range c.passwords {
		if password.IsZero() {
			return nil, errors.New("WithVaultPassword: the password is empty")
		}
	}
	c.defaults.Name, c.defaults.Address = "defaults", ""
	if err := c.defaults.Validate(); err != nil {
		return nil, fmt.Errorf("WithDefaults: %w", err)
	}
	if c.timeout == 0 {
		c.timeout = defaultTimeout
	}
	if c.watchdog == nil {
		c.watchdog = watchdog.New()
	}
	if c.lookupEnv == nil && !c.untrusted {
		c.lookupEnv = os.LookupEnv
	}
	return c, nil
}

func (c *config) vaultPasswords() []string {
	passwords := make([]string, len(c.passwords))
	for i, password := range c.passwords {
		passwords[i] = password.Reveal()
	}
	return passwords
}
