package jinja

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// This file has Jinja's tests, as in "x is defined".

var (
	versionPart = regexp.MustCompile(`\d+|[a-z]+|[^.\da-z]+`)

	// comparisonNames gives the operator that each name stands for.
	comparisonNames = map[string]string{
		"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
		"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
		">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
	}
)

var tests = map[string]builtin{
	"defined":   is(func(x ref) bool { return !isUndefined(x) }),
	"undefined": is(isUndefined),
	"none":      is(func(x ref) bool { return x.value == nil }),
	"true":      is(func(x ref) bool { return x.value == true }),
	"false":     is(func(x ref) bool { return x.value == false }),
	"boolean":   is(func(x ref) bool { return x.value == true || x.value == false }),
	"truthy":    is(truthy),
	"falsy":     is(func(x ref) bool { return !truthy(x) }),
	"string":    is(isText),
	"mapping":   is(isMapping),
	"sequence":  is(isCollection),
	"iterable":  is(isCollection),
	"number":    is(isNumber),
	"integer":   is(func(x ref) bool { return isNumeral(x) && numberOf(x).whole != nil }),
	"float":     is(func(x ref) bool { return isNumeral(x) && numberOf(x).whole == nil }),
	"even":      is(func(x ref) bool { return remainder(x, wholeNumber(2)) == 0 }),
	"odd":       is(func(x ref) bool { return remainder(x, wholeNumber(2)) == 1 }),

	"divisibleby": test("num", func(c *call) bool { return remainder(c.in, c.arg("num")) == 0 }),
	"contains":    test("value", func(c *call) bool { return c.contains(c.in, c.arg("value")) }),
	"subset":      test("b", func(c *call) bool { return c.includes(c.arg("b"), c.in) }),
	"superset":    test("b", func(c *call) bool { return c.includes(c.in, c.arg("b")) }),
	"any":         test("", func(c *call) bool { return slices.ContainsFunc(c.items(c.in), truthy) }),
	"all": test("", func(c *call) bool {
		return !slices.ContainsFunc(c.items(c.in), func(x ref) bool { return !truthy(x) })
	}),
	"match":   matches(`\A(?:`, `)`),
	"search":  matches("", ""),
	"regex":   matches("", ""),
	"version": test("version operator?", version),
}

func testNamed(name string) builtin {
	if operator, ok := comparisonNames[name]; ok {
		return test("other", func(c *call) bool { return c.holds(operator, c.in, c.arg("other")) })
	}
	return tests[name]
}

func test(params string, holds func(*call) bool) builtin {
	return builtin{params, func(c *call) ref { return boolean(holds(c)) }}
}

func is(holds func(ref) bool) builtin { return test("", func(c *call) bool { return holds(c.in) }) }

func matches(before, after string) builtin {
	return test("pattern ignorecase? multiline?", func(c *call) bool { return c.search(before, after, 1).matches != nil })
}

func isCollection(x ref) bool { return isSequence(x) || isMapping(x) }

func isNumber(x ref) bool {
	_, ok := asNumber(x)
	return ok
}

// isNumeral is isNumber without the booleans.
func isNumeral(x ref) bool {
	_, ok := x.value.(json.Number)
	return ok
}

func remainder(a, b ref) float64 { return arithmetic("%", numberOf(a), numberOf(b)).float }

// includes reports whether whole has every item of part.
func (r *Renderer) includes(whole, part ref) bool {
	all := r.setOf(whole)
	return !slices.ContainsFunc(r.items(part), func(x ref) bool { return !all.has(r, hashable(x)) })
}

// version compares as Python's LooseVersion does: by runs of digits and of letters.
func version(c *call) bool {
	var versions [2]ref
	for i, x := range [2]ref{c.in, c.arg("version")} {
		if !truthy(x) {
			failf("a version is empty")
		}
		var parts []ref
		c.spend(len(c.str(x)))
		for _, part := range versionPart.FindAllString(c.str(x), -1) {
			if isDigits(part) {
				parts = append(parts, ref{value: json.Number(part)})
			} else {
				parts = append(parts, c.newText(part))
			}
		}
		versions[i] = listOf(parts)
	}
	name := c.textOr("operator", "eq")
	operator := comparisonNames[strings.Replace(name, "<>", "!=", 1)]
	if name == "=" {
		operator = "=="
	}
	if operator == "" || operator == "in" {
		failf("the operator of a version test is unknown")
	}
	return c.holds(operator, versions[0], versions[1])
}
