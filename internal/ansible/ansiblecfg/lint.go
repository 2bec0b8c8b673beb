package ansiblecfg

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file finds mistakes that Ansible accepts silently. They are read as
// Ansible reads them, with a warning.

var hashComment = regexp.MustCompile(`\s#`)

func (r *reader) lintValue(s Setting) {
	problem := ""
	switch first, _ := utf8.DecodeRuneInString(s.Text); {
	case hashComment.MatchString(s.Text):
		problem = "has # in its value: start a comment after a value with a semicolon"
	case !utf8.ValidString(s.Text):
		problem = "is not in UTF-8: save the file as UTF-8"
	case strings.ContainsRune("“”‘’„", first):
		problem = "starts with a curly quote, which is part of its value"
	case strings.ContainsFunc(s.Text, isInvisible):
		problem = "has an invisible character in its value, such as a no-break space"
	default:
		return
	}
	r.Warnings = append(r.Warnings, s.Origin+" "+problem)
}

func isInvisible(r rune) bool { return !unicode.IsPrint(r) && r != '\t' && r != '\n' }

// lint warns of keys that would be used, if they were spelled or placed otherwise.
func (r *reader) lint() {
	sectionsOf, mainSections := map[string][]string{}, []string{"default", "defaults", "inventory", "sshconnection", "privilegeescalation"}
	for _, o := range options {
		for name := range strings.FieldsSeq(o.keys) {
			section, key, _ := strings.Cut(name, ".")
			if slices.Contains(mainSections, letters(section)) {
				sectionsOf[letters(key)] = append(sectionsOf[letters(key)], name)
			}
		}
	}
	for _, e := range r.file.entries {
		meant := sectionsOf[letters(e.key)]
		isRead := slices.ContainsFunc(meant, func(name string) bool { return r.file.get(name) == e })
		if meant != nil && !isRead && e.section != inheritedSection && slices.Contains(mainSections, letters(e.section)) {
			section, key, _ := strings.Cut(meant[0], ".")
			r.warnf(e.line, "this setting has no effect: Ansible reads %s in [%s]", key, section)
		}
		for _, line := range e.lines[1:] {
			if key, _, found := strings.Cut(line, "="); found && sectionsOf[letters(key)] != nil {
				r.warnf(e.line, "a setting below is indented, which makes it part of this one's value")
			}
		}
	}
}

func (r *reader) warnf(line int, format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf("%s:%d: ", r.Name, line)+fmt.Sprintf(format, args...))
}

// letters returns the letters of name in lower case, so that near spellings compare equal.
func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}
