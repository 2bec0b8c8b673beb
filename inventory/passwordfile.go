package inventory

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/inhaul/inhaul/internal/text/textfile"
	"github.com/inhaul/inhaul/watchdog"
)

const defaultVaultID = "default"

// readVaultPasswordFiles adds the passwords of [WithVaultPasswordFile].
func (l *loader) readVaultPasswordFiles(ctx context.Context) error {
	for _, file := range l.config.passwordFiles {
		password, err := l.readPassword(ctx, file, vaultClientArgs(file, defaultVaultID)...)
		if err != nil {
			return err
		}
		l.config.passwords = append(l.config.passwords, password)
	}
	return nil
}

// vaultClientArgs returns the arguments that Ansible gives to a vault password script.
func vaultClientArgs(file, id string) []string {
	if strings.HasSuffix(strings.TrimSuffix(file, filepath.Ext(file)), "-client") {
		return []string{"--vault-id", id}
	}
	return nil
}

// readPassword returns the text of a file without the white space around it. If
// the file is a program, it returns what that prints when run with args.
func (l *loader) readPassword(ctx context.Context, file string, args ...string) (Secret, error) {
	l.progress.Enter(file, watchdog.Limits{})
	at := position{file: file}
	info, err := l.config.stat(file)
	if err != nil {
		return Secret{}, at.wrap(err)
	}
	var text string
	data, err := l.config.readFile(file)
	switch {
	case isProgram(info, data, err):
		text, _, err = l.config.runProgram(ctx, file, args...)
		text = strings.Trim(text, "\n")
	case err == nil:
		text, err = textfile.Decode(data)
		text = strings.Trim(text, " \t\n\v\f")
	}
	if err == nil && text == "" {
		err = errors.New("the password is empty")
	}
	return NewSecret(text), at.wrap(err)
}
