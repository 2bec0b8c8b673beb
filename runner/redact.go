package runner

import (
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/hosttext"
)

const maxLine = 200

// A redactor holds the text that a command may print but a message must not
// repeat, longest first.
type redactor []string

func (op *operation) redactor() redactor {
	secrets := redactor{op.host.Password.Reveal(), op.host.Become.Password.Reveal()}
	if op.command != nil {
		for _, value := range op.command.Env {
			if len(value) >= 4 { // hiding every "1" would say more than it hid
				secrets = append(secrets, value)
			}
		}
		for _, p := range op.command.Prompts {
			secrets = append(secrets, p.Secret.Reveal())
		}
	}
	secrets = slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}

func (r redactor) hide(text string) string {
	for _, secret := range r {
		text = strings.ReplaceAll(text, secret, "<redacted>")
	}
	return text
}

// window is how much output lastLine needs, so that no secret is cut in two.
func (r redactor) window() int {
	if len(r) == 0 {
		return 4 * maxLine
	}
	return 4*maxLine + 2*len(r[0])
}

// lastLine returns the last line of output that is not blank, fit for a message.
func (r redactor) lastLine(output []byte) string {
	text := strings.TrimSpace(r.hide(string(output[max(0, len(output)-r.window()):])))
	return hosttext.Excerpt(text[strings.LastIndexAny(text, "\r\n")+1:], maxLine)
}
