package inventory

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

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
}

// WithFS reads every path from fsys. An inventory script in it is an error,
// because only the operating system's own files can be run.
func WithFS(fsys fs.FS) Option { return func(c *config) { c.fsys = fsys } }

// WithVaultPassword adds a password for what ansible-vault has encrypted.
// Several are tried in order, whatever the vault id. With none, an encrypted
// file is skipped with a warning; with only wrong ones, it is an error.
func WithVaultPassword(password Secret) Option {
	return func(c *config) { c.passwords = append(c.passwords, password) }
}

// WithDefaults gives the settings that apply where a host's variables say
// nothing, as the flags of the ansible command do. Name and Address are not
// used, and SSHArgs stands in for ansible_ssh_common_args.
func WithDefaults(h Host) Option { return func(c *config) { c.defaults = h.Bare() } }

// WithEnv sets what lookup('env', …) reads. The default is [os.LookupEnv].
// lookup is called when a host is first used, possibly from several goroutines.
func WithEnv(lookup func(name string) (value string, ok bool)) Option {
	return func(c *config) { c.lookupEnv = lookup }
}

// WithPlaybookDir also reads the group_vars and host_vars in dir, which win
// over those beside the sources, and makes dir the value of playbook_dir.
// By default that value is the working directory.
func WithPlaybookDir(dir string) Option { return func(c *config) { c.varsDir = dir } }

// WithUntrustedSources keeps the inventory from running a program on this
// machine. An inventory script fails the load. A host fails if its variables
// give a ProxyCommand, a KnownHostsCommand, an ssh_config file (which may hold those
// and Match exec) or a local connection, or if they read the environment without
// [WithEnv]. The errors match [ErrUntrusted].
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
