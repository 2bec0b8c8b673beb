package inventory

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// A Builder makes an inventory in Go, with the same precedence, patterns and
// templates as one that is loaded. The zero Builder is empty and ready.
//
// The value of a variable is a [Secret], a map[string]any or []any of values,
// or anything that encoding/json marshals. It is copied when it is added.
type Builder struct {
	steps []func(*inventoryData) error
}

// AddHost adds a host, or adds to one of that name, and lists it in groups.
// Its nonzero settings become the variables ansible_host, ansible_port and so
// on (SSHArgs is ansible_ssh_common_args), and are never read as templates.
// Its [Host.Via] is kept as it is, wins over inhaul_via, and is not added as a host.
func (b *Builder) AddHost(h Host, vars map[string]any, groups ...string) {
	own, err := importMap(vars, 0)
	err = errors.Join(h.Validate(), err)
	groups = slices.Clone(groups)
	b.steps = append(b.steps, func(d *inventoryData) error {
		if err != nil {
			return fmt.Errorf("host %q: %w", h.Name, err)
		}
		n, err := d.addHost(d.ungrouped, h.Name, nil)
		if err != nil {
			return err
		}
		n.addVars(d.prepareVars(own))
		n.addVars(settingsOf(h))
		n.identity = cmp.Or(h.Identity, n.identity)
		if via, ok := h.route.Via.get(); ok {
			n.via = &via
		}
		for _, name := range groups {
			g, err := d.namedGroup(name)
			if err != nil {
				return fmt.Errorf("host %q: %w", h.Name, err)
			}
			g.nodes = append(g.nodes, n)
		}
		return nil
	})
}

// AddGroup adds a group, or adds to one of that name, such as "all".
// Its children are groups too, and need not be added themselves.
func (b *Builder) AddGroup(name string, vars map[string]any, children ...string) {
	own, err := importMap(vars, 0)
	children = slices.Clone(children)
	add := func(d *inventoryData) error {
		if err != nil {
			return err
		}
		g, err := d.namedGroup(name)
		if err != nil {
			return err
		}
		for _, name := range children {
			child, err := d.namedGroup(name)
			if err != nil {
				return err
			}
			d.addChild(g, child)
		}
		return d.setGroupVars(g, d.prepareVars(own))
	}
	b.steps = append(b.steps, func(d *inventoryData) error {
		if err := add(d); err != nil {
			return fmt.Errorf("group %q: %w", name, err)
		}
		return nil
	})
}

// Build returns an inventory of what has been added so far, or the first
// mistake in it. It reads no file: for that there is [Builder.Load].
func (b *Builder) Build(opts ...Option) (*Inventory, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	if c.ansibleConfig != nil || c.passwordFiles != nil {
		return nil, errors.New("WithAnsibleConfig and WithVaultPasswordFile read files: use Builder.Load in place of Build")
	}
	d := newInventoryData(c)
	d.playbookDir = c.absolute(c.varsDir)
	if err := b.addTo(d); err != nil {
		return nil, err
	}
	if err := d.link(); err != nil {
		return nil, err
	}
	return d.finish(), nil
}

func (b *Builder) addTo(d *inventoryData) error {
	for _, step := range b.steps {
		if err := step(d); err != nil {
			return err
		}
	}
	return nil
}

// settingsOf returns the nonzero settings of h as variables.
func settingsOf(h Host) *vardata.Map {
	vars := new(vardata.Map)
	for _, s := range [...]struct{ name, text string }{
		{"ansible_connection", string(h.Connection)},
		{"ansible_host", h.Address},
		{"ansible_user", h.User},
		{"ansible_private_key_file", h.KeyFile},
		{"ansible_password", h.Password.Reveal()},
		{"ansible_ssh_common_args", h.SSHArgs},
		{"ansible_become_user", h.Become.User},
		{"ansible_become_method", h.Become.Method},
		{"ansible_become_password", h.Become.Password.Reveal()},
		{"ansible_become_exe", h.Become.Program},
		{"ansible_become_flags", h.Become.Flags},
		{becomeCommandVar, h.Become.Command},
		{programVar, h.Exec.Program},
		{execArgsVar, h.Exec.Args},
		{"ansible_kubectl_namespace", h.Exec.Namespace},
		{"ansible_kubectl_context", h.Exec.Context},
		{"ansible_kubectl_container", h.Exec.Container},
	} {
		if s.text != "" {
			vars.Set(s.name, vardata.Unsafe(s.text))
		}
	}
	if h.User != "" && h.Connection.ignoresLoginUser() {
		vars.Set(execUserVar, vardata.Unsafe(h.User))
	}
	if h.Port != 0 {
		vars.Set("ansible_port", json.Number(strconv.Itoa(h.Port)))
	}
	if h.Become.Enabled {
		vars.Set("ansible_become", true)
	}
	return vars
}

func importMap(vars map[string]any, depth int) (*vardata.Map, error) {
	m := vardata.NewMap(len(vars))
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		v, err := importValue(vars[name], depth+1)
		if err != nil && depth == 0 {
			return nil, fmt.Errorf("variable %q: %w", name, err)
		} else if err != nil {
			return nil, err
		}
		m.Set(name, v)
	}
	return m, nil
}

func importValue(v any, depth int) (any, error) {
	if depth > vardata.MaxDepth {
		return nil, fmt.Errorf("values are nested more than %d deep", vardata.MaxDepth)
	}
	switch v := v.(type) {
	case nil, bool, string:
		return v, nil
	case Secret:
		return vardata.Hidden{Value: vardata.Unsafe(v.Reveal())}, nil
	case map[string]any:
		return importMap(v, depth)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			var err error
			if list[i], err = importValue(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return vardata.JSON(string(data))
}
