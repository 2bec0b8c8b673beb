package inventory

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/ansible/vault"
)

// ErrUndefined is matched by the error for a variable that has no value, or
// whose template reads one.
var ErrUndefined = jinja.ErrUndefined

// Vars returns a copy of h's variables, merged in Ansible's order and with
// templates left as text, as ansible-inventory --list prints them. It is nil
// unless h came from an inventory. It lacks those of a faulty file, which
// [Host.Validate] names.
//
// A value is nil, a bool, a string, a [encoding/json.Number], a []any, a
// map[string]any or a [Secret], so the result is safe to print. The Secrets
// are Ansible's password variables, the variables that their templates read,
// and those from an encrypted file. An encrypted value stays
// {"__ansible_vault": ciphertext}.
func (h Host) Vars() map[string]any {
	if h.details == nil {
		return nil
	}
	n := h.details.node
	vars := map[string]any{}
	for _, layer := range slices.Concat(n.ancestry.vars, n.vars, []*vardata.Map{n.inv.config.extraVars}) {
		for _, e := range layer.Entries() {
			vars[e.Key] = e.Value
		}
	}
	passwordInputs := n.passwordInputs(vars)
	for name, v := range vars {
		_, encrypted := v.(vardata.Vault)
		_, unknown := v.(error)
		switch {
		case isMagic(name), unknown:
			delete(vars, name)
		case v != nil && isPassword(name), passwordInputs[name] && !encrypted:
			vars[name] = toSecret(v)
		default:
			vars[name] = vardata.Plain(v, toSecret)
		}
	}
	return vars
}

// passwordInputs returns the names that the templates of the passwords among vars
// mention, directly or through other variables.
func (n *node) passwordInputs(vars map[string]any) map[string]bool {
	var queue []string
	for name := range vars {
		if isPassword(name) {
			queue = append(queue, name)
		}
	}
	inputs := map[string]bool{}
	mention := func(name string) {
		if !inputs[name] {
			inputs[name], queue = true, append(queue, name)
		}
	}
	for i := 0; i < len(queue); i++ {
		r := n.inv.renderer()
		r.Decrypt, r.Mention = func(vardata.Vault) (string, error) { return "", nil }, mention
		_, _ = r.Render(vars[queue[i]], n) // only what it mentions matters
	}
	return inputs
}

// Var returns one of h's variables with its templates rendered and its vault
// values decrypted. The types are those of [Host.Vars]. A password, or a value
// made from a password or a vault, is a [Secret]; that of a list or a mapping
// holds its JSON.
func (h Host) Var(name string) (any, error) {
	var v any
	var ok bool
	if h.details != nil {
		v, ok = h.details.node.Lookup(name)
	}
	if !ok {
		return nil, fmt.Errorf("variable %q is %w", name, ErrUndefined)
	}
	v, secret, err := h.details.node.render(v)
	switch {
	case errors.Is(err, jinja.ErrOmit):
		return nil, fmt.Errorf("variable %q is %w", name, ErrUndefined)
	case err != nil:
		return nil, fmt.Errorf("variable %q: %w", name, err)
	case secret:
		return toSecret(v), nil
	}
	return vardata.Plain(v, toSecret), nil
}

// varsError says why some of n's variables are missing, if any are.
func (n *node) varsError() error {
	if n.ancestry.err != nil {
		return n.ancestry.err
	}
	return n.err
}

// varsFilter returns the filter of the names of all n's variables.
func (n *node) varsFilter() vardata.KeyFilter {
	filter := n.inv.config.extraVars.Filter()
	for _, layers := range [...][]*vardata.Map{n.vars, n.ancestry.vars} {
		for _, layer := range layers {
			filter |= layer.Filter()
		}
	}
	return filter
}

// variable returns the value of name for n. If any of n's variables are missing,
// the value is that error: the missing ones might have won.
func (n *node) variable(name string) (value any, ok bool) {
	if v, ok := n.inv.config.extraVars.Get(name); ok {
		return v, true
	}
	return n.sourceVariable(name)
}

