package jinja

import (
	"slices"
	"strings"
	"unicode/utf8"
)

var textMethods = map[string]builtin{
	"lower":        onText(strings.ToLower),
	"upper":        onText(upper),
	"capitalize":   onText(capitalize),
	"strip":        stripper(strings.TrimFunc),
	"lstrip":       stripper(strings.TrimLeftFunc),
	"rstrip":       stripper(strings.TrimRightFunc),
	"startswith":   affixTest(strings.HasPrefix),
	"endswith":     affixTest(strings.HasSuffix),
	"removeprefix": affixRemover(strings.TrimPrefix),
	"removesuffix": affixRemover(strings.TrimSuffix),
	"partition":    {"sep", func(c *call) ref { return c.partition(strings.Index, 0) }},
	"rpartition":   {"sep", func(c *call) ref { return c.partition(strings.LastIndex, 2) }},
	"split":        {"sep? maxsplit?", split},
	"rsplit":       {"sep? maxsplit?", rsplit},
	"format":       {"* **", braceFormat},
	"find":         {"sub", find},
	"isdigit":      test("", func(c *call) bool { return isDigits(c.text(c.in)) }),
	"zfill":        {"width", func(c *call) ref { return c.newText(c.pad(c.text(c.in), '0', integer(c.arg("width")))) }},
	"count":        {"sub", func(c *call) ref { return wholeNumber(strings.Count(c.text(c.in), c.textArg("sub"))) }},
	"join":         {"items", func(c *call) ref { return c.join(c.arg("items"), c.text(c.in), c.text) }},
	"replace":      {"old new count?", func(c *call) ref { return c.replace(c.text(c.in), c.textArg("old"), c.textArg("new")) }},
}

var listMethods = map[string]builtin{
	"index": {"value", func(c *call) ref {
		i := c.index(c.in, c.arg("value"))
		if i < 0 {
			failf("index does not find its value in the list")
		}
		return wholeNumber(i)
	}},
}

var mappingMethods = map[string]builtin{
	"get": {"key default?", func(c *call) ref {
		if item, ok := c.item(c.in, hashable(c.arg("key"))); ok {
			return item
		}
		return c.arg("default")
	}},
	"keys":   entryLister(func(key, _ ref) ref { return key }),
	"values": entryLister(func(_, value ref) ref { return value }),
	"items":  entryLister(func(key, value ref) ref { return listOf([]ref{key, value}) }),
}

// methodNamed returns a method of the input.
func (c *call) methodNamed(name string) builtin {
	switch {
	case isText(c.in):
		return textMethods[name]
	case isList(c.in):
		return listMethods[name]
	case isMapping(c.in):
		return mappingMethods[name]
	case textMethods[name].run != nil, mappingMethods[name].run != nil, listMethods[name].run != nil:
		// As in Ansible, this is an attribute that the value does not have.
		return builtin{"* **", func(c *call) ref { return c.undefinedf("the method %q of %s", name, kind(c.in)) }}
	}
	return builtin{}
}

func stripper(trim func(string, func(rune) bool) string) builtin {
	return builtin{"chars?", func(c *call) ref { return c.newText(trim(c.text(c.in), c.stripped())) }}
}

// affixTest makes a method that takes one affix, or a tuple of them.
func affixTest(has func(text, affix string) bool) builtin {
	return test("affix", func(c *call) bool {
		text, affixes := c.text(c.in), []ref{c.arg("affix")}
		if isList(affixes[0]) {
			affixes = c.items(affixes[0])
		}
		return slices.ContainsFunc(affixes, func(affix ref) bool { return has(text, c.text(affix)) })
	})
}

func affixRemover(trim func(text, affix string) string) builtin {
	return builtin{"affix", func(c *call) ref { return c.newText(trim(c.text(c.in), c.textArg("affix"))) }}
}

// partition returns the text before the separator, the separator and the rest. If
// index finds none, all of the text is the part at position whole.
func (c *call) partition(index func(text, sep string) int, whole int) ref {
	text, sep := c.text(c.in), c.textArg("sep")
	i := index(text, c.separator())
	if i >= 0 {
		return c.textList([]string{text[:i], sep, text[i+len(sep):]})
	}
	parts := make([]string, 3)
	parts[whole] = text
	return c.textList(parts)
}

func find(c *call) ref {
	before, _, found := strings.Cut(c.text(c.in), c.textArg("sub"))
	if !found {
		return wholeNumber(-1)
	}
	return wholeNumber(utf8.RuneCountInString(before))
}

func entryLister(itemOf func(key, value ref) ref) builtin {
	return builtin{"", func(c *call) ref {
		var items []ref
		for _, e := range c.entries(c.in) {
			items = append(items, itemOf(keyOf(e), ref{value: e.Value}))
		}
		return listOf(items)
	}}
}
