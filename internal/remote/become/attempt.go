package become

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/inventory"
)

// PromptSuffix follows the session's tag in the prompt that sudo is given.
const PromptSuffix = ":password"

// A Prompt says how an attempt asks for a password.
type Prompt int

// The prompts.
const (
	NoPrompt     Prompt = iota // it fails instead
	TaggedPrompt               // with the session's tag and [PromptSuffix]
	OwnPrompt                  // in words of its own: see [EndsInPrompt]
)

// An Attempt is one way to start the other user's shell.
type Attempt struct {
	// Command is sh text that names the program and its arguments. In the shell that
	// evaluates it, $0 is the session's tag.
	Command  string
	Terminal bool
	Prompt   Prompt
	// Login says that the program starts the user's login shell and cannot be given the
	// script. The client sends that: at once, or with a Prompt after the password.
	Login bool
	// Hint says what the host has to allow. It may be empty.
	Hint string
}

// Attempts returns the ways to have b's user run "/bin/sh -c script TAG PID", best
// first. The second half repeats the first on a terminal.
// b comes from [Resolve]. script has to pass through any login shell in single quotes.
func Attempts(b inventory.Become, script string) []Attempt {
	m, _ := parse(b) // Resolve has reported any error
	return append(m.attempts(script, false), m.attempts(script, true)...)
}

func (m method) attempts(script string, terminal bool) []Attempt {
	program, user := join(m.words), shell.Word(m.user)
	if m.hasFlags && m.kind != su {
		script = withoutDollars(script)
	}
	args := `/bin/sh -c ` + shell.Quote(script) + ` "$0" $$`
	const ask = ` -S -p "$0` + PromptSuffix + `"`
	a := Attempt{Terminal: terminal, Prompt: OwnPrompt}
	switch m.kind {
	case sudo:
		a.Hint = fmt.Sprintf("sudoers has to allow /bin/sh as %s, with any arguments and without NOEXEC", m.user)
		a.Command, a.Prompt = program+` -n -u `+user+` -- `+args, NoPrompt
		if m.password {
			a.Command, a.Prompt = program+ask+` -u `+user+` -- `+args, TaggedPrompt
		}
	case sudoSu:
		// Nothing shows that the login shell has started, so the client has to know
		// beforehand whether sudo will read a password from the same input.
		sudo, rest := join(m.words[:1]), join(m.words[1:])
		a.Hint, a.Login = fmt.Sprintf("sudoers has to allow %q", strings.Join(m.words[1:], " ")), true
		a.Command, a.Prompt = sudo+` -n `+rest, NoPrompt
		if asking := a; m.password {
			asking.Command, asking.Prompt = sudo+` -k`+ask+` `+rest, TaggedPrompt
			return []Attempt{a, asking}
		}
	case su:
		// After "--" the -c is the login shell's. su's own would take the terminal away.
		a.Command = program + ` -- ` + user + ` -c ` + shell.Quote(`exec /bin/sh -c '`+script+`' `) + `"$0 $$"`
	case doas:
		a.Command = program + ` -u ` + user + ` -- ` + args
		if !terminal || !m.password { // it reads a password only from a terminal
			a.Command, a.Prompt = program+` -n -u `+user+` -- `+args, NoPrompt
		}
	case runuser:
		a.Command, a.Prompt = program+` -u `+user+` -- `+args, NoPrompt
	case custom:
		a.Command = program + ` ` + args
	}
	return []Attempt{a}
}

func join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shell.Word(word)
	}
	return strings.Join(quoted, " ")
}

// withoutDollars returns a script that does the same. "sudo -i" quotes its arguments
// for the login shell, but for dollar signs.
func withoutDollars(script string) string {
	format := strings.NewReplacer("$", `\044`, `"`, `\042`).Replace(shell.Format([]byte(script)))
	return "eval \"`printf '" + format + "'`\""
}

// EndsInPrompt reports whether output stops, within a line, after a colon. A password
// prompt does so in every language.
func EndsInPrompt(output []byte) bool {
	output = bytes.TrimRight(output, " \u00a0")
	return bytes.HasSuffix(output, []byte(":")) || bytes.HasSuffix(output, []byte("："))
}
