package streams

import (
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

const (
	maxLine = 200
	// redactWindow is how much of the latest output a message is made from.
	redactWindow = 4 * maxLine
	// shortest is the least that is hidden of what is not known to be a password,
	// and of a secret that was cut. Hiding every "1" would say more than it hid.
	shortest = 4
)

// A Redactor holds the text that a command may print but a message must not repeat.
type Redactor []string

// Secrets returns the Redactor for a host's passwords, and for the environment and
// answers of cmd, which may be nil.
func Secrets(host inventory.Host, cmd *transport.Command) Redactor {
	var r Redactor
	r.add(host.Password.Reveal(), 1)
	r.add(host.Become.Password.Reveal(), 1)
	if cmd == nil {
		return r
	}
	for name, value := range cmd.Env {
		if !slices.Contains(cmd.PublicEnv, name) {
			r.add(value, shortest)
		}
	}
	for _, p := range cmd.Prompts {
		r.add(p.Secret.Reveal(), 1)
		r.add(p.Answer, shortest)
	}
	return r
}

// add takes in a secret of at least so many bytes. Each of its lines counts by
// itself, for a terminal changes their ends; so does its form in a message.
func (r *Redactor) add(secret string, least int) {
	for line := range strings.Lines(secret) {
		if line = strings.TrimRight(line, "\r\n"); len(line) >= least {
			*r = append(*r, line)
			if escaped := hosttext.Line(line); escaped != line {
				*r = append(*r, escaped)
			}
		}
	}
}

// Hide replaces the secrets in text, even where they overlap, or run off its ends.
func (r Redactor) Hide(text string) string {
	if len(r) == 0 {
		return text
	}
	hidden := make([]bool, len(text))
	cover := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}
	for _, secret := range r {
		for from := 0; ; from++ {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				break
			}
			from += i
			cover(from, from+len(secret))
		}
		for n := shortest; n < len(secret) && n <= len(text); n++ {
			if text[:n] == secret[len(secret)-n:] {
				cover(0, n)
			}
			if text[len(text)-n:] == secret[:n] {
				cover(len(text)-n, len(text))
			}
		}
		if len(text) >= redactWindow && strings.Contains(secret, text) {
			cover(0, len(text))
		}
	}
	var b strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			b.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			b.WriteString("<redacted>")
		}
	}
	return b.String()
}

// Tail returns the end of a failed command's stderr, on one line. A compiler or an
// interpreter often gives the reason some lines before its last.
func (r Redactor) Tail(output []byte) string { return r.lastLines(output, 6, 3*maxLine) }

// lastLines returns the last lines of output that are not blank, fit for a message.
func (r Redactor) lastLines(output []byte, maxLines, maxBytes int) string {
	text := r.Hide(string(output[max(0, len(output)-redactWindow):]))
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return hosttext.Excerpt(strings.Join(lines[max(0, len(lines)-maxLines):], "\n"), maxBytes)
}

// Command returns the start of cmd, fit for a message.
func (r Redactor) Command(cmd transport.Command) string {
	start := func(word string) string { return r.Hide(word[:min(len(word), redactWindow)]) }
	// Word by word, because quoting would change a secret's text.
	cmd.Shell, cmd.Args = start(cmd.Shell), slices.Clone(cmd.Args[:min(len(cmd.Args), maxLine)])
	for i, arg := range cmd.Args {
		cmd.Args[i] = start(arg)
	}
	text := cmd.String()
	if len(text) > maxLine {
		text = strings.ToValidUTF8(text[:maxLine], "") + "…"
	}
	return hosttext.Line(text)
}
