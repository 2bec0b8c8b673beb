package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"golang.org/x/term"

	"github.com/inhaul/inhaul/inventory"
)

// A question asks for one password.
type question struct {
	prompt string
	answer *inventory.Secret
	// byFlag needs a terminal. With only byConfig, the inventory warns if there is none.
	byFlag, byConfig bool
}

// askPasswords asks on the controlling terminal, so that the standard streams stay free.
func askPasswords(ctx context.Context, questions []question) error {
	questions = slices.DeleteFunc(questions, func(q question) bool { return !q.byFlag && !q.byConfig })
	if len(questions) == 0 {
		return nil
	}
	keys, display, err := openTerminal()
	if err != nil {
		if slices.ContainsFunc(questions, func(q question) bool { return q.byFlag }) {
			return errors.New("-k and -K need a terminal: use --password-file and --become-password-file")
		}
		return nil
	}
	defer keys.Close()
	defer display.Close()
	// Echo is off before the first prompt shows, and comes back however this ends.
	before, err := term.MakeRaw(int(keys.Fd()))
	if err != nil {
		return fmt.Errorf("asking for a password: %w", err)
	}
	defer func() { _ = term.Restore(int(keys.Fd()), before) }()
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keys, display}, "")
	for _, q := range questions {
		text, err := interruptible(ctx, func() (string, error) { return terminal.ReadPassword(q.prompt) })
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) { // Ctrl-C, Ctrl-D or a signal
			_, _ = display.WriteString("\r\n")
			return errInterrupted
		}
		*q.answer = inventory.NewSecret(text)
	}
	return nil
}

func openTerminal() (keys, display *os.File, err error) {
	in, out := "/dev/tty", "/dev/tty"
	if runtime.GOOS == "windows" {
		in, out = "CONIN$", "CONOUT$"
	}
	if keys, err = os.OpenFile(in, os.O_RDWR, 0); err != nil {
		return nil, nil, err
	}
	if display, err = os.OpenFile(out, os.O_WRONLY, 0); err != nil {
		return nil, nil, errors.Join(err, keys.Close())
	}
	return keys, display, nil
}
