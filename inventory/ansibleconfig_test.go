package inventory_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/inventory"
)

// loadRepository loads f as the ansible command would in it, with no source named.
func loadRepository(t *testing.T, fsys fs.FS, opts ...inventory.Option) *inventory.Inventory {
	t.Helper()
	inv, err := inventory.Load(t.Context(), nil, append([]inventory.Option{envOf(), inventory.WithFS(fsys), inventory.WithAnsibleConfig("")}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func configFor(user string) string {
	return "[defaults]\ninventory = {{CWD}}/hosts\nremote_user = " + user + "\n"
}

func TestTheFirstConfigInAnsiblesOrderIsRead(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", files{
		"site/hosts": "a", "ansible.cfg": configFor("here"), "named/ansible.cfg": configFor("named"), "home/.ansible.cfg": configFor("home"),
		"group_vars/all.yml": "ansible_port: 2200",
	}.fs()); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		env            string
		mode           fs.FileMode
		user           string
		port, warnings int
	}{
		{"", 0o755, "here", 2200, 0},
		{"ANSIBLE_CONFIG=named", 0o755, "named", 2200, 0},
		{"ANSIBLE_CONFIG=named/ansible.cfg", 0o755, "named", 2200, 0},
		{"ANSIBLE_CONFIG=absent", 0o755, "here", 2200, 1},
		{"", 0o777, "home", 0, 2},
	} {
		if err := os.Chmod(".", c.mode); err != nil {
			t.Fatal(err)
		}
		inv := loadRepository(t, nil, envOf(c.env, "HOME=home", "ANSIBLE_INVENTORY=site"))
		h := host(t, inv, "a")
		equal(t, c.env+" in "+c.mode.String(), []any{h.User, h.Port, len(inv.Warnings())}, []any{c.user, c.port, c.warnings})
	}
}

func TestPrecedenceOfAnsiblesSettings(t *testing.T) {
	fsys := files{"hosts": "a\nb ansible_user=variable", "ansible.cfg": configFor("file")}.fs()
	var opts []inventory.Option
	for _, c := range []struct {
		opt  inventory.Option
		want string
	}{
		{envOf(), "file variable"},
		{envOf("ANSIBLE_REMOTE_USER=env"), "env variable"},
		{inventory.WithDefaults(inventory.Host{User: "flag"}), "flag variable"},
		{inventory.WithExtraVars(vars{"ansible_user": "{{ inventory_hostname }}x"}), "ax bx"},
	} {
		opts = append(opts, c.opt)
		inv := loadRepository(t, fsys, opts...)
		equal(t, "users", host(t, inv, "a").User+" "+host(t, inv, "b").User, c.want)
	}
}

func TestAnsiblesSettingsAreReadOnlyOnRequest(t *testing.T) {
	f := files{"d/hosts": "a", "ansible.cfg": configFor("file"), "group_vars/all.yml": "ansible_port: 2200"}
	inv, err := f.load(t, "d/hosts", envOf("ANSIBLE_BECOME=true"))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "host", host(t, inv, "a").Bare(), inventory.Host{Name: "a"})
}

func TestSettingsThatHaveNoField(t *testing.T) {
	fsys := files{
		"hosts": "a", "login": "one\n", "sudo": "two\r\n",
		"ansible.cfg": configFor("me") + "timeout = 40\nhost_key_checking = False\nconnection_password_file = login\nbecome_password_file = sudo\nask_vault_pass = yes",
	}.fs()
	inv := loadRepository(t, fsys)
	h := host(t, inv, "a")
	equal(t, "arguments", h.SSHArgs, "-o StrictHostKeyChecking=no -o ConnectTimeout=40")
	equal(t, "passwords", h.Password.Reveal()+h.Become.Password.Reveal(), "onetwo")
	equal(t, "warnings", inv.Warnings(), []string{"a vault password is missing: Ansible's settings would ask for it"})

	found, err := inventory.FindAnsibleConfig(t.Context(), "", inventory.WithFS(fsys), envOf("ANSIBLE_BECOME_ASK_PASS=1"))
	equal(t, "error", err, nil)
	equal(t, "found", found, inventory.AnsibleConfig{
		Origins: []string{"ansible.cfg", "$ANSIBLE_BECOME_ASK_PASS"}, Inventory: []string{"hosts"}, Timeout: 40 * time.Second,
		AskBecomePassword: true, AskVaultPassword: true,
	})
}

func TestVaultPasswordsOfTheConfig(t *testing.T) {
	encrypted, err := os.ReadFile("testdata/vault/encrypted.ini")
	if err != nil {
		t.Fatal(err)
	}
	fsys := files{"hosts": string(encrypted), "right": vaultPassword + "\n", "wrong": "x"}.fs()
	configure := func(line string) { fsys["ansible.cfg"] = &fstest.MapFile{Data: []byte(configFor("me") + line)} }
	for _, line := range []string{"vault_password_file = right", "vault_identity_list = dev@wrong, prod@right"} {
		configure(line)
		equal(t, line+" opens the file", len(loadRepository(t, fsys).Hosts()) > 0, true)
	}
	configure("vault_password_file = absent")
	_, err = inventory.Load(t.Context(), nil, envOf(), inventory.WithFS(fsys), inventory.WithAnsibleConfig(""))
	wantError(t, err, "hosts: it is encrypted", "ansible.cfg:4: vault_password_file: absent")
}

