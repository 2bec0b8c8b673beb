package shell

import (
	"strings"
	"unicode/utf8"
)

// Lines that a script reads hold printable ASCII alone: some shells' read mangles
// other bytes, depending on the locale.

// maxFormat is how many bytes one printf is given. Where printf is a program, an
// argument has to be under 128 KiB.
const maxFormat = 16 << 10

// Word returns s as one word of sh, in printable ASCII. It needs $nl to hold a
// newline, and costs the host a fork only if s has other bytes that are not printable.
func Word(s string) string {
	body := strings.TrimRight(s, "\n") // which $(…) would drop
	tail := strings.Repeat(`"$nl"`, len(s)-len(body))
	switch {
	case !strings.ContainsFunc(body, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }):
		return strings.ReplaceAll(Quote(body), "\n", `'"$nl"'`) + tail
	case len(body) <= maxFormat:
		return `"$(printf '` + Format([]byte(body)) + `')"` + tail
	}
	cut := maxFormat
	for cut > maxFormat-utf8.UTFMax && !utf8.RuneStart(s[cut]) {
		cut--
	}
	return Word(s[:cut]) + Word(s[cut:])
}

// Format returns a printf format that prints p. It holds no quote, and neither
// starts with a dash nor starts or ends with a space.
func Format(p []byte) string {
	b := make([]byte, 0, len(p)+len(p)/8)
	for i, c := range p {
		switch {
		case c == '\n':
			b = append(b, `\n`...)
		case c == '%' || c == '\\':
			b = append(b, c, c)
		case c < ' ' || c > '~' || c == '\'', c == '-' && i == 0, c == ' ' && (i == 0 || i == len(p)-1):
			b = append(b, '\\', '0'+c>>6, '0'+c>>3&7, '0'+c&7)
		default:
			b = append(b, c)
		}
	}
	return string(b)
}
