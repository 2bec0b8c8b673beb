package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// The values of --ansible-config that are not a file.
const (
	configAuto = "auto"
	configNone = "none"
)

// chooseAnsibleConfig settles a.ansibleConfig, and returns what will be read by it.
// Without the flag, Ansible's settings are read only if nothing else names the hosts.
func (a *app) chooseAnsibleConfig(ctx context.Context) (inventory.AnsibleConfig, error) {
	if a.ansibleConfig == configNone {
		return inventory.AnsibleConfig{}, nil
	}
	found, err := inventory.FindAnsibleConfig(ctx, a.configFile(), a.loadOptions()...)
	needsInventory := a.sources == nil && a.lists == nil && !selectsOnlyThisMachine(a.pattern)
	if a.ansibleConfig != "" || needsInventory && (err != nil || found.Inventory != nil) {
		a.ansibleConfig = cmp.Or(a.ansibleConfig, configAuto)
		if limit := (runner.Limits{}).Or(runner.Limits{}).Connect; a.limits.Connect == 0 && found.Timeout > limit {
			a.limits.Connect = found.Timeout
		}
		return found, err
	}
	a.ansibleConfig = configNone
	if needsInventory {
		for _, warning := range found.Warnings { // they may say why there are no hosts
			a.screen.warn(warning)
		}
	}
	if e, faulty := errors.AsType[*inventory.SourceError](err); faulty {
		found.Origins = []string{e.File}
	} else if err != nil {
		found.Origins = []string{"Ansible's settings"}
	}
	a.warnOfUnread(found)
	return inventory.AnsibleConfig{}, nil
}

// configFile returns --ansible-config as the library takes it.
func (o *options) configFile() string {
	if o.ansibleConfig == configAuto {
		return ""
	}
	return o.ansibleConfig
}

// selectsOnlyThisMachine reports whether pattern needs no inventory, as "localhost" does not.
func selectsOnlyThisMachine(pattern string) bool {
	empty, err := new(inventory.Builder).Build()
	if err != nil {
		return false
	}
	hosts, _ := empty.Select(pattern)
	return len(hosts) > 0 && empty.Unmatched(pattern) == nil
}

func (a *app) warnOfUnread(found inventory.AnsibleConfig) {
	unread := found.Origins
	if !a.readsVarsHere() {
		unread = append(unread, found.VarsDirs...)
	}
	if unread != nil {
		a.screen.warn("not read: " + strings.Join(unread, ", ") + "; add --ansible-config auto to do as ansible would, or none to silence this warning")
	}
}

// readsVarsHere reports whether the flags have the working directory's group_vars and host_vars read.
func (o *options) readsVarsHere() bool {
	here, _ := os.Stat(".")
	isHere := func(dir string) bool {
		info, err := os.Stat(dir)
		return err == nil && os.SameFile(info, here)
	}
	return isHere(o.playbookDir) || slices.ContainsFunc(o.sources, func(source string) bool {
		info, err := os.Stat(source)
		return err == nil && (isHere(source) || !info.IsDir() && isHere(filepath.Dir(source)))
	})
}

var (
	assignment = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)=(?:'([^']*)'|"([^"]*)"|(.*))$`)
	// laterAssignment does not match ssh's options, whose names have capitals.
	laterAssignment = regexp.MustCompile(`\s[a-z_][a-z0-9_]*=`)
)

// variable reads NAME=VALUE. As in Ansible, quotes around the value are dropped.
// Ansible's other forms are refused, and no error quotes what may be a password.
func variable(vars *map[string]any) setter {
	return func(s string) error {
		m := assignment.FindStringSubmatch(s)
		switch {
		case m == nil:
			return errors.New("write NAME=VALUE: files and JSON are not read")
		case laterAssignment.MatchString(m[4]):
			return fmt.Errorf("give each variable its own -e, or quote the value: -e \"%s='…'\"", m[1])
		case *vars == nil:
			*vars = map[string]any{}
		}
		(*vars)[m[1]] = m[2] + m[3] + m[4]
		return nil
	}
}
