package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/ansiblecfg"
	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// A fallback is a setting of ansible.cfg or the environment, for the hosts that
// lack the variable that it stands for.
type fallback struct {
	origin string
	value  any // a Secret for a password, and otherwise text
	inFile bool
}

// applyAnsibleConfig reads Ansible's settings into the load, and returns the
// setting that names the sources.
func (l *loader) applyAnsibleConfig(ctx context.Context) (sources ansiblecfg.Setting, err error) {
	cfg, err := l.readAnsibleConfig()
	if err != nil {
		return sources, err
	}
	for _, warning := range cfg.Warnings {
		l.warn("%s", warning)
	}
	if err := l.setIgnored(cfg); err != nil {
		return sources, err
	}
	l.config.varsDir = cmp.Or(l.config.varsDir, cfg.Settings[ansiblecfg.PlaybookDir].Text)
	l.setFallbacks(cfg)
	l.config.becomeSameUser = cfg.Bool(ansiblecfg.BecomeSameUser)
	if err := l.readLoginPasswords(ctx, cfg); err != nil {
		return sources, err
	}
	if err := l.readVaultIdentities(ctx, cfg); err != nil {
		return sources, err
	}
	l.warnOfPrompts(cfg)
	sources = cfg.Settings[ansiblecfg.Inventory]
	if sources.Items == nil && l.config.exists(defaultSource) {
		sources.Items = []string{defaultSource}
	}
	return sources, nil
}

// explainMissingSource adds to err which setting named a source that does not exist.
func explainMissingSource(err error, sources ansiblecfg.Setting) error {
	e, ok := errors.AsType[*SourceError](err)
	if !ok || !errors.Is(err, fs.ErrNotExist) || !slices.Contains(sources.Items, e.File) {
		return err
	}
	why := sources.Origin + " names it"
	if sources.InFile && strings.Contains(e.File, "#") {
		why += "; a comment after a value starts with a semicolon"
	}
	return &SourceError{File: e.File, Err: fmt.Errorf("%w (%s)", e.Err, why)}
}

func (l *loader) setIgnored(cfg *ansiblecfg.Config) error {
	if s, ok := cfg.Settings[ansiblecfg.IgnoreExtensions]; ok {
		l.ignoredSuffixes = s.Items
	}
	s := cfg.Settings[ansiblecfg.IgnorePatterns]
	for _, expr := range s.Items {
		re, err := regexp.Compile(jinja.GoSyntax(expr))
		if err != nil {
			return fmt.Errorf("%s: %w", s.Origin, err)
		}
		l.ignoredPatterns = append(l.ignoredPatterns, re)
	}
	return nil
}

// useWorkingDir has the group_vars and host_vars of the working directory read,
// where no other is named. Unlike Ansible, it distrusts them wherever
// it distrusts an ansible.cfg, since they can run a program too, unless they are
// beside a source: varsDirs has those directories.
func (l *loader) useWorkingDir(varsDirs []string) {
	c := l.config
	if !c.isWorldWritable(".") || slices.ContainsFunc(varsDirs, func(dir string) bool { return c.absolute(dir) == c.absolute(".") }) {
		c.varsDir = "."
		return
	}
	for _, name := range c.localVarsDirs() {
		l.warnAt(position{file: name}, errWorldWritable)
	}
}

// setFallbacks keeps the settings that stand for a variable, except where
// [WithDefaults] gives that setting too: Ansible's flags beat its configuration.
func (l *loader) setFallbacks(cfg *ansiblecfg.Config) {
	l.config.fallbacks = map[string]fallback{}
	flags := settingsOf(l.config.defaults)
	for _, name := range slices.Sorted(maps.Keys(cfg.Settings)) {
		s := cfg.Settings[name]
		if _, overridden := flags.Get(generalName(name)); overridden || !strings.HasPrefix(name, "ansible_") {
			continue
		}
		if why := caveat(name, l.config.untrusted && s.InFile); why != "" && s.Text != "ssh" && s.Text != "/usr/bin/ssh" {
			l.warn("%s%s", s.Origin, why)
		}
		f := fallback{s.Origin, s.Text, s.InFile}
		if isPassword(name) {
			f.value = NewSecret(s.Text)
		}
		l.config.fallbacks[name] = f
	}
}

