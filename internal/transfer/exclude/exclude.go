// Package exclude matches paths against the patterns of rsync's --exclude.
//
// The glob libraries differ from rsync in what ** and braces mean, and in where a
// pattern is anchored, so a pattern is translated to a regular expression instead.
package exclude

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A List is compiled patterns. The zero List matches nothing.
type List []pattern

type pattern struct {
	path     *regexp.Regexp
	dirsOnly bool
}

// Compile returns the List of patterns, or an error that names the first bad one.
func Compile(patterns []string) (List, error) {
	var list List
	for _, text := range patterns {
		forms := []string{text}
		if dir, ok := strings.CutSuffix(text, "/***"); ok && dir != "" {
			forms = []string{dir + "/", dir + "/**"}
		}
		for _, form := range forms {
			p, err := compile(form)
			if err != nil {
				return nil, fmt.Errorf("the Exclude pattern %q %w", text, err)
			}
			list = append(list, p)
		}
	}
	return list, nil
}

// Match reports whether a pattern matches path, which is relative to the top of the tree.
func (l List) Match(path string, isDir bool) bool {
	for _, p := range l {
		if (isDir || !p.dirsOnly) && p.path.MatchString(path) {
			return true
		}
	}
	return false
}

func compile(text string) (pattern, error) {
	text, dirsOnly := strings.CutSuffix(text, "/")
	text, anchored := strings.CutPrefix(text, "/")
	switch {
	case text == "":
		return pattern{}, errors.New("names nothing")
	case !utf8.ValidString(text):
		return pattern{}, errors.New("is not UTF-8")
	case strings.HasPrefix(text, "./"):
		return pattern{}, errors.New("would never match: write /name for a name at the top of the tree")
	}
	start := `(?s)^`
	if !anchored {
		start, text = `(?s)(^|/)`, strings.TrimPrefix(text, "**/")
	}
	body, err := translate(text)
	if err != nil {
		return pattern{}, err
	}
	path, err := regexp.Compile(start + body + "$")
	if err != nil {
		return pattern{}, errors.New("has a bad range or class between [ and ]")
	}
	return pattern{path, dirsOnly}, nil
}

// token matches one piece of a glob: stars, a set, an escaped character or a character.
var token = regexp.MustCompile(`(?s)\*+|\[[!^]?\]?(?:\[:[a-z]+:\]|\\.|[^\]\\])*\]|\\.|.`)

// translate returns the regular expression for a glob.
func translate(glob string) (string, error) {
	if !strings.ContainsAny(glob, "*?[") {
		return regexp.QuoteMeta(glob), nil // in rsync a backslash escapes only beside a wildcard
	}
	var out strings.Builder
	for _, piece := range token.FindAllString(glob, -1) {
		switch {
		case piece == "*":
			out.WriteString(`[^/]*`)
		case piece == "?":
			out.WriteString(`[^/]`)
		case piece == "[", piece == "[]", piece == "[!]", piece == "[^]":
			return "", errors.New("has a [ with no ]")
		case piece[0] == '*':
			out.WriteString(`.*`)
		case piece[0] == '[':
			out.WriteString(translateSet(piece[1 : len(piece)-1]))
		default:
			out.WriteString(regexp.QuoteMeta(unescape(piece)))
		}
	}
	return out.String(), nil
}

// member matches one piece of a set: a class, an escaped character or a character.
var member = regexp.MustCompile(`(?s)\[:[a-z]+:\]|\\.|.`)

// translateSet returns the regular expression for what stands between [ and ].
func translateSet(set string) string {
	start, end := "[", "]"
	if set[0] == '!' || set[0] == '^' {
		start, set = "[^/", set[1:]
	}
	pieces := member.FindAllString(set, -1)
	for i, piece := range pieces {
		isRange := piece == "-" && i > 0 && i < len(pieces)-1
		if !isRange && !strings.HasPrefix(piece, "[:") {
			r, _ := utf8.DecodeRuneInString(unescape(piece))
			pieces[i] = fmt.Sprintf(`\x{%x}`, r)
		}
	}
	return start + strings.Join(pieces, "") + end
}

func unescape(piece string) string {
	if len(piece) > 1 {
		return strings.TrimPrefix(piece, `\`)
	}
	return piece
}
