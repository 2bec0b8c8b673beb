//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestInARepositoryHostsAreReachedAsByAnsible(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Sudo: lab.SudoPassword, Password: "sesame"})
	u := newUser(t)
	key, err := os.ReadFile(s.KeyFile)
	check(t, err)
	u.write("keys/id", string(key))
	u.write("site/hosts", "[web]\nweb1\n[db]\ndb1\n")
	u.write("group_vars/web.yml", "ansible_host: "+s.Address)
	u.write("group_vars/db.yml", "not: valid: yaml")
	check(t, os.Chmod(u.write("sudo.sh", "#!/bin/sh\necho sesame"), 0o700))
	u.write("ansible.cfg", fmt.Sprintf(`[defaults]
inventory = site/hosts
remote_user = %s
remote_port = %d
private_key_file = keys/id
host_key_checking = False
become_password_file = sudo.sh
[privilege_escalation]
become = True
[ssh_connection]
ssh_args = -F none -o ControlMaster=auto -o ControlPersist=60s
`, s.User, s.Port))

	p := u.run(exitOK, "run", "-l", "web", "--", "id")
	matches(t, p.stdout.String(), `^web1: uid=0\(root\)`)
	matches(t, p.stderr.String(), `^inhaul: warning: group_vars/db.yml:1: .*hosts that need this file will fail\n`)

	u.env = []string{"ANSIBLE_BECOME_USER=" + lab.OtherUser}
	hosts := u.run(exitFailed, "run", "--json", "--", "id -un").byHost(2)
	equal(t, "by the environment", hosts["web1"].Stdout, lab.OtherUser+"\n")
	matches(t, hosts["db1"].outcome(), `^config/.*/not-started$`)
	equal(t, "by -e", u.run(exitOK, "run", "-l", "web", "-e", "ansible_become=no", "--", "id -un").stdout.String(), "web1: "+s.User+"\n")
}

func TestAConfigIsReadOnlyWhereNothingElseNamesTheHosts(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("ansible.cfg", "[defaults]\ninventory = site/hosts\nremote_user = ops\n")
	u.write("other.cfg", "[defaults]\nremote_user = other\n")
	u.write("site/hosts", "a\nlocalhost\n")
	u.write("hosts", "a\n")
	u.write("group_vars/all.yml", "ansible_port: 2200\n")
	const unread = "inhaul: warning: not read: "
	for typed, want := range map[string][2]string{
		"-l a":                                  {"ops@a:2200"},
		"-l a -u me":                            {"me@a:2200"},
		"-l a -e ansible_user='x' -u me":        {"x@a:2200"},
		"-l localhost":                          {"local", unread + "ansible.cfg, group_vars;"},
		"-l localhost --ansible-config auto":    {"ops@localhost:2200"},
		"-w a":                                  {"a:22", unread + "ansible.cfg, group_vars;"},
		"-w a --ansible-config none":            {"a:22"},
		"-w a --ansible-config other.cfg":       {"other@a:2200"},
		"-i hosts":                              {"a:2200", unread + "ansible.cfg;"},
		"-i site -l a":                          {"a:22", unread + "ansible.cfg, group_vars;"},
		"-i site -l a --playbook-dir .":         {"a:2200", unread + "ansible.cfg;"},
		"-i site -l a --ansible-config auto":    {"ops@a:2200"},
		"-i hosts -i absent --skip-bad-sources": {"a:2200", unread + "ansible.cfg;.*\n.*absent is skipped"},
	} {
		p := u.run(exitOK, append([]string{"hosts", "-F", "none"}, strings.Fields(typed)...)...)
		if !strings.HasSuffix(p.stdout.String(), "  "+want[0]+"\n") || (want[1] == "") != (p.stderr.String() == "") {
			t.Errorf("%s: got %s%s, want %q", typed, &p.stdout, &p.stderr, want)
		}
		matches(t, p.stderr.String(), "^"+want[1])
	}

	u.write("ansible.cfg", "broken")
	matches(t, u.run(exitOK, "hosts", "-i", "hosts").stderr.String(), "^"+unread+"ansible.cfg;")
	matches(t, u.run(exitUsage, "hosts").stderr.String(), "^inhaul: ansible.cfg:1: ")
}

func TestAPluginIsReadThroughAPipe(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("my cloud.yml", "plugin: amazon.aws.aws_ec2\n")
	matches(t, u.run(exitUsage, "hosts", "-i", "my cloud.yml").stderr.String(), "`ansible-inventory -i 'my cloud.yml' --list`.*-i -")
	p := u.command("run", "-i", "-", "--", "echo hi")
	p.cmd.Stdin = strings.NewReader(`{"web": {"hosts": ["a"]}, "_meta": {"hostvars": {"a": {"ansible_connection": "local"}}}}`)
	p.start().exits(exitOK)
	equal(t, "output", p.stdout.String()+p.stderr.String(), "a: hi\n")
}

func TestAVaultPasswordProgramIsRun(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	encrypted, err := os.ReadFile("../../inventory/testdata/vault/encrypted.ini")
	check(t, err)
	u.write("hosts", string(encrypted))
	check(t, os.Chmod(u.write("pass", "#!/bin/sh\necho sesame\n"), 0o700))
	matches(t, u.run(exitOK, "hosts", "-i", "hosts", "--vault-password-file", "pass").stdout.String(), `(?m)^h1 `)
}
