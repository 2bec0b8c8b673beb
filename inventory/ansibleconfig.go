package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/ansible/ansiblecfg"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/text/textfile"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	configName    = "ansible.cfg"
	systemConfig  = "/etc/ansible/ansible.cfg"
	defaultSource = "/etc/ansible/hosts"
)

var envReference = regexp.MustCompile(`\$(\w+|\{[^}]*\})`)

// An AnsibleConfig says what [WithAnsibleConfig] would read, so that a program
// can decide whether to use it, and ask for the passwords that it wants.
type AnsibleConfig struct {
	// Origins names what would be read: the ansible.cfg unless it sets nothing, and
	// the environment variables, such as "$ANSIBLE_REMOTE_USER".
	Origins []string
	// VarsDirs names the group_vars and host_vars of the working directory, if it has them.
	VarsDirs []string
	// Inventory holds the sources that the settings name, if they name any.
	Inventory []string
	// Timeout is the settings' limit on connecting, or zero. On a host it becomes a
	// ConnectTimeout, which can shorten the runner's own limit but not lengthen it.
	Timeout time.Duration
	// Warnings is what [Inventory.Warnings] would say of the search for the file.
	Warnings []string
	// The passwords that Ansible would ask for. This package never asks: give them
	// with [WithDefaults] and [WithVaultPassword].
	AskPassword, AskBecomePassword, AskVaultPassword bool
}

// FindAnsibleConfig describes what WithAnsibleConfig(file) would read. It runs no
// program. If the file is faulty, the error is a [*SourceError] that names it.
func FindAnsibleConfig(ctx context.Context, file string, opts ...Option) (AnsibleConfig, error) {
	c, err := newConfig(append(opts[:len(opts):len(opts)], WithAnsibleConfig(file)))
	if err != nil {
		return AnsibleConfig{}, err
	}
	var found AnsibleConfig
	l := &loader{inventoryData: newInventoryData(c)}
	err = l.watch(ctx, func(context.Context) error {
		cfg, err := l.readAnsibleConfig()
		if err != nil {
			return err
		}
		found = AnsibleConfig{
			Origins: cfg.Origins, Inventory: cfg.Settings[ansiblecfg.Inventory].Items, Warnings: l.warnings,
			AskPassword: cfg.Bool(ansiblecfg.AskPassword), AskBecomePassword: cfg.Bool(ansiblecfg.AskBecomePassword),
			AskVaultPassword: asksVaultPassword(cfg), Timeout: cfg.Seconds("ansible_timeout"),
		}
		if !c.isWorldWritable(".") {
			found.VarsDirs = c.localVarsDirs()
		}
		return nil
	})
	if err != nil {
		return AnsibleConfig{}, err
	}
	return found, nil
}

func (c *config) localVarsDirs() (dirs []string) {
	for _, name := range [...]string{groupVarsDir, hostVarsDir} {
		if info, err := c.stat(name); err == nil && info.IsDir() {
			dirs = append(dirs, name)
		}
	}
	return dirs
}

// isWorldWritable reports whether any user could have put a file in dir.
// Windows has no such permission bit, and Go reports it as always set.
func (c *config) isWorldWritable(dir string) bool {
	info, err := c.stat(dir)
	return err == nil && info.Mode()&0o002 != 0 && runtime.GOOS != "windows"
}

func (c *config) exists(name string) bool {
	_, err := c.stat(name)
	return err == nil
}

// readAnsibleConfig returns the settings of the file that Ansible would read, and of the environment.
func (l *loader) readAnsibleConfig() (*ansiblecfg.Config, error) {
	name := *l.config.ansibleConfig
	if name == "" {
		name = l.searchForConfig()
	}
	at, text := position{file: name}, ""
	if name != "" {
		l.progress.Enter(name, watchdog.Limits{})
		data, err := l.config.readFile(name)
		if err == nil {
			text, err = textfile.Decode(data)
		}
		if err != nil {
			return nil, at.wrap(err)
		}
	}
	cfg, err := ansiblecfg.Read(ansiblecfg.Source{
		Name: name, Text: text, LookupEnv: l.config.callersEnv,
		ResolvePath: func(p string, inFile bool) (string, error) {
			if inFile {
				return l.config.resolvePath(p, l.config.dir(name), inFile)
			}
			return l.config.resolvePath(p, ".", inFile)
		},
	})
	if _, inFile := errors.AsType[*vardata.Error](err); inFile {
		err = at.wrap(err)
	}
	return cfg, err
}

// searchForConfig returns the first file in Ansible's order that exists, if any.
func (l *loader) searchForConfig() string {
	c := l.config
	if name, _ := c.callersEnv("ANSIBLE_CONFIG"); name != "" {
		name, _ = c.resolvePath(name, ".", false)
		if info, err := c.stat(name); err == nil && info.IsDir() {
			name = c.join(name, configName)
		}
		if c.exists(name) {
			return name
		}
		l.warnAt(position{file: name}, errors.New("skipped: ANSIBLE_CONFIG names it, but it does not exist"))
	}
	if c.exists(configName) {
		if !c.isWorldWritable(".") {
			return configName
		}
		l.warnAt(position{file: configName}, errWorldWritable)
	}
	if home := c.home(); home != "" && c.exists(c.join(home, "."+configName)) {
		return c.join(home, "."+configName)
	}
	if c.exists(systemConfig) {
		return systemConfig
	}
	return ""
}

var errWorldWritable = errors.New("skipped: anyone can write to the working directory")

// callersEnv reads the environment on the caller's behalf, which is allowed
// even if the sources are not trusted.
func (c *config) callersEnv(name string) (value string, ok bool) {
	if c.lookupEnv == nil {
		return os.LookupEnv(name)
	}
	return c.lookupEnv(name)
}

func (c *config) home() string {
	home, _ := c.callersEnv("HOME")
	profile, _ := c.callersEnv("USERPROFILE")
	return cmp.Or(home, profile)
}

// resolvePath expands {{CWD}}, $NAME and ~ in a setting, and starts a relative path at dir.
func (c *config) resolvePath(name, dir string, inFile bool) (string, error) {
	if inFile && c.lookupEnv == nil && envReference.MatchString(name) {
		return "", fmt.Errorf("reads the environment, which is %w", ErrUntrusted)
	}
	name = strings.ReplaceAll(name, "{{CWD}}", c.absolute("."))
	name = envReference.ReplaceAllStringFunc(name, func(reference string) string {
		if value, ok := c.callersEnv(strings.Trim(reference, "${}")); ok {
			return value
		}
		return reference
	})
	if first, rest, _ := strings.Cut(name, "/"); strings.HasPrefix(first, "~") {
		if home := c.homeOf(first[1:]); home != "" {
			return c.join(home, rest), nil
		}
	}
	if path.IsAbs(name) || filepath.IsAbs(name) {
		return c.absolute(name), nil
	}
	return c.absolute(c.join(dir, name)), nil
}

// homeOf returns the home directory of a user, or of this one if login is empty.
func (c *config) homeOf(login string) string {
	if login == "" {
		return c.home()
	}
	if u, err := user.Lookup(login); err == nil {
		return u.HomeDir
	}
	return ""
}
