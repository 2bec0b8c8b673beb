package inventory

import (
	"errors"
	"fmt"
	"slices"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// A listing is the JSON that inventory scripts and ansible-inventory --list
// print: groups with lists of names, and the hosts' variables under this key.
const metaKey = "_meta"

// isListing tells a listing from JSON in the shape of a YAML inventory.
func isListing(top *vardata.Map) bool {
	return slices.ContainsFunc(top.Entries(), func(e vardata.Entry) bool {
		body, _ := e.Value.(*vardata.Map)
		hosts, _ := body.Get("hosts")
		children, _ := body.Get("children")
		return e.Key == metaKey || isList(e.Value) || isList(hosts) || isList(children)
	})
}

func isList(v any) bool {
	_, ok := v.([]any)
	return ok
}

// readListing reads a listing. If that has no hostvars, ask, unless it is nil,
// is called for the variables of each host.
func (d *inventoryData) readListing(top *vardata.Map, ask func(host string) (any, error)) error {
	r := listingReader{inventoryData: d, seen: map[*node]bool{}}
	var hostvars *vardata.Map
	for _, e := range top.Entries() {
		d.at.line = int(e.Line)
		if e.Key != metaKey {
			if err := r.readGroup(e); err != nil {
				return err
			}
			continue
		}
		meta, _ := e.Value.(*vardata.Map)
		v, _ := meta.Get("hostvars")
		hostvars, _ = v.(*vardata.Map)
		if hostvars == nil {
			return errors.New("_meta.hostvars must be a mapping")
		}
	}
	d.at.line = 0
	for _, n := range r.listed {
		v, found := hostvars.Get(n.name)
		if hostvars == nil && ask != nil {
			var err error
			if v, err = ask(n.name); err != nil {
				return err
			}
		} else if !found {
			continue
		}
		vars, ok := v.(*vardata.Map)
		if !ok {
			return fmt.Errorf("the variables of host %q must be a mapping, not %s", n.name, vardata.Kind(v))
		}
		if err := d.setHostVars(n, d.prepareVars(vars)); err != nil {
			return err
		}
	}
	return nil
}

type listingReader struct {
	*inventoryData
	listed []*node
	seen   map[*node]bool
}

func (r *listingReader) readGroup(e vardata.Entry) error {
	g, err := r.namedGroup(e.Key)
	if err != nil {
		return err
	}
	body, ok := e.Value.(*vardata.Map)
	if !ok {
		return r.addHosts(g, e.Value)
	}
	hosts, hasHosts := body.Get("hosts")
	vars, hasVars := body.Get("vars")
	children, hasChildren := body.Get("children")
	if !hasHosts && !hasVars && !hasChildren {
		// An old shorthand, for one host in a group of the same name.
		hosts, hasHosts, vars, hasVars = []any{g.name}, true, body, true
	}
	if hasHosts {
		if err := r.addHosts(g, hosts); err != nil {
			return err
		}
	}
	if hasChildren {
		if err := r.addChildren(g, children); err != nil {
			return err
		}
	}
	m, ok := vars.(*vardata.Map)
	if hasVars && !ok {
		return fmt.Errorf("vars of group %q must be a mapping, not %s", g.name, vardata.Kind(vars))
	}
	return r.setGroupVars(g, r.prepareVars(m))
}

// addHosts takes names as they are: a listing has no ranges and no ports.
func (r *listingReader) addHosts(g *group, list any) error {
	names, err := namesIn(list)
	if err != nil {
		return fmt.Errorf("hosts of group %q %w", g.name, err)
	}
	for _, name := range names {
		n, err := r.addHost(g, name, nil)
		if err != nil {
			return err
		}
		if !r.seen[n] {
			r.seen[n], r.listed = true, append(r.listed, n)
		}
	}
	return nil
}

func (r *listingReader) addChildren(g *group, list any) error {
	names, err := namesIn(list)
	if m, ok := list.(*vardata.Map); ok {
		err = nil
		for _, e := range m.Entries() {
			names = append(names, e.Key)
		}
	}
	if err != nil {
		return fmt.Errorf("children of group %q %w", g.name, err)
	}
	for _, name := range names {
		child, err := r.namedGroup(name)
		if err != nil {
			return err
		}
		r.addChild(g, child)
	}
	return nil
}

func namesIn(v any) ([]string, error) {
	list, ok := v.([]any)
	if !ok {
		return nil, fmt.Errorf("must be a list, not %s", vardata.Kind(v))
	}
	names := make([]string, len(list))
	for i, item := range list {
		switch item.(type) {
		case string, vardata.Unsafe:
			names[i], _ = vardata.Text(item)
		default:
			return nil, fmt.Errorf("must be names, not %s", vardata.Kind(item))
		}
	}
	return names, nil
}
