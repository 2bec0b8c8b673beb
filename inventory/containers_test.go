package inventory_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

// hostOnLine returns the host h of an INI line that gives its variables.
func hostOnLine(t *testing.T, line string, opts ...inventory.Option) (inventory.Host, []string) {
	t.Helper()
	inv, err := files{"hosts": "h " + line + "\nserver"}.load(t, "hosts", opts...)
	if err != nil {
		t.Fatal(err)
	}
	return host(t, inv, "h"), inv.Warnings()
}

func TestContainerVariablesBecomeSettings(t *testing.T) {
	type exec = inventory.Exec
	const both = " ansible_host=a ansible_ssh_host=old ansible_user=u ansible_ssh_user=older ansible_port=2 ansible_password=x"
	for line, want := range map[string]inventory.Host{
		"docker" + both: {Connection: inventory.Docker, Address: "a", User: "u"},
		"community.docker.docker ansible_docker_host=d ansible_docker_user=du ansible_docker_extra_args='-H tcp://b'" + both: {
			Connection: inventory.Docker, Address: "d", User: "du", Exec: exec{Args: "-H tcp://b"},
		},
		"docker inhaul_exec_program=nerdctl ansible_ssh_executable=x": {Connection: inventory.Docker, Exec: exec{Program: "nerdctl"}},
		"docker ansible_become=yes":                                   {Connection: inventory.Docker, Become: inventory.Become{Enabled: true}},
		"docker ansible_become=yes ansible_user=root":                 {Connection: inventory.Docker, User: "root"},
		"podman" + both: {Connection: inventory.Podman, Address: "old", User: "u"},
		"containers.podman.podman ansible_podman_host=p ansible_podman_executable=/opt/p ansible_podman_extra_args=--remote": {
			Connection: inventory.Podman, Address: "p", Exec: exec{Program: "/opt/p", Args: "--remote"},
		},
		"kubectl ansible_kubectl_pod='' ansible_kubectl_token=''" + both: {Connection: inventory.Kubectl, Address: "old"},
		"kubernetes.core.kubectl ansible_kubectl_pod=p ansible_kubectl_namespace=n ansible_kubectl_container=c ansible_kubectl_context=x": {
			Connection: inventory.Kubectl, Address: "p", Exec: exec{Namespace: "n", Container: "c", Context: "x"},
		},
		"kubectl ansible_kubectl_kubeconfig='my config' ansible_kubectl_host=https://k ansible_kubectl_verify_ssl=no ansible_kubectl_extra_args='-v 0'": {
			Connection: inventory.Kubectl, Exec: exec{Args: "'--kubeconfig=my config' --server=https://k --insecure-skip-tls-verify=true -v 0"},
		},
		"chroot ansible_become=yes" + both:                                         {Connection: inventory.Chroot, Address: "old"},
		"community.general.chroot ansible_chroot_exe=/sbin/c inhaul_exec_user=app": {Connection: inventory.Chroot, User: "app", Exec: exec{Program: "/sbin/c"}},
	} {
		h, _ := hostOnLine(t, "ansible_connection="+line)
		want.Name = "h"
		equal(t, line, h.Bare(), want)
		equal(t, line, h.Validate(), nil)
	}
}

func TestAKubectlCredentialReachesNoArgument(t *testing.T) {
	for _, line := range []string{
		"ansible_kubectl_token=hunter2", "ansible_kubectl_api_key=hunter2", "ansible_kubectl_password=hunter2",
		"ansible_kubectl_extra_args='--token {{ ansible_password }}' ansible_password=hunter2",
		"ansible_kubectl_config=c inhaul_exec_args='--password={{ ansible_password }}' ansible_password=hunter2",
	} {
		h, _ := hostOnLine(t, "ansible_connection=kubectl "+line)
		wantError(t, h.Validate(), "put it in a kubeconfig file")
		if shown := fmt.Sprint(h.Exec, h.Validate(), toJSON(t, h.Vars())); strings.Contains(shown, "hunter2") {
			t.Errorf("%s shows in %s", line, shown)
		}
	}
}

