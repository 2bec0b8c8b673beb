package supervisor

import (
	"strings"

	"github.com/inhaul/inhaul/internal/remote/shell"
)

// Lines to the host hold printable ASCII alone: some shells' read mangles other
// bytes, depending on the locale.

// word returns s as one word of sh, on one line. It needs $nl to hold a newline,
// and costs the host a fork only if s has other bytes that are not printable.
func word(s string) string {
	body := strings.TrimRight(s, "\n") // which $(…) would drop
	tail := strings.Repeat(`"$nl"`, len(s)-len(body))
	if strings.ContainsFunc(body, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }) {
		return `"$(printf '` + format([]byte(body)) + `')"` + tail
	}
	return strings.ReplaceAll(shell.Quote(body), "\n", `'"$nl"'`) + tail
}

// format returns a printf format that prints p. It holds no quote, and neither
// starts with a dash nor starts or ends with a space.
func format(p []byte) string {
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