// sourceVariable is variable without those of [WithExtraVars].
func (n *node) sourceVariable(name string) (value any, ok bool) {
	if err := n.varsError(); err != nil {
		return err, true
	}
	for _, layers := range [...][]*vardata.Map{n.vars, n.ancestry.vars} {
		for _, layer := range slices.Backward(layers) {
			if v, ok := layer.Get(name); ok {
				return v, true
			}
		}
	}
	return nil, false
}

// render returns v as it reads for n, and whether a secret went into it.
func (n *node) render(v any) (value any, secret bool, err error) {
	if text, scalar := vardata.Text(v); scalar && !jinja.IsTemplate(text) {
		return v, false, nil
	}
	r := n.inv.renderer()
	value, err = r.Render(v, n)
	if locked := n.inv.lockedFile; locked != "" && errors.Is(err, ErrUndefined) {
		err = fmt.Errorf("%w; it may be in %s, which needs a vault password", err, locked)
	}
	return value, r.Secret, err
}

func (inv *Inventory) renderer() *jinja.Renderer {
	return new(inv.unusedRenderer)
}

func (inv *Inventory) env(name string) (value string, ok bool, err error) {
	if inv.config.lookupEnv == nil {
		return "", false, fmt.Errorf("reading the environment is %w", ErrUntrusted)
	}
	value, ok = inv.config.lookupEnv(name)
	return value, ok, nil
}

// decrypt opens each value once: deriving its key takes milliseconds, and a
// group's password is needed by every host in the group.
func (inv *Inventory) decrypt(v vardata.Vault) (string, error) {
	open, _ := inv.decrypted.LoadOrStore(v, sync.OnceValues(func() (Secret, error) {
		text, err := vault.Decrypt(string(v), inv.config.vaultPasswords())
		return NewSecret(string(text)), err
	}))
	text, err := open.(func() (Secret, error))()
	return text.Reveal(), err
}

// isMagic reports whether Ansible sets a variable itself, whatever the sources say.
func isMagic(name string) bool {
	switch name {
	case "inventory_hostname", "inventory_hostname_short", "inventory_file", "inventory_dir",
		"playbook_dir", "group_names", "groups", "hostvars":
		return true
	}
	return false
}

// Lookup makes n the scope of its templates.
func (n *node) Lookup(name string) (value any, ok bool) {
	switch name {
	case "inventory_hostname":
		return vardata.Unsafe(n.name), true
	case "inventory_hostname_short":
		if _, err := netip.ParseAddr(n.name); err == nil {
			return vardata.Unsafe(n.name), true
		}
		short, _, _ := strings.Cut(n.name, ".")
		return vardata.Unsafe(short), true
	case "inventory_file":
		return vardata.Unsafe(n.file), n.file != ""
	case "inventory_dir":
		return vardata.Unsafe(n.inv.config.dir(n.file)), n.file != ""
	case "playbook_dir":
		return vardata.Unsafe(n.inv.playbookDir), true
	case "group_names":
		names := []any{}
		for _, name := range sortedNames(n.ancestry.groups) {
			if name != "all" {
				names = append(names, vardata.Unsafe(name))
			}
		}
		return names, true
	case "groups":
		return groupsScope{n.inv}, true
	case "hostvars":
		return hostvarsScope{n.inv}, true
	}
	value, ok = n.variable(name)
	return hideIfPassword(name, value), ok
}

func hideIfPassword(name string, value any) any {
	if isPassword(name) {
		return vardata.Hidden{Value: value}
	}
	return value
}

type groupsScope struct{ inv *Inventory }

func (s groupsScope) Lookup(name string) (any, bool) {
	if g := s.inv.groupOf[name]; g != nil {
		return g.memberNames(), true
	}
	return nil, false
}

type hostvarsScope struct{ inv *Inventory }

func (s hostvarsScope) Lookup(name string) (any, bool) {
	n := s.inv.find(name)
	return n, n != nil
}
