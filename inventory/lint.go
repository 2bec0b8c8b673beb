package inventory

import (
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// This file finds editing and pasting mistakes that Ansible accepts silently. They
// get a warning, which never quotes the line: it may hold a password.

// hasInvisible reports whether name has an unprintable character or invalid UTF-8.
func hasInvisible(name string) bool {
	return strings.ContainsFunc(name, func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) })
}

// lintVariable says what looks mistaken in a variable, if anything.
func lintVariable(e vardata.Entry) string {
	const prefix = "ansible_"
	if hasInvisible(e.Key) {
		return "a variable's name has an invisible character, such as a no-break space"
	}
	if len(e.Key) < len(prefix) || !strings.EqualFold(e.Key[:len(prefix)], prefix) {
		return ""
	}
	if strings.ContainsFunc(e.Key, unicode.IsUpper) {
		return "a variable's name has capitals: the ansible_ settings are in lower case"
	}
	text, _ := e.Value.(string)
	if first, _ := utf8.DecodeRuneInString(text); strings.ContainsRune("“”‘’„", first) {
		return "a setting starts with a curly quote, which is part of its value: use \" or '"
	}
	return ""
}

var unquotedDrivePath = regexp.MustCompile(`=[A-Za-z]:\\[^\\]`)

// lintHostLine says what looks mistaken in the variables on a host's line of an INI
// file, if anything.
func lintHostLine(line string) string {
	_, vars, _ := strings.Cut(line, "=")
	switch {
	case strings.Contains(vars, "\u00a0"):
		return "the line has a no-break space, which does not separate variables"
	case !utf8.ValidString(vars):
		return notUTF8
	case strings.Contains(vars, `\`) && unquotedDrivePath.MatchString(line):
		return "the backslashes of a Windows path are dropped: write it with / instead"
	}
	return ""
}

const notUTF8 = "a value is not in UTF-8: save the file as UTF-8"

// isMisnamed reports whether a file of variables is skipped only because its
// extension has capitals, or because Notepad has added .txt to it.
func isMisnamed(file string) bool {
	lower := strings.ToLower(file)
	meant := filepath.Ext(strings.TrimSuffix(lower, ".txt"))
	return meant != "" && isYAMLExt(meant) && !isYAMLExt(filepath.Ext(file)) && !isHiddenOrBackup(file)
}

func (l *loader) warnOfMisnamed(file string) {
	l.at = position{file: file}
	l.warn("skipped: the name must end in .yml, .yaml or .json, in lower case")
}
