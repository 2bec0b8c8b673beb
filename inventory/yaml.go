package inventory

import (
	"errors"
	"fmt"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// readDocument reads a YAML or JSON file whose value is the mapping top.
func (d *inventoryData) readDocument(doc vardata.Document, top *vardata.Map) error {
	if _, hasMeta := top.Get(metaKey); (doc.JSON || hasMeta) && isListing(top) {
		return d.readListing(top, nil)
	}
	if plugin, _ := top.Get("plugin"); vardata.Truthy(plugin) {
		return errors.New("inventory plugins are not supported: save the output of ansible-inventory --list, and load that")
	}
	d.warnOfRepeats(doc)
	for _, e := range top.Entries() {
		if err := d.readYAMLGroup(e); err != nil {
			return err
		}
	}
	return nil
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
		return g.setVars(d.prepareVars(items))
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
