package sshconfig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// files are named relative to ~/.ssh.
type files map[string]string

func (fs files) write(t testing.TB, home string) {
	t.Helper()
	for name, text := range fs {
		path := filepath.Join(home, ".ssh", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// options gives a scratch home with the files in it, and an environment of one variable.
func (fs files) options(t testing.TB) sshconfig.Options {
	t.Helper()
	home := t.TempDir()
	fs.write(t, home)
	return sshconfig.Options{Home: home, LocalUser: "me", LookupEnv: lookupEnv}
}

func lookupEnv(name string) (string, bool) {
	if name == "VAR" {
		return "value", true
	}
	return "", false
}

// resolve takes a command line that ends in the destination.
func resolve(t testing.TB, opts sshconfig.Options, commandLine string) (sshconfig.Settings, error) {
	t.Helper()
	words, err := sshconfig.SplitArgs(commandLine)
	if err != nil {
		t.Fatal(err)
	}
	args, err := sshconfig.ParseArgs(words[:len(words)-1])
	if err != nil {
		return sshconfig.Settings{}, err
	}
	config, err := sshconfig.Load(opts)
	if err != nil {
		return sshconfig.Settings{}, err
	}
	return config.Resolve(t.Context(), words[len(words)-1], args)
}

func mustResolve(t testing.TB, opts sshconfig.Options, commandLine string) sshconfig.Settings {
	t.Helper()
	s, err := resolve(t, opts, commandLine)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(filepath.ToSlash(err.Error()), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}
