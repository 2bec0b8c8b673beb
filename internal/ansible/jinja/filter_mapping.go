package jinja

import (
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

var mappingFilters = map[string]builtin{
	"extract":    {"container morekeys?", extract},
	"dict2items": {"key_name? value_name?", dictToItems},
	"items2dict": {"key_name? value_name?", itemsToDict},
	"combine":    {"* recursive?", combine},
}

func extract(c *call) ref {
	keys := []ref{c.in}
	if more := c.arg("morekeys"); isList(more) {
		keys = append(keys, c.items(more)...)
	} else if more.value != nil {
		keys = append(keys, more)
	}
	x := c.arg("container")
	for _, key := range keys {
		x = c.itemOrUndefined(x, key)
	}
	return x
}

func dictToItems(c *call) ref {
	var items []ref
	for _, e := range c.entries(c.in) {
		item := vardata.NewMap(2)
		item.Set(c.textOr("key_name", "key"), keyOf(e))
		item.Set(c.textOr("value_name", "value"), e.Value)
		items = append(items, ref{value: item})
	}
	return listOf(items)
}

func itemsToDict(c *call) ref {
	if !isList(c.in) {
		failf("items2dict takes a list, not %s", kind(c.in))
	}
	m := new(vardata.Map)
	for _, item := range c.items(c.in) {
		key, hasKey := c.item(defined(item), ref{value: c.textOr("key_name", "key")})
		value, hasValue := c.rawItem(item, ref{value: c.textOr("value_name", "value")})
		if !hasKey || !hasValue {
			failf("an item of items2dict lacks its key or its value")
		}
		c.put(m, key, value)
	}
	return ref{value: m}
}

func combine(c *call) ref {
	c.named["levels"] = wholeNumber(1)
	terms := c.flatten(nil, listOf(append([]ref{c.in}, c.positional...)), 0)
	if len(terms) == 0 {
		return ref{value: new(vardata.Map)}
	}
	// As in Ansible, a mapping that was written with an undefined value cannot be combined.
	for _, term := range terms {
		m, _ := term.value.(*vardata.Map)
		c.spend(m.Len())
		for _, e := range m.Entries() {
			if x, ok := e.Value.(ref); ok {
				defined(x)
			}
		}
	}
	merged := terms[0]
	for _, term := range terms[1:] {
		merged = c.merge(merged, term, 0)
	}
	return merged
}

// merge returns the mapping base with the entries of the mapping over.
func (c *call) merge(base, over ref, depth int) ref {
	checkDepth(depth)
	m := new(vardata.Map)
	for _, e := range c.entries(base) {
		m.Put(e)
	}
	for _, e := range c.entries(over) {
		if old, found := m.Get(e.Key); found && c.flag("recursive") {
			if a, b := c.open(ref{value: old}), c.open(ref{value: e.Value}); isMapping(a) && isMapping(b) {
				e.Value = c.merge(a, b, depth+1)
			}
		}
		m.Put(e)
	}
	return ref{value: m}
}
