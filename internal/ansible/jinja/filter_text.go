package jinja

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

// titleWord matches what Jinja's title filter takes for a word.
var titleWord = regexp.MustCompile(`[^-\s({\[<]+`)

var textFilters = map[string]builtin{
	"string":     onAnyScalar(func(s string) string { return s }),
	"lower":      onAnyScalar(strings.ToLower),
	"upper":      onAnyScalar(upper),
	"capitalize": onAnyScalar(capitalize),
	"title":      onAnyScalar(func(s string) string { return titleWord.ReplaceAllStringFunc(s, capitalize) }),
	"b64encode":  onAnyScalar(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
	"b64decode":  onAnyScalar(b64decode),
	"basename":   onText(func(s string) string { return s[strings.LastIndexByte(s, '/')+1:] }),
	"dirname":    onText(dirname),
	"expanduser": {"", expanduser},
	"path_join":  {"", pathJoin},
	"quote":      {"", quote},
	"split":      {"sep? maxsplit?", split},
	"format":     {"*", func(c *call) ref { return c.percentFormat(c.str(c.in), c.positional) }},
	"trim":       {"chars?", func(c *call) ref { return c.newText(strings.TrimFunc(c.str(c.in), c.stripped())) }},
	"replace": {"old new count?", func(c *call) ref {
		return c.replace(c.str(c.in), c.str(c.arg("old")), c.str(c.arg("new")))
	}},
}

// onAnyScalar makes a filter that first turns its input into text.
func onAnyScalar(change func(string) string) builtin {
	return builtin{"", func(c *call) ref { return c.newText(change(c.str(c.in))) }}
}

// onText makes a filter or a method whose input must be text.
func onText(change func(string) string) builtin {
	return builtin{"", func(c *call) ref { return c.newText(change(c.text(c.in))) }}
}

func upper(text string) string { return strings.ReplaceAll(strings.ToUpper(text), "ß", "SS") }

func capitalize(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return strings.ToTitle(text[:size]) + strings.ToLower(text[size:])
}

func b64decode(text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		unsupportedf("the input of b64decode is not base64")
	}
	return string(data)
}

func dirname(path string) string {
	dir := path[:strings.LastIndexByte(path, '/')+1]
	if trimmed := strings.TrimRight(dir, "/"); trimmed != "" {
		return trimmed
	}
	return dir
}

func expanduser(c *call) ref {
	rest, ok := strings.CutPrefix(c.text(c.in), "~")
	if !ok {
		return c.in
	}
	home, ok, err := c.Env("HOME")
	check(err)
	if !ok || rest != "" && rest[0] != '/' {
		unsupportedf("expanduser takes only the home directory in $HOME")
	}
	return c.newText(cmp.Or(strings.TrimRight(home, "/")+rest, "/"))
}

func pathJoin(c *call) ref {
	if isText(c.in) {
		return c.in
	}
	if !isList(c.in) || !truthy(c.in) {
		failf("path_join takes text, or a list of it")
	}
	var path strings.Builder
	for _, item := range c.items(c.in) {
		part := c.text(item)
		if strings.HasPrefix(part, "/") {
			path.Reset()
		} else if path.Len() > 0 && !strings.HasSuffix(path.String(), "/") {
			part = "/" + part
		}
		c.write(&path, part)
	}
	return ref{value: vardata.Unsafe(path.String())}
}

func quote(c *call) ref {
	text := ""
	if c.in.value != nil {
		text = c.str(c.in)
	}
	return c.newText(sshconfig.JoinArgs([]string{text}))
}

// stripped returns a test for the characters that the argument "chars" lists,
// or else for white space.
func (c *call) stripped() func(rune) bool {
	if !c.has("chars") {
		return unicode.IsSpace
	}
	chars := c.textArg("chars")
	return func(r rune) bool {
		c.spend(len(chars) / bytesPerStep)
		return strings.ContainsRune(chars, r)
	}
}

func (c *call) replace(text, old, replacement string) ref {
	count := strings.Count(text, old)
	if most := c.integerOr("count", -1); most >= 0 {
		count = min(count, most)
	}
	c.reserve(count, len(replacement))
	return c.newText(strings.Replace(text, old, replacement, count))
}

func split(c *call) ref { return c.textList(c.split(c.text(c.in), c.separator())) }

// rsplit splits the reversed text at the reversed separator.
func rsplit(c *call) ref {
	parts := c.split(reversed(c.text(c.in)), reversed(c.separator()))
	slices.Reverse(parts)
	for i, part := range parts {
		parts[i] = reversed(part)
	}
	return c.textList(parts)
}

// separator returns the argument "sep", or "" for runs of white space.
func (c *call) separator() string {
	sep := c.textOr("sep", "")
	if sep == "" && c.has("sep") {
		failf("a separator is empty")
	}
	return sep
}

func (c *call) split(text, sep string) []string {
	most := c.integerOr("maxsplit", -1)
	if most < 0 || most > MaxSteps {
		most = MaxSteps // a list of more fails in any case
	}
	if sep != "" {
		return strings.SplitN(text, sep, min(most, strings.Count(text, sep))+1)
	}
	var parts []string
	for {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		end := strings.IndexFunc(text, unicode.IsSpace)
		switch {
		case text == "":
			return parts
		case end < 0 || len(parts) == most:
			return append(parts, text)
		}
		parts, text = append(parts, text[:end]), text[end:]
	}
}

func reversed(text string) string {
	runes := []rune(text)
	slices.Reverse(runes)
	return string(runes)
}
