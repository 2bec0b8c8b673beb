package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/inventory"
)

// selectHosts returns the hosts that the flags name, in inventory order.
func (a *app) selectHosts(ctx context.Context) ([]inventory.Host, error) {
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
	return hosts, nil
}

func (o *options) loadInventory(ctx context.Context) (*inventory.Inventory, error) {
	switch {
	case !o.namesHosts():
		return nil, errors.New("no hosts: list them with -w, or name an inventory with -i")
	case o.sources != nil && o.lists != nil:
		return nil, errors.New("-w and -i exclude each other: choose among an inventory's hosts with -l")
	}
	opts, err := o.inventoryOptions(ctx)
	if err != nil {
		return nil, err
	}
	if o.sources != nil {
		return inventory.Load(ctx, o.sources, opts...)
	}
	var b inventory.Builder // even an empty one has localhost, for -l
	if o.lists != nil {
		hosts, err := inventory.ParseHosts(strings.Join(o.lists, ","))
		if err != nil {
			return nil, err
		}
		for _, h := range hosts {
			b.AddHost(h, nil)
		}
	}
	return b.Build(opts...)
}

func (o *options) inventoryOptions(ctx context.Context) ([]inventory.Option, error) {
	password, err := readSecret(ctx, "--password-file", o.passwordFile)
	if err != nil {
		return nil, err
	}
	becomePassword, err := readSecret(ctx, "--become-password-file", o.becomePasswordFile)
	if err != nil {
		return nil, err
	}
	opts := []inventory.Option{inventory.WithDefaults(inventory.Host{
		User: o.user, KeyFile: o.key, Password: password,
		Become: inventory.Become{Enabled: o.become || o.becomeUser != "", User: o.becomeUser, Password: becomePassword},
	})}
	for _, file := range o.vaultPasswordFile {
		password, err := readSecret(ctx, "--vault-password-file", file)
		if err != nil {
			return nil, err
		}
		opts = append(opts, inventory.WithVaultPassword(password))
	}
	if o.inventoryTimeout > 0 {
		opts = append(opts, inventory.WithTimeout(o.inventoryTimeout))
	}
	if o.untrusted {
		opts = append(opts, inventory.WithUntrustedSources())
	}
	return opts, nil
}
