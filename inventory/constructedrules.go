package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// errKeyType fails the load even without strict, as it does in Ansible.
var errKeyType = errors.New("the key of a keyed group must give text, a mapping or a list of text: add | string")

// constructedRules is the content of a file of the constructed plugin.
type constructedRules struct {
	compose, conditions *vardata.Map // by the name of the variable, and of the group
	keyed               []keyedGroup

	strict, useVarsFiles, useExtraVars bool
}

// A keyedGroup is one item of keyed_groups.
type keyedGroup struct {
	line        int
	key, parent any // an expression, and a template
	// start is the prefix with its separator.
	start, separator  string
	defaultValue      *string
	trailingSeparator bool
}

func (l *loader) readConstructedRules(top *vardata.Map) (constructedRules, error) {
	var rules constructedRules
	var keyed []any
	leadingSeparator := true
	switches := map[string]*bool{
		"strict": &rules.strict, "use_vars_plugins": &rules.useVarsFiles,
		"use_extra_vars": &rules.useExtraVars, "leading_separator": &leadingSeparator,
	}
	for _, e := range top.Entries() {
		l.at.line = int(e.Line)
		ok, want := true, "a mapping"
		switch {
		case e.Key == "plugin", e.Value == nil:
		case e.Key == "compose":
			rules.compose, ok = e.Value.(*vardata.Map)
			l.prepareVars(rules.compose)
		case e.Key == "groups":
			rules.conditions, ok = e.Value.(*vardata.Map)
		case e.Key == "keyed_groups":
			keyed, ok = e.Value.([]any)
			want = "a list"
		case switches[e.Key] != nil:
			text, _ := vardata.Text(e.Value)
			*switches[e.Key], ok = parseBoolean(text)
			want = "true or false"
		default:
			l.warn("skipped %q: the constructed plugin has no such option", e.Key)
		}
		if !ok {
			return rules, fmt.Errorf("%s must be %s, not %s", e.Key, want, vardata.Kind(e.Value))
		}
	}
	for _, item := range keyed {
		rule, err := l.readKeyedGroup(item, leadingSeparator)
		if err != nil {
			return rules, err
		}
		rules.keyed = append(rules.keyed, rule)
	}
	return rules, nil
}

func (l *loader) readKeyedGroup(item any, leadingSeparator bool) (keyedGroup, error) {
	m, _ := item.(*vardata.Map)
	rule := keyedGroup{separator: "_", trailingSeparator: true}
	prefix, hasTrailing := "", false
	for _, e := range m.Entries() {
		l.at.line = int(e.Line)
		switch text, _ := vardata.Text(e.Value); {
		case e.Value == nil:
		case e.Key == "key":
			rule.key, rule.line = e.Value, int(e.Line)
		case e.Key == "parent_group":
			rule.parent = e.Value
		case e.Key == "prefix":
			prefix = text
		case e.Key == "separator":
			rule.separator = text
		case e.Key == "default_value":
			rule.defaultValue = &text
		case e.Key == "trailing_separator":
			rule.trailingSeparator, hasTrailing = e.Value != false, true
		default:
			l.warn("skipped %q: a keyed group has no such option", e.Key)
		}
	}
	switch {
	case rule.key == nil:
		return rule, errors.New("each item of keyed_groups must be a mapping with a key")
	case hasTrailing && rule.defaultValue != nil:
		return rule, errors.New("default_value and trailing_separator exclude each other")
	case prefix != "" || leadingSeparator:
		rule.start = prefix + rule.separator
	}
	return rule, nil
}

// groupNames returns the names of the groups for the value of the key.
func (k keyedGroup) groupNames(key any) (names []string, err error) {
	switch v := key.(type) {
	case []any:
		names, err = k.itemNames(v)
	case *vardata.Map:
		names, err = k.entryNames(v)
	default:
		_, isText := v.(string)
		_, isUnsafe := v.(vardata.Unsafe)
		switch {
		case !vardata.Truthy(v) && (k.defaultValue == nil || !isBlank(v)):
			return nil, errors.New("the key of a keyed group is empty")
		case vardata.Truthy(v) && !isText && !isUnsafe:
			return nil, errKeyType
		}
		names, err = k.itemNames([]any{v})
	}
	for i, name := range names {
		names[i] = k.start + name
	}
	return names, err
}

// isBlank reports whether v is null or empty text, which default_value replaces.
func isBlank(v any) bool { return v == nil || v == "" || v == vardata.Unsafe("") }

func (k keyedGroup) itemNames(items []any) (names []string, err error) {
	for _, item := range items {
		name, scalar := vardata.Text(item)
		switch {
		case !scalar:
			return nil, errKeyType
		case isBlank(item) && k.defaultValue != nil:
			name = *k.defaultValue
		case item == nil:
			name = "None"
		}
		names = append(names, name)
	}
	return names, nil
}

func (k keyedGroup) entryNames(m *vardata.Map) (names []string, err error) {
	for _, e := range m.Entries() {
		value, err := k.itemNames([]any{e.Value})
		if err != nil {
			return nil, err
		}
		parts := slices.Insert(value, 0, e.Key)
		if isBlank(e.Value) && !k.trailingSeparator {
			parts = parts[:1]
		}
		names = append(names, strings.Join(parts, k.separator))
	}
	return names, nil
}
