package runner

import (
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

const (
	maxLine = 200
	// shortest is the least that is hidden of what is not known to be a password,
	// and of a secret that was cut. Hiding every "1" would say more than it hid.
	shortest = 4
)

// A redactor holds the text that a command may print but a message must not repeat.
type redactor []string

func (op *operation) redactor() redactor {
	var r redactor
	r.add(op.host.Password.Reveal(), 1)
	r.add(op.host.Become.Password.Reveal(), 1)
	if op.command != nil {
		for name, value := range op.command.Env {
			if !carriesScript(name) {
				r.add(value, shortest)
			}
		}
		for _, p := range op.command.Prompts {
			r.add(p.Secret.Reveal(), 1)
			r.add(p.Answer, shortest)
		}
	}
	return r
}

// add takes in a secret of at least so many bytes. Each of its lines counts by
// itself, for a terminal changes their ends; so does its form in a message.
func (r *redactor) add(secret string, least int) {
	for line := range strings.Lines(secret) {
		if line = strings.TrimRight(line, "\r\n"); len(line) >= least {
			*r = append(*r, line)
			if escaped := hosttext.Line(line); escaped != line {
				*r = append(*r, escaped)
			}
		}
	}
}

// hide replaces the secrets in text, even where they overlap, or run off its ends.
func (r redactor) hide(text string) string {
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
		if len(text) >= r.window() && strings.Contains(secret, text) {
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

// window is how much output lastLine looks at.
func (redactor) window() int { return 4 * maxLine }

// lastLine returns the last line of output that is not blank, fit for a message.
func (r redactor) lastLine(output []byte) string {
	text := strings.TrimSpace(r.hide(string(output[max(0, len(output)-r.window()):])))
	return hosttext.Excerpt(text[strings.LastIndexAny(text, "\r\n")+1:], maxLine)
}

// lastLines returns the end of a failed command's stderr, on one line. A compiler or
// an interpreter often gives the reason some lines before its last.
func (r redactor) lastLines(output []byte) string {
	const maxLines, maxBytes = 6, 3 * maxLine
	text := r.hide(string(output[max(0, len(output)-r.window()):]))
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return hosttext.Excerpt(strings.Join(lines[max(0, len(lines)-maxLines):], "\n"), maxBytes)
}

// command returns the start of cmd, fit for a message.
func (r redactor) command(cmd Command) string {
	start := func(word string) string { return r.hide(word[:min(len(word), r.window())]) }
	// Word by word, for quoting changes a secret's look.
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