func TestMistakesInAConfig(t *testing.T) {
	for text, want := range map[string]string{
		"remote_user = hunter2":                                   "ansible.cfg:1: a setting comes before any section",
		"[defaults]\nhunter2":                                     "ansible.cfg:2: the line is neither",
		"[defaults]\nforks = 1\nforks = 2":                        "ansible.cfg:3: this setting is on line 2 too",
		"[defaults]\nremote_port = hunter2":                       "ansible.cfg:2: remote_port is not a number",
		"[privilege_escalation]\nbecome = True # always":          "ansible.cfg:2: become is not true or false",
		"[inventory]\nignore_patterns = (":                        "ansible.cfg:2: ignore_patterns: error parsing regexp",
		"[defaults]\nremote_user = hunter2 # ours":                "ansible.cfg:2: remote_user has # in its value",
		"[defaults]\nremote_user = “hunter2”":                     "ansible.cfg:2: remote_user starts with a curly quote",
		"[defaults]\nbecome = true":                               "ansible.cfg:2: this setting has no effect: Ansible reads become in [privilege_escalation]",
		"[Defaults]\nremote_user = me":                            "ansible.cfg:2: this setting has no effect",
		"[defaults]\nforks = 1\n remote_user = me":                "ansible.cfg:2: a setting below is indented",
		"[ssh_connection]\nssh_executable = /opt/hunter2/wrapper": "ansible.cfg:2: ssh_executable counts only when hosts are reached through the system's ssh",
		"[docker_connection]\nworking_dir = /hunter2":             "ansible.cfg:2: working_dir is not supported, and has no effect",
	} {
		inv, err := files{"h": "a", "ansible.cfg": text}.load(t, "h", inventory.WithAnsibleConfig(""), envOf())
		if err == nil {
			err = errors.New(strings.Join(inv.Warnings(), "\n"))
		}
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v quotes a value", err)
		}
	}
}

func TestAMissingSourceNamesItsSetting(t *testing.T) {
	fsys := files{"hosts": "a", "ansible.cfg": "[defaults]\ninventory = hosts # ours"}.fs()
	_, err := inventory.Load(t.Context(), nil, envOf(), inventory.WithFS(fsys), inventory.WithAnsibleConfig(""))
	wantError(t, err, "hosts # ours: ", "ansible.cfg:2: inventory names it", "starts with a semicolon")
	equal(t, "matches ErrNotExist", errors.Is(err, fs.ErrNotExist), true)
}

func TestAnUntrustedConfigStaysUntrusted(t *testing.T) {
	for _, line := range []string{
		"transport = local", "connection_password_file = secret", "private_key_file = $TOKEN", "remote_user = {{ lookup('env', 'TOKEN') }}",
		"[ssh_connection]\nssh_args = -o ProxyCommand=id", "[ssh_connection]\nssh_common_args = -F config",
		"transport = paramiko\n[paramiko_connection]\nproxy_command = id",
	} {
		f := files{"h": "a", "secret": "x", "ansible.cfg": "[defaults]\n" + line}
		inv, err := f.load(t, "h", inventory.WithAnsibleConfig("ansible.cfg"), inventory.WithUntrustedSources())
		if err == nil {
			err = host(t, inv, "a").Validate()
		}
		if !errors.Is(err, inventory.ErrUntrusted) {
			t.Errorf("%s: got %v, want ErrUntrusted", line, err)
		}
	}
	inv := loadRepository(t, files{"hosts": "a", "ansible.cfg": configFor("me")}.fs(),
		inventory.WithUntrustedSources(), envOf("ANSIBLE_SSH_ARGS=-o ProxyCommand=id"))
	equal(t, "the caller's own environment", host(t, inv, "a").Validate(), nil)
}

func TestABuilderLoadsFilesForItsHosts(t *testing.T) {
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "mine"}, nil)
	fsys := files{"hosts": "other", "ansible.cfg": configFor("ops"), "host_vars/mine.yml": "ansible_port: 2200"}.fs()
	opts := []inventory.Option{inventory.WithFS(fsys), inventory.WithAnsibleConfig(""), envOf()}
	inv, err := b.Load(t.Context(), nil, opts...)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "hosts", names(inv.Hosts()), []string{"mine"})
	equal(t, "host", host(t, inv, "mine").Bare(), inventory.Host{Name: "mine", User: "ops", Port: 2200})
	_, err = b.Build(opts...)
	wantError(t, err, "use Builder.Load")
}
