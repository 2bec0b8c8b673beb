package jinja

import (
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

var betweenDigits = regexp.MustCompile(`(\d)_(\d)`)

// maxBits bounds whole numbers, so that arithmetic takes constant time.
const maxBits = 256

// A number is Python's int if whole is set, and otherwise its float.
type number struct {
	whole *big.Int
	float float64
}

func newWhole(n *big.Int) number {
	if n.BitLen() > maxBits {
		failTooLarge()
	}
	f, _ := n.Float64()
	return number{n, f}
}

func failTooLarge() { unsupportedf("a number is too large") }

// asNumber returns x if it is a number. As in Python, a boolean is one.
func asNumber(x ref) (n number, ok bool) {
	switch v := x.value.(type) {
	case bool:
		if v {
			return newWhole(big.NewInt(1)), true
		}
		return newWhole(new(big.Int)), true
	case json.Number:
		if len(v) > maxBits {
			failTooLarge()
		}
		if strings.ContainsAny(string(v), ".eE") {
			n.float, _ = v.Float64()
			return n, true
		}
		if whole, ok := new(big.Int).SetString(string(v), 10); ok {
			return newWhole(whole), true
		}
	}
	return n, false
}

func numberOf(x ref) number {
	n, ok := asNumber(x)
	if !ok {
		failf("the template has %s where a number is needed", kind(x))
	}
	return n
}

// integer returns x, which must be a whole number. A huge one is clamped, since
// it is used as a count or an index.
func integer(x ref) int {
	n := numberOf(x)
	if n.whole == nil {
		failf("the template has a fraction where a whole number is needed")
	}
	return int(max(-math.MaxInt32, min(n.float, math.MaxInt32)))
}

func (n number) ref() ref {
	if n.whole != nil {
		return ref{value: json.Number(n.whole.String())}
	}
	if math.IsInf(n.float, 0) || math.IsNaN(n.float) {
		unsupportedf("a number is not finite")
	}
	return ref{value: vardata.Float(n.float)}
}

func (n number) negated() number {
	if n.whole != nil {
		return newWhole(new(big.Int).Neg(n.whole))
	}
	return number{float: -n.float}
}

// truncated returns n without its fraction.
func (n number) truncated() number {
	if n.whole != nil {
		return n
	}
	if math.IsInf(n.float, 0) || math.IsNaN(n.float) {
		unsupportedf("a number is not finite")
	}
	whole, _ := big.NewFloat(n.float).Int(nil)
	return newWhole(whole)
}

func (n number) compare(m number) int {
	if n.whole != nil && m.whole != nil {
		return n.whole.Cmp(m.whole)
	}
	return big.NewFloat(n.float).Cmp(big.NewFloat(m.float))
}

func arithmetic(operator string, a, b number) number {
	divides := operator == "/" || operator == "//" || operator == "%"
	if divides && b.float == 0 || operator == "**" && a.float == 0 && b.float < 0 {
		failf("the template divides by zero")
	}
	if a.whole == nil || b.whole == nil || operator == "/" || operator == "**" && b.float < 0 {
		return number{float: floatArithmetic(operator, a.float, b.float)}
	}
	return newWhole(wholeArithmetic(operator, a.whole, b.whole))
}

func wholeArithmetic(operator string, a, b *big.Int) *big.Int {
	z := new(big.Int)
	switch operator {
	case "+":
		return z.Add(a, b)
	case "-":
		return z.Sub(a, b)
	case "*":
		return z.Mul(a, b)
	case "**":
		if b.Cmp(big.NewInt(maxBits)) > 0 {
			failTooLarge()
		}
		return z.Exp(a, b, nil)
	}
	// Python rounds a quotient down, so that the remainder has the divisor's sign.
	quotient, remainder := z.QuoRem(a, b, new(big.Int))
	if remainder.Sign()*b.Sign() < 0 {
		quotient.Sub(quotient, big.NewInt(1))
		remainder.Add(remainder, b)
	}
	if operator == "%" {
		return remainder
	}
	return quotient
}

func floatArithmetic(operator string, a, b float64) float64 {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	case "**":
		return math.Pow(a, b)
	}
	remainder := math.Mod(a, b)
	if remainder != 0 && remainder < 0 != (b < 0) {
		remainder += b
	}
	if operator == "%" {
		return math.Copysign(remainder, b)
	}
	return math.Copysign(math.Round((a-remainder)/b), a/b)
}

// parseFloat reads text as Python's float does.
func parseFloat(text string) (n number, ok bool) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "_") {
		text = betweenDigits.ReplaceAllString(betweenDigits.ReplaceAllString(text, "$1$2"), "$1$2")
	}
	f, err := strconv.ParseFloat(text, 64)
	return number{float: f}, (err == nil || math.IsInf(f, 0)) && !strings.ContainsAny(text, "xX_")
}

// parseWhole reads text as Python's int does.
func parseWhole(text string, base int) (n number, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	if prefix, ok := map[int]string{2: "0b", 8: "0o", 16: "0x"}[base]; ok {
		text = strings.TrimPrefix(text, prefix)
	}
	if len(text) > maxBits && isDigits(text) {
		failTooLarge()
	}
	if len(text) > maxBits || base == 1 || base < 0 || base > 36 {
		return n, false
	}
	whole, ok := new(big.Int).SetString(text, base)
	if !ok {
		return n, false
	}
	return newWhole(whole), true
}
