package vardata

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxDigits is Python's own bound on the length of an integer. Converting a
// longer one takes quadratic time.
const maxDigits = 4300

// The plain scalars of YAML 1.1, which Ansible speaks and the YAML library
// mostly does not: there 0644 is octal, 22:22 is in base 60 and 1e3 is text.
var (
	intPattern   = regexp.MustCompile(`^[-+]?(0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*)$`)
	floatPattern = regexp.MustCompile(`^(([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?` +
		`|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	timePattern = regexp.MustCompile(`^(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]|[ \t]+)(\d\d?):(\d\d):(\d\d)(?:\.(\d*))?` +
		`(?:[ \t]*(Z|([-+])(\d\d?)(?::(\d\d))?))?$`)
	datePattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)
)

var (
	errTag    = errors.New("unknown tag: quote a value that starts with an exclamation mark")
	errNumber = errors.New("not a valid number: quote it if it is text")
	errDate   = errors.New("not a valid date: quote it if it is text")
)

// scalar types a YAML scalar. plain says that it has no quotes and no tag.
func scalar(text, tag string, plain bool) (any, error) {
	switch tag {
	case "":
		if !plain {
			return text, nil
		}
		return implicit(text)
	case "!unsafe":
		return implicit(text)
	case "!vault", "!vault-encrypted":
		return Vault(text), nil
	case "!!str", "!!python/unicode", "!!merge":
		return text, nil
	case "!!null":
		return nil, nil
	case "!!int":
		return yamlInt(text)
	case "!!float":
		return yamlFloat(text)
	case "!!timestamp":
		return timestamp(text)
	case "!!bool":
		v, _ := implicit(strings.ToLower(text))
		if _, ok := v.(bool); !ok {
			return nil, errors.New("not a valid boolean")
		}
		return v, nil
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
		return Unsafe(data), err
	}
	return nil, errTag
}

func implicit(text string) (any, error) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, nil
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, nil
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, nil
	}
	switch {
	case strings.IndexByte("+-.0123456789", text[0]) < 0, strings.Count(text, ".") > 1:
		return text, nil
	case isDecimal(text):
		return json.Number(text), nil
	case intPattern.MatchString(text):
		return yamlInt(text)
	case floatPattern.MatchString(text):
		return yamlFloat(text)
	case datePattern.MatchString(text), timePattern.MatchString(text):
		return timestamp(text)
	}
	return text, nil
}

// isDecimal reports whether text is a natural number as Python prints it.
func isDecimal(text string) bool {
	return text == "0" || text != "" && text[0] != '0' && strings.Trim(text, "0123456789") == ""
}

func cutSign(text string) (rest string, negative bool) {
	if rest, ok := strings.CutPrefix(text, "-"); ok {
		return rest, true
	}
	return strings.TrimPrefix(text, "+"), false
}

func yamlInt(text string) (any, error) {
	text, negative := cutSign(strings.ReplaceAll(text, "_", ""))
	if len(text) > maxDigits {
		return nil, errNumber
	}
	base := 0
	if strings.Contains(text, ":") {
		base = 10
	}
	sum := new(big.Int)
	for part := range strings.SplitSeq(text, ":") {
		n, ok := new(big.Int).SetString(part, base)
		if !ok {
			return nil, errNumber
		}
		sum.Add(sum.Mul(sum, big.NewInt(60)), n)
	}
	if negative {
		sum.Neg(sum)
	}
	return json.Number(sum.String()), nil
}

func yamlFloat(text string) (any, error) {
	text, negative := cutSign(strings.ToLower(strings.ReplaceAll(text, "_", "")))
	if text == ".inf" || text == ".nan" {
		text = text[1:]
	}
	sum := 0.0
	for part := range strings.SplitSeq(text, ":") {
		f, err := strconv.ParseFloat(part, 64)
		if errors.Is(err, strconv.ErrSyntax) {
			return nil, errNumber
		}
		sum = sum*60 + f
	}
	if negative {
		sum = math.Copysign(sum, -1)
	}
	return Float(sum), nil
}

// timestamp returns a date or time in ISO 8601, as Python's isoformat does.
func timestamp(text string) (any, error) {
	if _, err := time.Parse(time.DateOnly, text); err == nil {
		return text, nil
	}
	m := timePattern.FindStringSubmatch(text)
	if m == nil {
		return nil, errDate
	}
	iso := fmt.Sprintf("%s-%02s-%02sT%02s:%s:%s", m[1], m[2], m[3], m[4], m[5], m[6])
	if _, err := time.Parse("2006-01-02T15:04:05", iso); err != nil {
		return nil, errDate
	}
	if micro := (m[7] + "000000")[:6]; micro != "000000" {
		iso += "." + micro
	}
	switch zone := fmt.Sprintf("%02s:%02s", m[10], m[11]); {
	case m[8] == "":
	case zone == "00:00":
		iso += "+" + zone
	default:
		iso += m[9] + zone
	}
	return iso, nil
}