func TestFaultyContainerVariables(t *testing.T) {
	for line, want := range map[string]string{
		`docker ansible_docker_extra_args="a'b"`:        "ansible_docker_extra_args: a quote is not closed",
		"docker ansible_host=''":                        "ansible_host: the value is empty",
		"kubectl ansible_kubectl_verify_ssl=perhaps":    `"perhaps" is not true or false`,
		`kubectl ansible_kubectl_kubeconfig="{'a': 1}"`: "ansible_kubectl_kubeconfig: the value is a mapping",
		"community.docker.docker_api":                   "not a supported connection type",
	} {
		h, _ := hostOnLine(t, "ansible_connection="+line)
		wantError(t, h.Validate(), want)
	}
	_, warnings := hostOnLine(t, "ansible_connection=docker ansible_docker_working_dir=/srv")
	equal(t, "warnings", warnings, []string{"hosts:1: ansible_docker_working_dir is not supported, and has no effect"})
}

func TestProgramsForSSHAndBecome(t *testing.T) {
	const general = "ansible_become_exe=e ansible_become_flags=-f ansible_sudo_flags=-i ansible_su_exe=ksu "
	for line, want := range map[string]inventory.Become{
		general:                              {Program: "e", Flags: "-i"},
		general + "ansible_become_method=su": {Method: "su", Program: "ksu", Flags: "-f"},
		"ansible_become_method=community.general.sudosu ansible_sudo_user=app": {Method: "sudosu", User: "app"},
		"ansible_become_method=pb inhaul_become_command='pbrun -u %u'":         {Method: "pb", Command: "pbrun -u %u"},
	} {
		h, warnings := hostOnLine(t, line)
		equal(t, line, h.Become, want)
		equal(t, line, warnings, nil)
	}
	h, warnings := hostOnLine(t, "ansible_ssh_executable=/opt/ssh")
	equal(t, "ssh", h.Exec.Program, "/opt/ssh")
	equal(t, "warnings", warnings, []string{"hosts:1: ansible_ssh_executable counts only when hosts are reached through the system's ssh"})
	h, _ = hostOnLine(t, "ansible_ssh_executable='{{ missing }}'")
	equal(t, "a program that most transports do not need", h.Validate(), nil)
}

func TestProgramsInAnsiblesSettings(t *testing.T) {
	fsys := files{
		"hosts": "a\nd ansible_connection=docker\nk ansible_connection=kubectl\nown ansible_become_method=pb inhaul_become_command='pb %u'",
		"ansible.cfg": configFor("me") + "[privilege_escalation]\nbecome_exe = e\nbecome_flags = -f\n[sudo_become_plugin]\nflags = -i\n" +
			"[ssh_connection]\nssh_executable = ssh\n[docker_connection]\nextra_cli_args = --tls",
	}.fs()
	inv := loadRepository(t, fsys, envOf("K8S_AUTH_CONTEXT=staging"))
	become := inventory.Become{Program: "e", Flags: "-i"}
	for _, want := range []inventory.Host{
		{Name: "a", User: "me", Become: become, Exec: inventory.Exec{Program: "ssh"}},
		{Name: "d", Connection: inventory.Docker, User: "me", Become: become, Exec: inventory.Exec{Args: "--tls"}},
		{Name: "k", Connection: inventory.Kubectl, Become: become, Exec: inventory.Exec{Context: "staging"}},
	} {
		equal(t, want.Name, host(t, inv, want.Name).Bare(), want)
	}
	equal(t, "warnings", inv.Warnings(), nil)
	equal(t, "a method of its own", host(t, inv, "own").Become, inventory.Become{Method: "pb", Command: "pb %u"})

	inv = loadRepository(t, fsys, inventory.WithDefaults(inventory.Host{Exec: inventory.Exec{Program: "mine"}, Become: inventory.Become{Flags: "-E"}}))
	equal(t, "defaults", []string{host(t, inv, "a").Exec.Program, host(t, inv, "d").Exec.Program, host(t, inv, "a").Become.Flags}, []string{"mine", "", "-E"})

	inv = loadRepository(t, fsys, inventory.WithUntrustedSources(), envOf("ANSIBLE_BECOME_EXE=own"))
	equal(t, "untrusted", host(t, inv, "a").Bare(), inventory.Host{Name: "a", User: "me", Become: inventory.Become{Program: "own"}})
	equal(t, "its warnings", len(inv.Warnings()), 3)
}

