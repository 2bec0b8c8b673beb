package become

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Resolve returns as whom cmd runs on a host with the given settings, in a form
// that is == for equal meanings; or why that cannot be done.
func Resolve(b inventory.Become, cmd transport.Command) (inventory.Become, error) {
	if cmd.BecomeUser != "" {
		b.Enabled, b.User = true, cmd.BecomeUser
	}
	switch {
	case !b.Enabled:
		return inventory.Become{}, nil
	case cmd.Raw:
		return b, errors.New("a Raw command cannot become another user, and this host has become enabled")
	case strings.ContainsAny(b.Password.Reveal(), "\r\n\x00"):
		return b, errors.New("the become password has a line break or a NUL byte, which no prompt can read")
	}
	b.User, b.Method = cmp.Or(b.User, "root"), cmp.Or(b.Method, "sudo")
	_, err := parse(b)
	return b, err
}

// A kind is a way of calling a method's program.
type kind int

const (
	sudo kind = iota
	su
	doas
	runuser
	sudoSu // "sudo su - USER", with no further argument
	custom
)

// A method is a host's become settings, in words.
type method struct {
	kind     kind
	user     string
	password bool
	// words is the program and the user's flags. For sudoSu and custom it has the user too.
	words []string
	// hasFlags says that the program may hand its arguments to a login shell, as "sudo -i" does.
	hasFlags bool
}

func parse(b inventory.Become) (method, error) {
	m := method{user: b.User, password: !b.Password.IsZero(), hasFlags: b.Flags != "" || b.Command != ""}
	var builtIn bool
	m.kind, builtIn = map[string]kind{"sudo": sudo, "su": su, "doas": doas, "runuser": runuser, "sudosu": sudoSu}[b.Method]
	program, programErr := split("program", cmp.Or(b.Command, b.Program, strings.Replace(b.Method, "sudosu", "sudo", 1)))
	flags, flagsErr := split("flags", b.Flags)
	switch {
	case programErr != nil || flagsErr != nil:
		return m, cmp.Or(programErr, flagsErr)
	case len(program) == 0:
		return m, errors.New("the become program is blank")
	case builtIn && b.Command != "":
		return m, fmt.Errorf("a become Command needs a Method name of its own, not %q", b.Method)
	case !builtIn && b.Command == "":
		return m, fmt.Errorf("become method %q is none of sudo, su, doas, runuser and sudosu, and has no Command", b.Method)
	case !builtIn && (b.Program != "" || b.Flags != ""):
		return m, errors.New("a become Command excludes Program and Flags")
	case !builtIn && !slices.ContainsFunc(program, namesUser):
		return m, errors.New("the become Command has no %u for the user")
	}

	m.words = slices.Concat(program, flags)
	switch {
	case !builtIn:
		m.kind = custom
		for i, word := range m.words {
			m.words[i] = strings.NewReplacer("%%", "%", "%u", b.User).Replace(word)
		}
	case path.Base(program[0]) == "sudo" && slices.ContainsFunc(program, func(word string) bool { return path.Base(word) == "su" }):
		m.kind, m.words = sudoSu, append(m.words, b.User)
	case m.kind == sudoSu:
		m.words = append(slices.Concat(program, interactive(flags)), "su", "-", b.User)
	case m.kind == sudo && len(flags) == 0:
		m.words = append(m.words, "-H")
	case m.kind == sudo, m.kind == doas:
		m.words = slices.Concat(program, interactive(flags))
	}
	if b.User[0] == '-' && (m.kind == su || m.kind == sudoSu || m.kind == custom) {
		return m, fmt.Errorf("the become user %q starts with a dash", b.User)
	}
	return m, nil
}

func namesUser(word string) bool { return strings.Contains(strings.ReplaceAll(word, "%%", ""), "%u") }

func split(what, text string) ([]string, error) {
	words, err := sshconfig.SplitArgs(text)
	if err != nil || strings.ContainsAny(text, "\x00\n") {
		return nil, fmt.Errorf("the become %s has a line break, a NUL byte or a quote that is not closed", what)
	}
	return words, nil
}

// interactive returns flags without -n, which Ansible's default flags have, and which
// would forbid the prompt.
func interactive(flags []string) (kept []string) {
	for _, flag := range flags {
		if letters, ok := strings.CutPrefix(flag, "-"); ok && strings.Trim(letters, "EHPSikns") == "" {
			flag = strings.ReplaceAll(flag, "n", "")
		}
		if flag != "-" && flag != "--non-interactive" {
			kept = append(kept, flag)
		}
	}
	return kept
}
