//go:build unix

package inventory_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
)

func executable(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "my $(inventory)")
	if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestScriptsGiveHostsAndVariables(t *testing.T) {
	for name, text := range map[string]string{
		"with hostvars": `#!/bin/sh
[ "$1" = --list ] && echo '{"web": ["a b"], "_meta": {"hostvars": {"a b": {"me": "a b"}}}}'`,
		"asked for each host": `#!/bin/sh
if [ "$1" = --list ]; then echo '{"web": ["a b"]}'; else echo "{\"me\": \"$2\"}"; fi`,
		"a plain file with the executable bit": "[web]\n'a b' me='a b'",
	} {
		inv, err := inventory.Load(t.Context(), []string{filepath.Dir(executable(t, text))})
		if err != nil {
			t.Fatal(name, err)
		}
		equal(t, name, host(t, inv, "a b").Vars(), map[string]any{"me": "a b"})
		equal(t, name, host(t, inv, "a b").Groups(), []string{"all", "web"})
	}
}

func TestFailingScriptsSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"#!/bin/sh\necho '{}'; printf 'no\\033 token' >&2; exit 3": `exited with status 3: "no\x1b token"`,
		"#!/bin/sh\necho '{'; echo oops":                           "--list:2: not valid JSON",
		"#!/bin/sh\necho []":                                       "printed a list",
		"#!/bin/sh\nyes":                                           "printed more than",
		"#!/bin/sh\r\necho {}":                                     "CRLF",
	} {
		name := executable(t, text)
		_, err := inventory.Load(t.Context(), []string{name})
		wantError(t, err, name, want)
	}
}

func TestAStuckScriptIsEndedWithItsChildren(t *testing.T) {
	name := executable(t, "#!/bin/sh\ntrap '' TERM\nexec 3>\"$0.fifo\"\nsleep 300 &\necho >&3\nwait")
	if err := syscall.Mkfifo(name+".fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	loaded := make(chan error, 1)
	go func() {
		_, err := inventory.Load(ctx, []string{name})
		loaded <- err
	}()
	fifo, err := os.Open(name + ".fifo")
	if err != nil {
		t.Fatal(err)
	}
	defer fifo.Close()
	if _, err := fifo.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	cancel()
	if err := <-loaded; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	// The pipe ends only when the script and its child are both gone.
	if err := fifo.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Log("no deadline on this system:", err)
	}
	if _, err := io.ReadAll(fifo); err != nil {
		t.Errorf("a process survives: %v", err)
	}
}

func TestScriptsThatMayNotRunDoNot(t *testing.T) {
	name := executable(t, "#!/bin/sh\n: >\"$0.ran\"; echo {}")
	if _, err := inventory.Load(t.Context(), []string{name}, inventory.WithUntrustedSources()); !errors.Is(err, inventory.ErrUntrusted) {
		t.Errorf("got %v, want ErrUntrusted", err)
	}
	_, err := inventory.Load(t.Context(), []string{"."}, inventory.WithFS(os.DirFS(filepath.Dir(name))))
	wantError(t, err, "cannot be run from an fs.FS")
	if _, err := os.Stat(name + ".ran"); err == nil {
		t.Error("the script ran")
	}
}

func TestPipesAndLinkLoopsAreRefused(t *testing.T) {
	pipes, loops := t.TempDir(), t.TempDir()
	if err := errors.Join(syscall.Mkfifo(filepath.Join(pipes, "p"), 0o600), os.Symlink(".", filepath.Join(loops, "l"))); err != nil {
		t.Fatal(err)
	}
	_, err := inventory.Load(t.Context(), []string{pipes})
	wantError(t, err, "not a regular file")
	_, err = inventory.Load(t.Context(), []string{loops})
	wantError(t, err, filepath.Join(loops, "l", "l"))
}

func TestAVaultPasswordFileIsReadOrRun(t *testing.T) {
	load := func(file string, opts ...inventory.Option) (*inventory.Inventory, error) {
		return inventory.Load(t.Context(), []string{"testdata/vault/encrypted.ini"}, append(opts, inventory.WithVaultPasswordFile(file))...)
	}
	client := filepath.Join(t.TempDir(), "keys-client.sh")
	if err := os.WriteFile(client, []byte("#!/bin/sh\n[ \"$*\" = '--vault-id default' ] && echo '"+vaultPassword+"'"), 0o755); err != nil {
		t.Fatal(err)
	}
	script := executable(t, "#!/bin/sh\necho '"+vaultPassword+"'; echo 'unlocking' >&2")
	for _, file := range []string{client, script, executable(t, "\ufeff "+vaultPassword+" \r\n")} {
		if inv, err := load(file); err != nil || len(inv.Hosts()) == 0 {
			t.Errorf("%s: got %v", file, err)
		}
	}
	_, err := load(executable(t, "#!/bin/sh\necho locked >&2; exit 2"))
	wantError(t, err, `exited with status 2: "locked"`)
	_, err = load(executable(t, "#!/bin/sh\n"))
	wantError(t, err, "the password is empty")
	_, err = load(executable(t, "#!/bin/sh\nexec sleep 300"), inventory.WithTimeout(100*time.Millisecond))
	wantError(t, err, "WithTimeout")
	if _, err = load(script, inventory.WithUntrustedSources()); !errors.Is(err, inventory.ErrUntrusted) {
		t.Errorf("got %v, want ErrUntrusted", err)
	}
}