func TestUntrustedSourcesChooseNoProgram(t *testing.T) {
	untrusted := inventory.WithUntrustedSources()
	inDocker := inventory.WithDefaults(inventory.Host{Connection: inventory.Docker})
	for _, line := range []string{
		"ansible_connection=docker", "ansible_connection=podman", "ansible_connection=kubectl", "ansible_connection=chroot",
		"inhaul_via=server", "inhaul_via=localhost", "inhaul_exec_program=x", "ansible_docker_extra_args=x",
	} {
		if h, _ := hostOnLine(t, line, untrusted, inDocker); !errors.Is(h.Validate(), inventory.ErrUntrusted) {
			t.Errorf("%s: got %v, want ErrUntrusted", line, h.Validate())
		}
	}
	for _, name := range []string{"ansible_ssh_executable", "ansible_become_exe", "ansible_sudo_flags", "inhaul_become_command", "inhaul_exec_program", "inhaul_exec_args"} {
		h, warnings := hostOnLine(t, "ansible_become=yes "+name+"=x", untrusted)
		equal(t, name, h.Bare(), inventory.Host{Name: "h", Become: inventory.Become{Enabled: true}})
		equal(t, name, h.Validate(), nil)
		wantError(t, errors.New(strings.Join(warnings, "\n")), name+" has no effect")
	}
}

func TestABuilderKeepsEverySetting(t *testing.T) {
	become := inventory.Become{Enabled: true, User: "app", Method: "pb", Program: "p", Flags: "-f", Command: "pbrun {{ %u }}"}
	exec := inventory.Exec{Program: "/opt/x", Args: "-a 'b c'"}
	for _, want := range []inventory.Host{
		{Exec: exec},
		{Connection: inventory.Docker, Address: "c", User: "u", Exec: exec},
		{Connection: inventory.Chroot, Address: "/srv", User: "u", Exec: exec},
		inventory.Host{Connection: inventory.Podman, Exec: exec}.WithVia(inventory.Host{Name: "server", Port: 2}),
		{Connection: inventory.Kubectl, Exec: inventory.Exec{Program: "oc", Args: "-v 1", Namespace: "n", Context: "x", Container: "c"}},
	} {
		want.Name, want.Become = "h", become
		var b inventory.Builder
		b.AddHost(want, nil)
		inv, err := b.Build()
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "hosts", names(inv.Hosts()), []string{"h"})
		equal(t, string(want.Connection), host(t, inv, "h").Bare(), want)
	}
}

func TestHostListsNameContainers(t *testing.T) {
	got, err := inventory.ReadHosts(strings.NewReader("docker://web[1-2], podman://db\nkubectl://p kubectl://n/p kubectl://n/p/c kubectl:///p/c"))
	equal(t, "error", err, nil)
	equal(t, "hosts", got, []inventory.Host{
		{Name: "docker://web1", Connection: inventory.Docker, Address: "web1"},
		{Name: "docker://web2", Connection: inventory.Docker, Address: "web2"},
		{Name: "podman://db", Connection: inventory.Podman, Address: "db"},
		{Name: "kubectl://p", Connection: inventory.Kubectl, Address: "p"},
		{Name: "kubectl://n/p", Connection: inventory.Kubectl, Address: "p", Exec: inventory.Exec{Namespace: "n"}},
		{Name: "kubectl://n/p/c", Connection: inventory.Kubectl, Address: "p", Exec: inventory.Exec{Namespace: "n", Container: "c"}},
		{Name: "kubectl:///p/c", Connection: inventory.Kubectl, Address: "p", Exec: inventory.Exec{Container: "c"}},
	})
	equal(t, "folded", inventory.FoldNames(names(got[:2])), "docker://web[1-2]")
	for _, list := range []string{
		"docker://", "docker://a/b", "docker://-it", "podman://u@a", "docker://a:22", "kubectl://n/", "kubectl://n//c", "kubectl://n/p/", "kubectl://n/p/-c", "kubectl://a/b/c/d",
	} {
		_, err := inventory.ParseHosts(list)
		scheme, _, _ := strings.Cut(list, "://")
		wantError(t, err, "write "+scheme+"://")
	}
	_, err = inventory.ParseHosts("ssh://web")
	wantError(t, err, "only docker, podman and kubectl")
}
