package inventory_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

func TestParamikoVariablesWinOnParamikoHostsAlone(t *testing.T) {
	v := vars{
		"ansible_ssh_host": "general", "ansible_ssh_user": "general", "ansible_ssh_port": 1,
		"ansible_ssh_private_key_file": "general", "ansible_ssh_password": "general",
		"ansible_paramiko_host": "own", "ansible_paramiko_user": "own", "ansible_paramiko_port": 2,
		"ansible_paramiko_private_key_file": "own", "ansible_paramiko_pass": "own",
		"ansible_paramiko_host_key_checking": false, "ansible_paramiko_timeout": 7,
	}
	equal(t, "ssh", hostWith(t, v).Bare(), inventory.Host{
		Name: "h", Address: "general", User: "general", Port: 1, KeyFile: "general", Password: inventory.NewSecret("general"),
	})
	for _, name := range []string{"paramiko", "paramiko_ssh", "ansible.builtin.paramiko_ssh"} {
		v["ansible_connection"] = name
		equal(t, name, hostWith(t, v).Bare(), inventory.Host{
			Name: "h", Address: "own", User: "own", Port: 2, KeyFile: "own", Password: inventory.NewSecret("own"),
			SSHArgs: "-o StrictHostKeyChecking=no -o ConnectTimeout=7",
		})
	}
}

func TestAParamikoProxyCommandIsRunAsByParamiko(t *testing.T) {
	v := vars{"ansible_connection": "paramiko", "ansible_ssh_common_args": "-J unused"}
	for given, want := range map[string]string{
		"ssh -W %h:%p gate":         "ssh -W %h:%p gate",
		`relay "a b" $HOME;x 5% %r`: `relay 'a b' '$HOME;x' 5%% %r`,
	} {
		v["ansible_paramiko_proxy_command"] = given
		got, err := connectionOf(t, hostWith(t, v))
		equal(t, "error", err, nil)
		equal(t, given, got.ProxyCommand+got.ProxyJump, want)
	}
	if err := hostWith(t, v, inventory.WithUntrustedSources()).Validate(); !errors.Is(err, inventory.ErrUntrusted) {
		t.Errorf("got %v, want ErrUntrusted", err)
	}
}

func TestEachBecomeMethodHasItsOwnVariables(t *testing.T) {
	for given, method := range map[string]string{"su": "su", "doas": "doas", "community.general.doas": "doas"} {
		v := vars{"ansible_become_user": "general", "ansible_sudo_user": "other", "ansible_sudo_pass": "other"}
		maps.Copy(v, vars{"ansible_become_method": given, "ansible_" + method + "_user": "own", "ansible_" + method + "_pass": "own"})
		equal(t, given, hostWith(t, v).Become, inventory.Become{Method: method, User: "own", Password: inventory.NewSecret("own")})
	}
}
