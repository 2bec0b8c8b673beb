package inventory_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

// Everything that ansible-vault encrypted in testdata/vault has this in it.
const marker = "PLAINTEXT"

const vaultPassword = "sesame"

func loadVault(t *testing.T, source string, passwords ...string) (*inventory.Inventory, error) {
	var opts []inventory.Option
	for _, password := range passwords {
		opts = append(opts, inventory.WithVaultPassword(inventory.NewSecret(password)))
	}
	return inventory.Load(t.Context(), []string{"testdata/vault/" + source}, opts...)
}

func checkHidden(t *testing.T, values ...any) {
	t.Helper()
	for _, v := range values {
		text := fmt.Sprintf("%v %+[1]v %#[1]v %[1]s %+v %#[2]v", v, struct{ private any }{v}) + toJSON(t, v)
		if h, ok := v.(inventory.Host); ok && h.Redacted() != h {
			// fmt reads an unexported field directly, and settings are plain text.
			text = fmt.Sprintf("%v %+[1]v %#[1]v", h) + toJSON(t, h)
		}
		if strings.Contains(text, marker) {
			t.Errorf("a secret shows in %s", text)
		}
	}
}

func checkAllHidden(t *testing.T, inv *inventory.Inventory) {
	t.Helper()
	checkHidden(t, inv, inv.Warnings())
	for _, h := range inv.Hosts() {
		checkHidden(t, h, h.Vars(), h.Validate())
		for name := range h.Vars() {
			if v, err := h.Var(name); name != "source" {
				checkHidden(t, v, err)
			}
		}
	}
}

func TestVaultsOpenWithTheirPasswords(t *testing.T) {
	inv, err := loadVault(t, "hosts.ini", "other", "sesame")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "web1", host(t, inv, "web1").Bare(), inventory.Host{
		Name: "web1", User: "PLAINTEXT-user", Password: inventory.NewSecret("PLAINTEXT-login"), SSHArgs: "-J PLAINTEXT-token",
	})
	db := host(t, inv, "db1")
	equal(t, "a vault value is no template", db.Become.Password.Reveal(), "PLAINTEXT-{{ sudo }}")
	token, _ := db.Var("token")
	equal[any](t, "format 1.2", token, inventory.NewSecret("PLAINTEXT-labelled"))
	if text := toJSON(t, db.Vars()["token"]); !strings.HasPrefix(text, `{"__ansible_vault":"$ANSIBLE_VAULT;1.2;`) {
		t.Errorf("Vars gives %s, want the ciphertext", text)
	}
	for name, variable := range map[string]string{
		"bad-port": "ansible_port", "bad-name": "ansible_host", "bad-args": "ansible_ssh_args", "bad-type": "ansible_connection",
	} {
		wantError(t, host(t, inv, name).Validate(), variable)
	}
	equal(t, "warnings", inv.Warnings(), nil)
	checkAllHidden(t, inv)
}

func TestWithoutAPasswordTheRestLoads(t *testing.T) {
	inv, err := loadVault(t, "hosts.ini")
	if err != nil {
		t.Fatal(err)
	}
	if w := inv.Warnings(); len(w) != 2 || !strings.Contains(w[0], "vault.yml: skipped") || !strings.Contains(w[1], "db1.yml") {
		t.Errorf("got the warnings %q, want one for each file", w)
	}
	wantError(t, host(t, inv, "web1").Validate(), "ansible_user: vault_user is undefined", "vault.yml", "vault password")
	db := host(t, inv, "db1")
	if err := db.Validate(); err != nil {
		t.Errorf("db1 does not need its become password, but: %v", err)
	}
	db.Become.Enabled = true
	wantError(t, db.Validate(), "ansible_become_password", "no vault password")
}

func TestAWrongVaultPasswordIsAnError(t *testing.T) {
	_, err := loadVault(t, "hosts.ini", "wrong")
	wantError(t, err, "vault.yml: no vault password decrypts it")
}

