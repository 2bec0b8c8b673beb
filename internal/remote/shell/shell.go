package shell

import "strings"

const (
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	digits  = "0123456789"
)

// IsName reports whether s can name a shell variable.
func IsName(s string) bool {
	return s != "" && strings.Contains(letters, s[:1]) && strings.Trim(s, letters+digits) == ""
}

// Quote returns s as one word, in single quotes unless it is plain. s must not
// hold a NUL byte.
func Quote(s string) string {
	if s != "" && strings.Trim(s, letters+digits+"%+,-./:@") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Join quotes each of words, and joins them with spaces.
func Join(words []string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		quoted[i] = Quote(w)
	}
	if len(words) > 0 && isReserved(words[0]) {
		quoted[0] = "'" + words[0] + "'"
	}
	return strings.Join(quoted, " ")
}

// isReserved reports whether some shell takes word for syntax at the start of a command.
func isReserved(word string) bool {
	switch word {
	case "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in", "select", "then", "time", "until", "while":
		return true
	}
	return false
}

// Script returns the text of a script without its comment lines, blank lines and
// indentation, which a host would only have to read and skip. The script must
// have no here-document or quoted string that spans lines.
func Script(source string) string {
	var lines []string
	for line := range strings.Lines(source) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}
