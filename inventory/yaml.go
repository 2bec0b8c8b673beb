package inventory

import (
	"context"
	"fmt"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

// readDocument reads a YAML or JSON file whose value is the mapping top.
func (l *loader) readDocument(ctx context.Context, doc vardata.Document, top *vardata.Map) error {
	if _, hasMeta := top.Get(metaKey); (doc.JSON || hasMeta) && isListing(top) {
		return l.readListing(top, nil)
	}
	l.warnOfRepeats(doc)
	plugin, _ := top.Get("plugin")
	switch name, _ := vardata.Text(plugin); {
	case pluginName(name) == "constructed":
		return l.readConstructed(ctx, top)
	case vardata.Truthy(plugin):
		return l.needsAnsible("inventory plugins are not supported, except for constructed")
	}
	for _, e := range top.Entries() {
		if err := l.readYAMLGroup(e); err != nil {
			return err
		}
	}
	return nil
}

// needsAnsible returns the error for a source that only Ansible can read.
func (l *loader) needsAnsible(why string) error {
	command := sshconfig.JoinArgs([]string{"ansible-inventory", "-i", l.at.file, "--list"})
	return fmt.Errorf("%s: run `%s`, and load its output from a file or a pipe (WithStdin)", why, command)
}

func (d *inventoryData) warnOfRepeats(doc vardata.Document) {
	for _, d.at.line = range doc.Repeated {
		d.warn("this key is repeated, and replaces the earlier value")
	}
	d.at.line = 0
}

func (d *inventoryData) readYAMLGroup(e vardata.Entry) error {
	d.at.line = int(e.Line)
	body, ok := e.Value.(*vardata.Map)
	if !ok && e.Value != nil {
		d.warn("skipped %q: a group is a mapping, not %s", e.Key, vardata.Kind(e.Value))
		return nil
	}
	if e.Coerced {
		return fmt.Errorf("the group name %s must be in quotes", e.Key)
	}
	g, err := d.namedGroup(e.Key)
	if err != nil {
		return err
	}
	for _, section := range body.Entries() {
		if err := d.readYAMLSection(g, section); err != nil {
			return err
		}
	}
	return nil
}

func (d *inventoryData) readYAMLSection(g *group, section vardata.Entry) error {
	d.at.line = int(section.Line)
	if section.Key != "hosts" && section.Key != "children" && section.Key != "vars" {
		d.warn("skipped %q in group %q: only hosts, children and vars belong there", section.Key, g.name)
		return nil
	}
	var items *vardata.Map
	switch v := section.Value.(type) {
	case nil:
	case *vardata.Map:
		items = v
	case string, vardata.Unsafe:
		name, _ := vardata.Text(v)
		items = vardata.NewMap(1)
		items.Put(vardata.Entry{Key: name, Line: section.Line})
	default:
		return fmt.Errorf("%s of group %q must be a mapping, not %s", section.Key, g.name, vardata.Kind(v))
	}
	if section.Key == "vars" {
		return d.setGroupVars(g, d.prepareVars(items))
	}
	read := d.readYAMLHost
	if section.Key == "children" {
		read = d.readYAMLChild
	}
	for _, item := range items.Entries() {
		if err := read(g, item); err != nil {
			return err
		}
	}
	return nil
}

func (d *inventoryData) readYAMLChild(parent *group, e vardata.Entry) error {
	if err := d.readYAMLGroup(e); err != nil {
		return err
	}
	d.at.line = int(e.Line)
	child := d.groupOf[e.Key]
	if child == nil {
		return fmt.Errorf("group %q must be a mapping, not %s", e.Key, vardata.Kind(e.Value))
	}
	d.addChild(parent, child)
	return nil
}

func (d *inventoryData) readYAMLHost(g *group, e vardata.Entry) error {
	d.at.line = int(e.Line)
	if e.Coerced {
		return fmt.Errorf("the host name %s must be in quotes", e.Key)
	}
	vars, ok := e.Value.(*vardata.Map)
	if !ok && vardata.Truthy(e.Value) {
		return fmt.Errorf("the variables of host %q must be a mapping, not %s", e.Key, vardata.Kind(e.Value))
	}
	return d.addEntry(g, e.Key, vars)
}