func TestAVaultWithAnotherPasswordFailsOnlyItsHosts(t *testing.T) {
	data, err := os.ReadFile("testdata/vault/group_vars/web/vault.yml")
	if err != nil {
		t.Fatal(err)
	}
	// Another salt gives another key, as another password would.
	header, body, _ := strings.Cut(string(data), "\n")
	other := header + "\n30303030" + body[8:]
	f := files{"h": "dev\nprod", "host_vars/dev": string(data), "host_vars/prod": other}
	inv, err := f.load(t, "h", inventory.WithVaultPassword(inventory.NewSecret(vaultPassword)))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "dev", host(t, inv, "dev").Validate(), nil)
	wantError(t, host(t, inv, "prod").Validate(), "host_vars/prod: no vault password decrypts it")
}

func TestAnEncryptedSource(t *testing.T) {
	inv, err := loadVault(t, "encrypted.ini", "sesame")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "user", host(t, inv, "h1").User, "PLAINTEXT-user")
	checkAllHidden(t, inv)
	_, err = loadVault(t, "encrypted-broken.ini", "sesame")
	wantError(t, err, "encrypted-broken.ini:1")
	checkHidden(t, err, err.Error())
}

func TestPasswordVariablesNeverShow(t *testing.T) {
	inv := files{"h": `
a ansible_password=PLAINTEXT ansible_become_pass=PLAINTEXT ansible_winrm_password=PLAINTEXT
b ansible_ssh_pass="{{ source }}" source=PLAINTEXT
c ansible_password=PLAINTEXT ansible_ssh_common_args="-o 'ProxyCommand=relay {{ ansible_password }}'"
d ansible_password="PLAINTEXT{{PLAINTEXT"
e ansible_password="['PLAINTEXT']"
[all:vars]
ansible_sudo_pass=PLAINTEXT
`}.mustLoad(t, "h")
	equal(t, "password", host(t, inv, "b").Password.Reveal(), marker)
	equal(t, "variables", toJSON(t, host(t, inv, "b").Vars()),
		`{"ansible_ssh_pass":"<redacted>","ansible_sudo_pass":"<redacted>","source":"<redacted>"}`)
	equal(t, "redacted", host(t, inv, "c").Redacted().SSHArgs, "<redacted>")
	wantError(t, host(t, inv, "d").Validate(), "ansible_password: a template is not closed")
	wantError(t, host(t, inv, "e").Validate(), "ansible_password: the value is a list")
	checkAllHidden(t, inv)
}

func TestAHostIsReadFromJSONButNotItsRedactedPassword(t *testing.T) {
	var host, again inventory.Host
	if err := json.Unmarshal([]byte(`{"Name":"web","Password":"hunter2"}`), &host); err != nil || host.Password.Reveal() != "hunter2" {
		t.Fatalf("got the password %q, %v", host.Password.Reveal(), err)
	}
	roundTrip := func() error {
		text, err := json.Marshal(host)
		if err != nil {
			t.Fatal(err)
		}
		return json.Unmarshal(text, &again)
	}
	if err := roundTrip(); err == nil || !strings.Contains(err.Error(), "cannot be read back") {
		t.Errorf("a redacted password gave %v", err)
	}
	host.Password = inventory.Secret{}
	if err := roundTrip(); err != nil || again != host {
		t.Errorf("got %#v, %v; want %#v", again, err, host)
	}
}

func TestAPasswordInABranchThatIsNotTakenNeverShows(t *testing.T) {
	h := hostWith(t, vars{
		"ansible_password": "{{ 'a' if true else other | trim }}", "other": "{{ inner }}", "inner": marker,
		"ansible_user": "{{ 'u' if ansible_password is match('a') else 'v' }}",
	})
	checkHidden(t, h.Vars())
	equal(t, "a setting that depends on a password", h.Redacted().User, "<redacted>")
}
