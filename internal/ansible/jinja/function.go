package jinja

import (
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

var functions = map[string]builtin{
	"lookup": {"plugin * **", lookup},
	"range":  {"first second? step?", rangeOf},
}

func lookup(c *call) ref {
	plugin := strings.TrimPrefix(c.textArg("plugin"), "ansible.builtin.")
	if plugin != "env" && plugin != "vars" {
		c.lacks("lookup", plugin)
	}
	if !c.bindArguments([]string{"plugin", "term", "*", "default?"}) || len(c.positional) > 0 {
		unsupportedf("the lookup %q takes one name, and a default", plugin)
	}
	name := c.textArg("term")
	if plugin == "vars" {
		return c.lookupVariable(name)
	}
	value, ok, err := c.Env(name)
	check(err)
	if !ok {
		return c.argOr("default", c.newText(""))
	}
	return ref{value: vardata.Unsafe(value)}
}

func (c *call) lookupVariable(name string) ref {
	if c.Mention != nil {
		c.Mention(name)
	}
	if v, ok := c.scope.Lookup(name); ok {
		return c.open(ref{value: v, scope: c.scope})
	}
	return c.argOr("default", c.undefinedf("the variable of a lookup"))
}

func rangeOf(c *call) ref {
	start, stop, step := 0, integer(c.arg("first")), c.integerOr("step", 1)
	if c.has("second") {
		start, stop = stop, integer(c.arg("second"))
	}
	if step == 0 {
		failf("the step of a range is zero")
	}
	if max(start, -start, stop, -stop, step, -step) > 1<<30 {
		failTooLarge()
	}
	items := []any{}
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		c.spend(1)
		items = append(items, vardata.Int(i))
	}
	return ref{value: items}
}
