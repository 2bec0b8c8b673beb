package jinja

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

const (
	maxPatternBytes = 4096
	maxPatternSize  = 5000 // instructions, once repeats are written out
)

var (
	// pythonSyntax rewrites the two spellings that Python has and Go lacks. An
	// escaped backslash or brace is neither.
	pythonSyntax = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\Z`, `\z`, `{,`, `{0,`)
	// replacementEscape matches a backslash and what it introduces.
	replacementEscape = regexp.MustCompile(`(?s)\\(g<\w+>|\d\d?|.|$)`)
	perlClass         = regexp.MustCompile(`(?i)\\[bdsw]`)
	specialInPattern  = regexp.MustCompile(`[][(){}?*+|^$\\.&~#\s\v-]`)

	errPattern = unsupportedError("a regular expression is wrong, too large, or uses lookaround or a backreference")
)

var regexFilters = map[string]builtin{
	"regex_replace": {"pattern replacement? ignorecase? multiline? count?", regexReplace},
	"regex_search":  {"pattern * ignorecase? multiline?", regexSearch},
	"regex_findall": {"pattern multiline? ignorecase?", regexFindAll},
	"regex_escape":  onAnyScalar(func(s string) string { return specialInPattern.ReplaceAllString(s, `\$0`) }),
}

// GoSyntax rewrites a regular expression of Python's for package regexp.
func GoSyntax(expr string) string { return pythonSyntax.Replace(expr) }

// A pattern is a compiled regular expression. Its Regexp is nil if it cannot be used.
type pattern struct {
	*regexp.Regexp
	size int
}

func compilePattern(expr string) *pattern {
	if len(expr) > maxPatternBytes {
		return new(pattern)
	}
	expr = GoSyntax(expr)
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return new(pattern)
	}
	p := &pattern{size: sizeOf(tree)}
	if p.size <= maxPatternSize {
		p.Regexp, _ = regexp.Compile(expr)
	}
	return p
}

// sizeOf estimates how many instructions re compiles to.
func sizeOf(re *syntax.Regexp) int {
	size := 1 + len(re.Rune)
	for _, sub := range re.Sub {
		size += sizeOf(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return min(size, maxPatternSize+1)
}

// A search is the matches of a pattern in a call's input.
type search struct {
	*pattern
	text    string
	matches [][]int
}

// search finds up to most matches, or all if most is 0. The argument "pattern"
// goes between before and after.
func (c *call) search(before, after string, most int) search {
	flags := ""
	if c.flag("ignorecase") {
		flags += "(?i)"
	}
	if c.flag("multiline") {
		flags += "(?m)"
	}
	s := search{pattern: c.Cache.pattern(flags + before + c.textArg("pattern") + after), text: c.str(c.in)}
	if s.Regexp == nil {
		fail(errPattern)
	}
	if s.differsFromPython() {
		unsupportedf(`a regular expression uses a class such as \w on text that is not ASCII, or $ on text that ends in a newline`)
	}
	// Each match may read all of the text, once for each instruction.
	cost := int(min(int64(s.size)*int64(len(s.text)+1)/bytesPerStep+1, MaxSteps+1))
	c.spend(cost + s.size/4)
	if affordable := MaxSteps/cost + 1; most <= 0 || most > affordable {
		most = affordable
	}
	s.matches = s.FindAllStringSubmatchIndex(s.text, most)
	c.spend(cost * len(s.matches))
	return s
}

// differsFromPython reports whether Python could match otherwise: its classes
// cover all of Unicode, and its $ matches before a last newline too.
func (s search) differsFromPython() bool {
	isASCII := utf8.RuneCountInString(s.text) == len(s.text)
	return !isASCII && perlClass.MatchString(s.String()) ||
		strings.HasSuffix(s.text, "\n") && strings.Contains(s.String(), "$") && !strings.Contains(s.String(), "(?m)")
}

// group returns the text of a group, which is given by its number or its name.
func (s search) group(match []int, name string) (text string, matched bool) {
	i, err := strconv.Atoi(name)
	if err != nil {
		i = s.SubexpIndex(name)
	}
	if i < 0 || i > s.NumSubexp() {
		failf("a regular expression lacks the group that is asked for")
	}
	if match[2*i] < 0 {
		return "", false
	}
	return s.text[match[2*i]:match[2*i+1]], true
}

// groupName returns the group that \1 or \g<name> refers to, or else "".
func groupName(escape string) string {
	name := strings.TrimPrefix(escape, `\`)
	if name, ok := strings.CutPrefix(name, "g<"); ok {
		return strings.TrimSuffix(name, ">")
	}
	if isDigits(name) && name != escape {
		return name
	}
	return ""
}

// findAll is search for every match. Python also finds an empty match directly after
// another match, which Go leaves out: ('.*', 'x') replaces twice. findAll adds those.
func (c *call) findAll(most int) search {
	s := c.search("", "", most)
	var all [][]int
	for i, m := range s.matches {
		all = append(all, m)
		end := m[1]
		if m[0] == end || i+1 < len(s.matches) && s.matches[i+1][0] == end {
			continue
		}
		if empty := c.emptyMatchAt(s, end); empty != nil {
			all = append(all, empty)
		}
	}
	if most > 0 && len(all) > most {
		all = all[:most]
	}
	s.matches = all
	return s
}

// emptyMatchAt returns the match at offset, which is past the start of the text, if it is
// empty. The character before offset is searched too, so that ^ and \b see it.
func (c *call) emptyMatchAt(s search, offset int) []int {
	_, size := utf8.DecodeLastRuneInString(s.text[:offset])
	p := c.Cache.pattern(`\A(?s:.)(?:` + s.String() + `)`)
	if p.Regexp == nil {
		fail(errPattern)
	}
	c.spend(p.size / 4)
	m := p.FindStringSubmatchIndex(s.text[offset-size:])
	if m == nil || m[1] != size {
		return nil
	}
	for i := range m {
		if m[i] >= 0 {
			m[i] = offset
		}
	}
	return m
}

func regexReplace(c *call) ref {
	s, replacement := c.findAll(c.integerOr("count", 0)), c.textOr("replacement", "")
	c.spend(len(replacement) / 4)
	for _, escape := range replacementEscape.FindAllString(replacement, -1) {
		s.expand(make([]int, 2*s.NumSubexp()+2), escape) // a wrong escape fails even if nothing matches
	}
	if c.integerOr("count", 0) < 0 {
		s.matches = nil
	}
	var out strings.Builder
	end := 0
	for _, m := range s.matches {
		c.write(&out, s.text[end:m[0]])
		c.spend(len(replacement) / 4)
		c.reserve(strings.Count(replacement, `\`), m[1]-m[0])
		c.write(&out, replacementEscape.ReplaceAllStringFunc(replacement, func(escape string) string { return s.expand(m, escape) }))
		end = m[1]
	}
	c.write(&out, s.text[end:])
	return ref{value: vardata.Unsafe(out.String())}
}

// expand returns what one escape of a replacement stands for.
func (s search) expand(match []int, escape string) string {
	if name := groupName(escape); name != "" && escape[1] != '0' {
		text, _ := s.group(match, name)
		return text
	}
	if i := strings.Index(`\nrt`, escape[1:]); len(escape) == 2 && i >= 0 {
		return "\\\n\r\t"[i : i+1]
	}
	if len(escape) == 1 || isWordRune(rune(escape[1])) {
		unsupportedf("a replacement has an escape that is not supported")
	}
	return escape
}

func regexSearch(c *call) ref {
	s := c.search("", "", 1)
	if s.matches == nil {
		return ref{}
	}
	if len(c.positional) == 0 {
		whole, _ := s.group(s.matches[0], "0")
		return c.newText(whole)
	}
	groups := make([]ref, len(c.positional))
	for i, escape := range c.positional {
		if text, matched := s.group(s.matches[0], groupName(c.text(escape))); matched {
			groups[i] = c.newText(text)
		}
	}
	return listOf(groups)
}

func regexFindAll(c *call) ref {
	s := c.findAll(0)
	var found []ref
	for _, m := range s.matches {
		var groups []string
		for i := min(1, s.NumSubexp()); i <= s.NumSubexp(); i++ {
			text, _ := s.group(m, strconv.Itoa(i))
			groups = append(groups, text)
		}
		if len(groups) == 1 {
			found = append(found, c.newText(groups[0]))
		} else {
			found = append(found, c.textList(groups))
		}
	}
	return listOf(found)
}
