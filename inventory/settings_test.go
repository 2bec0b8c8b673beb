package inventory_test

import (
	"errors"
	"fmt"
	"os/user"
	"sync"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

type vars = map[string]any

// hostWith returns a host with variables, from an inventory that has a sound one too.
func hostWith(t testing.TB, v vars, opts ...inventory.Option) inventory.Host {
	t.Helper()
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "h"}, v, "web")
	b.AddHost(inventory.Host{Name: "gate", Address: "192.0.2.1"}, vars{"who": "{{ inventory_hostname }}"}, "gates")
	inv, err := b.Build(opts...)
	if err != nil {
		t.Fatal(err)
	}
	if err := host(t, inv, "gate").Validate(); err != nil {
		t.Fatal(err)
	}
	return host(t, inv, "h")
}

func TestVariablesBecomeSettings(t *testing.T) {
	secret := inventory.NewSecret
	for name, tc := range map[string]struct {
		vars vars
		want inventory.Host
	}{
		"old password names win": {
			vars{"ansible_password": "new", "ansible_ssh_pass": 1234, "ansible_become_password": "new", "ansible_sudo_pass": secret("old")},
			inventory.Host{Password: secret("1234"), Become: inventory.Become{Password: secret("old")}},
		},
		"variables without a field go between the arguments": {
			vars{"ansible_ssh_args": "-4", "ansible_host_key_checking": "no", "ansible_timeout": 7, "ansible_ssh_extra_args": "-p 2"},
			inventory.Host{Port: 2, SSHArgs: "-4 -o StrictHostKeyChecking=no -o ConnectTimeout=7 -p 2"},
		},
		"another host's templates are its own": {
			vars{"ansible_host": "{{ hostvars[groups.gates[0]].ansible_host }}", "ansible_user": "{{ hostvars.gate.who }}"},
			inventory.Host{Address: "192.0.2.1", User: "gate"},
		},
		"what is not needed is not rendered": {
			vars{"x": "{{ 1 | oops }}", "ansible_user": "{{ x }}", "ansible_ssh_user": "old", "ansible_become_user": "{{ x }}"},
			inventory.Host{User: "old"},
		},
		"a local host needs no SSH settings": {
			vars{"ansible_connection": "local", "ansible_port": "{{ missing }}", "ansible_user": "u"},
			inventory.Host{Connection: inventory.Local},
		},
	} {
		h := hostWith(t, tc.vars)
		tc.want.Name = "h"
		equal(t, name, h.Bare(), tc.want)
		equal(t, name, h.Validate(), nil)
	}
}

func TestAHostThatCannotBeResolvedNamesTheVariable(t *testing.T) {
	doubling := func(levels int, seed string) vars {
		v := vars{"ansible_user": "{{ v0 }}", fmt.Sprint("v", levels): seed}
		for i := range levels {
			v[fmt.Sprint("v", i)] = fmt.Sprintf("{{ v%d }}{{ v%[1]d }}", i+1)
		}
		return v
	}
	for want, v := range map[string]vars{
		`ansible_connection: "winrm" is not a supported`:     {"ansible_connection": "winrm"},
		`ansible_port: "ssh" is not a number between 1 and`:  {"ansible_port": "ssh"},
		`ansible_become: "maybe" is not true or false`:       {"ansible_become": "maybe"},
		`ansible_user: "a\nb" has a control character`:       {"ansible_user": "a\nb"},
		`ansible_host: hostvars["x"] is undefined`:           {"ansible_host": "{{ hostvars.x.y }}"},
		"ansible_host: the value is empty":                   {"ansible_host": ""},
		`ansible_host: the filter "ipaddr" is not supported`: {"ansible_host": "{{ x | ipaddr | default('b') }}"},
		`ansible_user: the lookup "pipe" is not supported`:   {"ansible_user": "{{ lookup('pipe', 'id') }}"},
		`ansible_port: the statement "include" is not`:       {"ansible_port": "{% include 'x' %}"},
		"ansible_user: templates refer to each other":        {"ansible_user": "{{ a }}", "a": []any{"{{ a }}"}},
		"ansible_user: more than 10000 templates":            doubling(50, ""),
		"ansible_user: templates give more than":             doubling(12, fmt.Sprintf("%1000d", 0)),
		"ansible_ssh_extra_args: ":                           {"ansible_ssh_extra_args": "-p"},
		"ansible_become_user: x is undefined":                {"ansible_become": true, "ansible_become_user": "{{ x }}"},
	} {
		wantError(t, hostWith(t, v).Validate(), want)
	}
}

func TestVariablesBeatDefaults(t *testing.T) {
	defaults := inventory.Host{User: "flag", KeyFile: "flag.pem", SSHArgs: "-4", Become: inventory.Become{Enabled: true}}
	opt := inventory.WithDefaults(defaults)
	defaults.Name = "h"
	equal(t, "no variables", hostWith(t, nil, opt).Bare(), defaults)
	own := vars{"ansible_user": "u", "ansible_private_key_file": "k", "ansible_ssh_common_args": "-6", "ansible_become": false}
	equal(t, "variables", hostWith(t, own, opt).Bare(), inventory.Host{Name: "h", User: "u", KeyFile: "k", SSHArgs: "-6"})
	equal(t, "become as root", hostWith(t, vars{"ansible_user": "root"}, opt).Become.Enabled, false)
}

