package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/inhaul/inhaul/inventory"
)

// selectHosts returns the hosts that the flags name, in inventory order.
func (a *app) selectHosts(ctx context.Context) ([]inventory.Host, error) {
	excluded, err := readLists(ctx, "-x", a.exclusions)
	if err != nil {
		return nil, err
	}
	inv, err := a.loadInventory(ctx)
	if err != nil {
		return nil, err
	}
	for _, warning := range foldRepeats(inv.Warnings()) {
		a.screen.warn(warning)
	}
	hosts, err := inv.Select(a.pattern)
	if err != nil {
		return nil, err
	}
	for _, term := range inv.Unmatched(a.pattern) {
		a.screen.warn(fmt.Sprintf("%q matches no host and no group", term))
	}
	hosts, unknown := exclude(inv, hosts, excluded)
	if unknown != nil {
		a.screen.warn("-x: no host and no group is called " + clip(inventory.FoldNames(unknown), 200))
	}
	return hosts, nil
}

func (a *app) loadInventory(ctx context.Context) (*inventory.Inventory, error) {
	config, err := a.chooseAnsibleConfig(ctx)
	switch {
	case err != nil:
		return nil, err
	case !a.namesHosts() && a.ansibleConfig == configNone:
		return nil, errors.New("no hosts: list them with -w, or name an inventory with -i")
	case a.sources != nil && a.lists != nil:
		return nil, errors.New("-w and -i exclude each other: choose among an inventory's hosts with -l")
	}
	listed, err := readLists(ctx, "-w", a.lists)
	if err != nil {
		return nil, err
	}
	if a.lists != nil && len(listed) == 0 {
		return nil, errors.New("-w: the list names no host")
	}
	var b inventory.Builder // even an empty one has localhost, for -l
	for _, h := range listed {
		b.AddHost(h, nil)
	}
	opts, err := a.loginOptions(ctx, config)
	if err != nil {
		return nil, err
	}
	if a.ansibleConfig != configNone {
		opts = append(opts, inventory.WithAnsibleConfig(a.configFile()))
	}
	return b.Load(ctx, a.sources, append(opts, a.loadOptions()...)...)
}

// loadOptions returns the inventory's options for the flags that name no password.
func (o *options) loadOptions() []inventory.Option {
	opts := []inventory.Option{
		inventory.WithStdin(os.Stdin), inventory.WithTimeout(o.inventoryTimeout),
		inventory.WithPlaybookDir(o.playbookDir), inventory.WithExtraVars(o.extraVars),
	}
	if o.untrusted {
		opts = append(opts, inventory.WithUntrustedSources())
	}
	if o.skipBadSources {
		opts = append(opts, inventory.WithSkipBadSources())
	}
	return opts
}

// loginOptions reads the passwords, and asks for those that the flags or config want typed.
func (o *options) loginOptions(ctx context.Context, config inventory.AnsibleConfig) ([]inventory.Option, error) {
	defaults := inventory.Host{
		User: o.user, KeyFile: o.key,
		Become: inventory.Become{Enabled: o.become || o.becomeUser != "", User: o.becomeUser, Method: o.becomeMethod},
	}
	var err error
	if defaults.Password, err = readSecret(ctx, "--password-file", o.passwordFile); err != nil {
		return nil, err
	}
	if defaults.Become.Password, err = readSecret(ctx, "--become-password-file", o.becomePasswordFile); err != nil {
		return nil, err
	}
	opts, err := o.vaultOptions(ctx)
	if err != nil {
		return nil, err
	}
	var vaultPassword inventory.Secret
	err = askPasswords(ctx, []question{
		{"Login password: ", &defaults.Password, o.askPassword, config.AskPassword && o.passwordFile == ""},
		{"Become password: ", &defaults.Become.Password, o.askBecomePassword, config.AskBecomePassword && o.becomePasswordFile == ""},
		{"Vault password: ", &vaultPassword, false, config.AskVaultPassword && o.vaultPasswordFile == nil},
	})
	if !vaultPassword.IsZero() {
		opts = append(opts, inventory.WithVaultPassword(vaultPassword))
	}
	return append(opts, inventory.WithDefaults(defaults)), err
}

func (o *options) vaultOptions(ctx context.Context) (opts []inventory.Option, err error) {
	for _, file := range o.vaultPasswordFile {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			opts = append(opts, inventory.WithVaultPasswordFile(file))
			continue
		}
		password, err := readSecret(ctx, "--vault-password-file", file)
		if err != nil {
			return nil, err
		}
		opts = append(opts, inventory.WithVaultPassword(password))
	}
	return opts, nil
}
