package jinja

import (
	"maps"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

var listFilters = map[string]builtin{
	"length":  {"", func(c *call) ref { return wholeNumber(c.length(c.in)) }},
	"count":   {"", func(c *call) ref { return wholeNumber(c.length(c.in)) }},
	"list":    {"", toList},
	"first":   {"", func(c *call) ref { return c.end(0) }},
	"last":    {"", func(c *call) ref { return c.end(-1) }},
	"join":    {"d? attribute?", join},
	"reverse": {"", reverse},
	"sort":    {"reverse? case_sensitive? attribute?", sortFilter},
	"min":     {"case_sensitive? attribute?", func(c *call) ref { return c.extreme("<") }},
	"max":     {"case_sensitive? attribute?", func(c *call) ref { return c.extreme(">") }},
	"sum":     {"attribute? start?", sum},
	"unique":  {"case_sensitive? attribute?", func(c *call) ref { return listOf(c.distinct(c.items(c.in), c.sortKey)) }},
	"flatten": {"levels? skip_nulls?", func(c *call) ref { return listOf(c.flatten(nil, c.in, 0)) }},
	// Ansible gives the results of these three in no fixed order. Here they keep that of their input.
	"union":      {"b", union},
	"intersect":  {"b", func(c *call) ref { return c.sift(true) }},
	"difference": {"b", func(c *call) ref { return c.sift(false) }},
}

// applyingFilter returns a filter that applies another filter, or a test, to each
// item. These are not in a table, since they look names up in the tables.
func applyingFilter(name string) builtin {
	switch name {
	case "map":
		return builtin{"* **", mapFilter}
	case "select", "reject":
		return builtin{"* **", func(c *call) ref { return c.choose(name == "select", nil) }}
	case "selectattr", "rejectattr":
		return builtin{"attribute * **", func(c *call) ref {
			attribute := c.str(c.arg("attribute"))
			delete(c.named, "attribute")
			return c.choose(name == "selectattr", &attribute)
		}}
	}
	return builtin{}
}

// apply runs on item the filter or the test that the first argument names, with the other arguments.
func (c *call) apply(kind string, item ref) ref {
	inner := call{Renderer: c.Renderer, scope: c.scope, in: item, positional: c.positional[1:], named: maps.Clone(c.named)}
	c.spend(len(inner.positional) + len(inner.named))
	return inner.invoke(kind, c.text(c.positional[0]))
}

// itemsIfAny returns the items of the input. Jinja's map and select take any false input as empty.
func (c *call) itemsIfAny() []ref {
	if !truthy(c.in) {
		return nil
	}
	return c.items(c.in)
}

func mapFilter(c *call) ref {
	items := c.itemsIfAny()
	if len(items) > 0 && len(c.positional) == 0 && !c.bindArguments([]string{"attribute", "default?"}) {
		failf("map takes the name of a filter, or an attribute")
	}
	for i, item := range items {
		if len(c.positional) > 0 {
			items[i] = c.apply(filterKind, item)
			continue
		}
		items[i] = c.attribute(item)
		if isUndefined(items[i]) && c.has("default") {
			items[i] = c.arg("default")
		}
	}
	return listOf(items)
}

// choose returns the items for which the test gives wanted. The test is of an
// item's attribute, unless that is nil.
func (c *call) choose(wanted bool, attribute *string) ref {
	return listOf(slices.DeleteFunc(c.itemsIfAny(), func(x ref) bool {
		if attribute != nil {
			x = c.path(x, *attribute)
		}
		if len(c.positional) > 0 {
			x = c.apply(testKind, x)
		}
		return truthy(x) != wanted
	}))
}

// attribute returns the part of item that the argument "attribute" names, or else all of it.
func (c *call) attribute(item ref) ref {
	if !c.has("attribute") {
		return item
	}
	return c.path(item, c.str(c.arg("attribute")))
}

func toList(c *call) ref {
	if c.in.names != nil {
		return c.in
	}
	items := c.items(c.in)
	for _, item := range items {
		defined(item)
	}
	return listOf(items)
}

// end returns the item at index, which is 0 or -1.
func (c *call) end(index int) ref {
	list := c.in
	if !isList(list) {
		list = toList(c)
	}
	if item, ok := c.item(list, wholeNumber(index)); ok {
		return item
	}
	return c.undefinedf("an item of an empty list")
}

func join(c *call) ref {
	sep := c.str(c.argOr("d", c.newText("")))
	return c.join(c.in, sep, func(item ref) string { return c.str(c.attribute(item)) })
}

func (r *Renderer) join(list ref, sep string, textOf func(ref) string) ref {
	var text strings.Builder
	for i, item := range r.items(list) {
		if i > 0 {
			r.write(&text, sep)
		}
		r.write(&text, textOf(item))
	}
	return ref{value: vardata.Unsafe(text.String())}
}

func reverse(c *call) ref {
	if isText(c.in) {
		return c.newText(reversed(c.text(c.in)))
	}
	items := c.items(c.in)
	slices.Reverse(items)
	return listOf(items)
}

// sortKey returns what item is compared by. Jinja ignores case unless it is asked not to.
func (c *call) sortKey(item ref) ref {
	key := c.attribute(item)
	if isText(key) && !c.flag("case_sensitive") {
		return ref{value: vardata.Unsafe(strings.ToLower(c.text(key)))}
	}
	return key
}

func sortFilter(c *call) ref {
	if c.has("attribute") && strings.Contains(c.str(c.arg("attribute")), ",") {
		unsupportedf("sort takes only one attribute")
	}
	items := c.items(c.in)
	slices.SortStableFunc(items, func(a, b ref) int {
		if c.flag("reverse") {
			a, b = b, a
		}
		a, b = c.sortKey(a), c.sortKey(b)
		// Values that have no order, such as nulls, still sort if they are equal.
		if !isText(a) && c.equal(a, b, 0) {
			return 0
		}
		return c.order(a, b, 0)
	})
	return listOf(items)
}

// extreme returns the first item that no other is less than, or greater than.
func (c *call) extreme(operator string) ref {
	items := c.items(c.in)
	if len(items) == 0 {
		return c.undefinedf("an item of an empty list")
	}
	best := items[0]
	for _, item := range items[1:] {
		if c.holds(operator, c.sortKey(item), c.sortKey(best)) {
			best = item
		}
	}
	return best
}

func sum(c *call) ref {
	total := c.argOr("start", wholeNumber(0))
	if isText(total) {
		failf("sum does not add text: use join")
	}
	for _, item := range c.items(c.in) {
		total = c.operate("+", total, c.attribute(item))
	}
	return total
}

// flatten appends to flat the items of list, which is inside depth others.
func (c *call) flatten(flat []ref, list ref, depth int) []ref {
	checkDepth(depth)
	skipNulls := truthy(c.argOr("skip_nulls", boolean(true)))
	for _, item := range c.items(list) {
		switch text, _ := asText(defined(item)); {
		case skipNulls && (item.value == nil || text == "None" || text == "null"):
		case isList(item) && depth < c.integerOr("levels", depth+1):
			flat = c.flatten(flat, item, depth+1)
		default:
			flat = append(flat, item)
		}
	}
	return flat
}