func TestALocalHostDoesNotBecomeItsOwnUser(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Skip("the current user has no name:", err)
	}
	for name, want := range map[string]bool{me.Username: false, "someone-else": true} {
		h := hostWith(t, vars{"ansible_connection": "local", "ansible_become": true, "ansible_become_user": name})
		equal(t, name, h.Become.Enabled, want)
	}
}

func TestUntrustedSourcesRunNothingHere(t *testing.T) {
	for _, v := range []vars{
		{"ansible_ssh_args": "-oproxycommand=x"},
		{"ansible_ssh_common_args": "-o 'ProxyCommand x'"},
		{"ansible_ssh_extra_args": "{{ hidden }}", "hidden": "-4F config"},
		{"ansible_ssh_common_args": "-o KnownHostsCommand=/bin/x"},
		{"ansible_connection": "local"},
		{"ansible_user": "{{ lookup('env', 'HOME') | default('x') }}"},
	} {
		equal(t, "when trusted", hostWith(t, v).Validate(), nil)
		if err := hostWith(t, v, inventory.WithUntrustedSources()).Validate(); !errors.Is(err, inventory.ErrUntrusted) {
			t.Errorf("%v: got %v, want ErrUntrusted", v, err)
		}
	}
	own := inventory.WithDefaults(inventory.Host{SSHArgs: "-o ProxyCommand=mine"})
	equal(t, "the caller's own", hostWith(t, vars{"ansible_ssh_args": "-F none"}, own, inventory.WithUntrustedSources()).Validate(), nil)
}

func TestAHostOutsideThePatternKeepsItsOwnSettings(t *testing.T) {
	inv := files{
		"h":                   "[web]\nw ansible_host=box ansible_port=1 ansible_ssh_args='-J j'\n[db]\nd ansible_host=box\n[all:vars]\nx=1",
		"host_vars/localhost": "y: 2",
	}.mustLoad(t, "h")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			hosts, _ := inv.Select("web")
			hosts[0].Port = 9
			d, _ := inv.Host("d")
			equal(t, "delegate", d.Bare(), inventory.Host{Name: "d", Address: "box"})
		})
	}
	wg.Wait()
	equal(t, "port", host(t, inv, "w").Port, 1)
	local := host(t, inv, "localhost")
	equal(t, "localhost", local.Bare(), inventory.Host{Name: "localhost", Connection: inventory.Local})
	equal(t, "its variables", toJSON(t, local.Vars()), `{"ansible_connection":"local","x":1,"y":2}`)
	if _, ok := inv.Host("absent"); ok {
		t.Error("found a host that is not there")
	}
}

func TestVariablesAreCopies(t *testing.T) {
	given := vars{"m": vars{"k": "{{ n }}"}, "n": 1}
	h := hostWith(t, given)
	given["m"].(vars)["k"] = "changed"
	h.Vars()["m"].(vars)["k"] = "changed"
	got, _ := h.Var("m")
	equal(t, "rendered", toJSON(t, got), `{"k":1}`)
	if _, err := h.Var("absent"); !errors.Is(err, inventory.ErrUndefined) {
		t.Errorf("got %v, want ErrUndefined", err)
	}
}

func TestBuilderMistakes(t *testing.T) {
	loop := vars{}
	loop["self"] = loop
	for want, add := range map[string]func(*inventory.Builder){
		"the host has no name":        func(b *inventory.Builder) { b.AddHost(inventory.Host{}, nil) },
		`host "h": a group has no`:    func(b *inventory.Builder) { b.AddHost(inventory.Host{Name: "h"}, nil, "") },
		`group "g": variable "c"`:     func(b *inventory.Builder) { b.AddGroup("g", vars{"c": make(chan int)}) },
		"nested more than":            func(b *inventory.Builder) { b.AddGroup("g", loop) },
		`group "g" contains itself`:   func(b *inventory.Builder) { b.AddGroup("g", nil, "g") },
		`group "all" contains itself`: func(b *inventory.Builder) { b.AddGroup("g", nil, "all") },
	} {
		var b inventory.Builder
		add(&b)
		_, err := b.Build()
		wantError(t, err, want)
	}
}

// A search of the list would pass the limit on steps.
func TestAGroupIsSearchedInOneStep(t *testing.T) {
	inv := files{"h": "[web]\nw[1:9999]\n[web:vars]\n" +
		`ansible_port="{% for i in range(99) if inventory_hostname in groups.web %}{% endfor %}{{ 1 + groups.web.index(inventory_hostname) }}"`,
	}.mustLoad(t, "h")
	equal(t, "port", host(t, inv, "w9999").Port, 9999)
}