// generalName returns the variable that one plugin's own variable overrides:
// ansible_user for ansible_paramiko_user, and ansible_become_user for ansible_su_user.
func generalName(name string) string {
	plugin, rest, _ := strings.Cut(strings.TrimPrefix(name, "ansible_"), "_")
	switch {
	case plugin == "paramiko":
		return "ansible_" + rest
	case plugin != "sudo" && plugin != "su" && plugin != "doas":
		return name
	case rest == "pass":
		return "ansible_become_password"
	}
	return "ansible_become_" + rest
}

// get returns the value of f as a variable would hold it.
func (f fallback) get() any {
	if secret, ok := f.value.(Secret); ok {
		return vardata.Hidden{Value: vardata.Unsafe(secret.Reveal())}
	}
	return f.value
}

func (l *loader) readLoginPasswords(ctx context.Context, cfg *ansiblecfg.Config) error {
	for name, password := range map[string]*Secret{
		ansiblecfg.PasswordFile: &l.config.defaults.Password, ansiblecfg.BecomePasswordFile: &l.config.defaults.Become.Password,
	} {
		s, ok := cfg.Settings[name]
		if !ok || !password.IsZero() {
			continue
		}
		var err error
		if *password, err = l.readConfiguredPassword(ctx, s, s.Text); err != nil {
			return err
		}
	}
	return nil
}

// readVaultIdentities adds the vault passwords that can be had. One that cannot
// is a warning, and then the error of each encrypted file that stays closed.
func (l *loader) readVaultIdentities(ctx context.Context, cfg *ansiblecfg.Config) error {
	defaultID := cmp.Or(cfg.Settings[ansiblecfg.VaultIdentity].Text, defaultVaultID)
	add := func(s ansiblecfg.Setting, id, file string) {
		password, err := l.readConfiguredPassword(ctx, s, file, vaultClientArgs(file, id)...)
		if err != nil {
			l.warn("%w", err)
			l.vaultPasswordErr = err
			return
		}
		l.config.passwords = append(l.config.passwords, password)
	}
	identities := cfg.Settings[ansiblecfg.VaultIdentities]
	for _, identity := range identities.Items {
		id, file := splitVaultIdentity(identity)
		if isVaultPrompt(file) {
			continue
		}
		file, err := l.config.resolvePath(file, ".", identities.InFile)
		if err != nil {
			return fmt.Errorf("%s %w", identities.Origin, err)
		}
		add(identities, cmp.Or(id, defaultID), file)
	}
	if s, ok := cfg.Settings[ansiblecfg.VaultPasswordFile]; ok {
		add(s, defaultID, s.Text)
	}
	return ctx.Err()
}

// readConfiguredPassword reads a password file that the setting s names. A file that
// is not trusted may name none: it could have any of this machine's files sent to a host.
func (l *loader) readConfiguredPassword(ctx context.Context, s ansiblecfg.Setting, file string, args ...string) (Secret, error) {
	if s.InFile && l.config.untrusted {
		return Secret{}, fmt.Errorf("%s is %w", s.Origin, ErrUntrusted)
	}
	password, err := l.readPassword(ctx, file, args...)
	if err != nil {
		return Secret{}, fmt.Errorf("%s: %w", s.Origin, err)
	}
	return password, nil
}

// splitVaultIdentity splits [id@]file.
func splitVaultIdentity(identity string) (id, file string) {
	if id, file, found := strings.Cut(identity, "@"); found {
		return id, file
	}
	return "", identity
}

func isVaultPrompt(file string) bool { return file == "prompt" || file == "prompt_ask_vault_pass" }

func asksVaultPassword(cfg *ansiblecfg.Config) bool {
	return cfg.Bool(ansiblecfg.AskVaultPassword) || slices.ContainsFunc(cfg.Settings[ansiblecfg.VaultIdentities].Items, func(identity string) bool {
		_, file := splitVaultIdentity(identity)
		return isVaultPrompt(file)
	})
}

// warnOfPrompts warns of each password that Ansible would ask for, and that was not given.
func (l *loader) warnOfPrompts(cfg *ansiblecfg.Config) {
	for _, prompt := range [...]struct {
		missing bool
		what    string
	}{
		{cfg.Bool(ansiblecfg.AskPassword) && l.config.defaults.Password.IsZero(), "login"},
		{cfg.Bool(ansiblecfg.AskBecomePassword) && l.config.defaults.Become.Password.IsZero(), "become"},
		{asksVaultPassword(cfg) && len(l.config.passwords) == 0, "vault"},
	} {
		if prompt.missing {
			l.warnAt(position{}, fmt.Errorf("a %s password is missing: Ansible's settings would ask for it", prompt.what))
		}
	}
}
