//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/transport"
)

func TestVariablesBeatFlags(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("hosts", `[web]
plain tier=1
own ansible_user=me ansible_private_key_file=keys/own ansible_become=no
here ansible_connection=local
`)
	u.flags = []string{"hosts", "-F", "none", "-u", "flag", "--key=~/flag", "-b"}
	equal(t, "JSON", u.run(exitOK, "-i", "~/hosts", "-l", "plain", "--json").stdout.String(),
		`{"host":"plain","groups":["all","web"],"vars":{"tier":1},"connection":{"connection":"ssh","address":"plain","port":22,"user":"flag",`+
			`"identityfile":["~/flag"],"proxycommand":null,"proxyjump":null,"become":true,"become_method":"sudo","become_user":"root"}}`+"\n")
	equal(t, "table", u.run(exitOK, "-i", "hosts").stdout.String(), `HOST   GROUPS  CONNECTION
plain  web     flag@plain:22, key ~/flag, sudo to root
own    web     me@own:22, key keys/own
here   web     local
`)
	matches(t, u.run(exitOK, "-w", "a[1-2]", "-w", "deploy@db:2222", "-l", "!a1").stdout.String(),
		`CONNECTION\na2 +- +flag@a2:22, .*\ndeploy@db:2222 +- +deploy@db:2222, .*\n$`)
}

func TestHostsShowsNoSecret(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("hosts", `a ansible_password=s3cret ansible_ssh_common_args="-o 'ProxyCommand=relay {{ ansible_password }}'"`)
	u.flags = []string{"hosts", "-F", "none", "-i", "hosts", "--become-password-file", u.write("sudo", "s3cret\n")}
	asJSON, asText := u.run(exitOK, "--json"), u.run(exitOK)
	matches(t, asJSON.stdout.String(), `"ansible_password":"<redacted>"`, `"proxycommand":"<redacted>"`)
	if all := asJSON.stdout.String() + asJSON.stderr.String() + asText.stdout.String(); strings.Contains(all, "s3cret") {
		t.Errorf("the password shows in %s", all)
	}
}

func TestUntrustedFilesRunNoProgram(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	check(t, os.Chmod(u.write("script", "#!/bin/sh\ntouch ~/ran; echo '{\"g\":[\"a\"]}'\n"), 0o700))
	u.write("proxied", `a ansible_ssh_common_args="-o 'ProxyCommand=touch ran'"`)
	u.write("local", "a ansible_connection=local")
	u.write("match", "Match exec \"touch ran\"\nUser x\n")
	u.write("proxy", "ProxyCommand touch ran\n")
	for _, tt := range []struct {
		args               []string
		untrusted, trusted int
	}{
		{[]string{"hosts", "-i", "script"}, exitUsage, exitOK},
		{[]string{"ping", "-i", "proxied"}, exitFailed, exitFailed},
		{[]string{"run", "-i", "local", "--", "touch ~/ran"}, exitFailed, exitOK},
		{[]string{"hosts", "-w", "a", "-F", "match"}, exitFailed, exitOK},
		{[]string{"ping", "-w", "a", "-F", "proxy"}, exitFailed, exitFailed},
	} {
		ran := filepath.Join(u.home, "ran")
		u.flags = []string{"-F", "none", "--untrusted"}
		p := u.run(tt.untrusted, tt.args...)
		matches(t, p.stdout.String()+p.stderr.String(), `\(--untrusted\)`)
		if os.Remove(ran) == nil {
			t.Errorf("%q ran a program", tt.args)
		}
		u.flags = u.flags[:2]
		u.run(tt.trusted, tt.args...)
		check(t, os.Remove(ran))
	}
}

func TestRepeatedWarningsAreFolded(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("config", "Frobnicate yes\nProxyCommand false\n")
	u.write("hosts", "web[1:9]\n[a:vars]\nx=a # one\ny=b # two\nz=c # three\n[a]\n")
	for command, status := range map[string]int{"hosts": exitOK, "ping": exitFailed} {
		said := u.run(status, command, "--json", "-F", "config", "-i", "hosts", "-l", "all,!wbe1").stderr.String()
		matches(t, said, `hosts:3: .*\(and in 2 more places\)`, `wbe1" matches no host`, `(?i)frobnicate.*\(for web\[1-9\]\)`)
		equal(t, "lines in "+said, strings.Count(said, "\n"), 3)
	}
}

func TestTheSystemsWarningsShowOnlyIfTheyMayMatter(t *testing.T) {
	const own, system = "config:1: X: unknown keyword", "/etc/ssh/ssh_config:53: GSSAPIAuthentication: not supported"
	for err, want := range map[error]string{nil: own, transport.ErrExit: own, transport.ErrAuth: own + system} {
		equal(t, fmt.Sprint(err), strings.Join(withoutSystemWarnings([]string{own, system}, err), ""), want)
	}
}

func TestAMatchExecThatHangsIsBounded(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("config", "Match exec \"sleep 600\"\nUser x\n")
	matches(t, u.run(exitFailed, "hosts", "-w", "a", "-F", "config", "--connect-timeout", "100ms").stdout.String(), `error: .*--connect-timeout`)
}

func TestHostsShowsContainers(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.flags = []string{"hosts", "-F", "none"}
	u.write("list", "podman://db # ours\n")
	equal(t, "listed", u.run(exitOK, "-u", "app", "-w", "docker://web[1-3],kubectl://prod/api/main,^list", "-x", "docker://web2").stdout.String(),
		`HOST                     GROUPS  CONNECTION
docker://web1            -       docker web1, user app
docker://web3            -       docker web3, user app
kubectl://prod/api/main  -       kubectl api, namespace prod, container main
podman://db              -       podman db, user app
`)
	u.write("hosts", `server ansible_user=ops ansible_become=yes ansible_become_flags=-i
app ansible_connection=podman inhaul_via=server ansible_podman_extra_args='--root {{ ansible_password }}' ansible_password=s3cret
lost ansible_connection=docker inhaul_via=nowhere
`)
	matches(t, u.run(exitFailed, "-i", "hosts").stdout.String(),
		"app +- +podman app, with `<redacted>`, via server \\(ops@server:22, sudo to root with `-i`\\)\n",
		`lost +- +error: .*inhaul_via: "nowhere" is not a host`)
	_, got, _ := strings.Cut(u.run(exitOK, "-i", "hosts", "-l", "app", "--json").stdout.String(), `"connection":`)
	equal(t, "JSON", got, `{"connection":"podman","address":"app","user":null,"namespace":null,"container":null,"context":null,`+
		`"program":null,"args":"<redacted>","via":{"host":"server","connection":{"connection":"ssh","address":"server","port":22,`+
		`"user":"ops","identityfile":[],"proxycommand":null,"proxyjump":null,"become":true,"become_method":"sudo","become_user":"root",`+
		`"become_flags":"-i"}},"become":false,"become_method":null,"become_user":null}}`+"\n")
}
