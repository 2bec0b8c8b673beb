package jinja

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

var scalarFilters = map[string]builtin{
	"default":   {"default_value? boolean?", defaultFilter},
	"d":         {"default_value? boolean?", defaultFilter},
	"mandatory": {"msg?", mandatory},
	"ternary":   {"true_val false_val none_val?", ternary},
	"bool":      {"", toBool},
	"int":       {"default? base?", toInt},
	"float":     {"default?", toFloat},
	"abs":       {"", abs},
	"round":     {"precision? method?", round},
}

func defaultFilter(c *call) ref {
	if isUndefined(c.in) || c.flag("boolean") && !truthy(c.in) {
		return c.argOr("default_value", c.newText(""))
	}
	return c.in
}

func mandatory(c *call) ref {
	if isUndefined(c.in) {
		// The error does not match ErrUndefined, so that no default can replace the value.
		failf("%s, and is mandatory", c.in.value.(deferred).err.Error())
	}
	return c.in
}

func ternary(c *call) ref {
	switch {
	case c.in.value == nil && c.has("none_val"):
		return c.arg("none_val")
	case truthy(c.in):
		return c.arg("true_val")
	}
	return c.arg("false_val")
}

func toBool(c *call) ref {
	if n, ok := asNumber(c.in); ok {
		return boolean(n.float == 1)
	}
	if !isText(c.in) {
		return boolean(false)
	}
	text := strings.ToLower(c.text(c.in))
	return boolean(text == "yes" || text == "on" || text == "true" || text == "1")
}

func toInt(c *call) ref {
	n, ok := asNumber(c.in)
	if isText(c.in) {
		n, ok = parseWhole(c.text(c.in), c.integerOr("base", 10))
	}
	if isText(c.in) && !ok {
		n, ok = parseFloat(c.text(c.in))
	}
	if !ok {
		return c.argOr("default", wholeNumber(0))
	}
	return n.truncated().ref()
}

func toFloat(c *call) ref {
	n, ok := asNumber(c.in)
	if isText(c.in) {
		n, ok = parseFloat(c.text(c.in))
	}
	if !ok {
		return c.argOr("default", ref{value: json.Number("0.0")})
	}
	return number{float: n.float}.ref()
}

func abs(c *call) ref {
	n := numberOf(c.in)
	if math.Signbit(n.float) {
		n = n.negated()
	}
	return n.ref()
}

func round(c *call) ref {
	n, precision := numberOf(c.in), c.integerOr("precision", 0)
	if precision < 0 || precision > 15 {
		unsupportedf("round takes a precision from 0 to 15")
	}
	scale := math.Pow10(precision)
	// Python's ceil and floor give whole numbers, which have no negative zero. Adding 0 removes it.
	switch method := c.textOr("method", "common"); {
	case method == "ceil":
		return number{float: math.Ceil(n.float*scale)/scale + 0}.ref()
	case method == "floor":
		return number{float: math.Floor(n.float*scale)/scale + 0}.ref()
	case method != "common":
		failf("round's method is not common, ceil or floor")
	case n.whole == nil:
		n, _ = parseFloat(strconv.FormatFloat(n.float, 'f', precision, 64))
	}
	return n.ref()
}
