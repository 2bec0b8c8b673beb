package inventory_test

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

func TestViaIsAValue(t *testing.T) {
	box := inventory.Host{Name: "box", Connection: inventory.Docker}
	server := hostWith(t, map[string]any{"ansible_port": 2200})
	same := inventory.Host{Name: "h", Port: 2200}
	equal(t, "alike", box.WithVia(server).Bare() == box.WithVia(same).Bare(), true)
	same.Become.Enabled = true
	equal(t, "with become", box.WithVia(server).Bare() == box.WithVia(same).Bare(), false)
	equal(t, "removed", box.WithVia(server).WithVia(inventory.Host{}) == box, true)
	via, ok := box.WithVia(server).Via()
	equal(t, "via", ok && via == server, true)
	box.Identity = "acme"
	via, _ = box.WithVia(server).Via()
	equal(t, "identity", via.Identity, "acme")
}

func TestViaIsValidated(t *testing.T) {
	server := inventory.Host{Name: "server"}
	for want, h := range map[string]inventory.Host{
		"type ssh cannot go via":   inventory.Host{Name: "a"}.WithVia(server),
		"type local cannot go via": inventory.Host{Name: "a", Connection: inventory.Local}.WithVia(server),
		`via "b": port -1`:         inventory.Host{Name: "a", Connection: inventory.Podman}.WithVia(inventory.Host{Name: "b", Port: -1}),
	} {
		if err := h.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestHostJSON(t *testing.T) {
	data, _ := json.Marshal(inventory.Host{Name: "a"})
	equal(t, "an SSH host", string(data), `{"Name":"a","Connection":"","Address":"","Port":0,"User":"","KeyFile":"","Password":"",`+
		`"SSHArgs":"","Become":{"Enabled":false,"User":"","Method":"","Password":""}}`)
	pod := inventory.Host{Name: "pod", Connection: inventory.Kubectl, Exec: inventory.Exec{Namespace: "prod"}}.
		WithVia(inventory.Host{Name: "tools", Connection: inventory.Docker}.WithVia(inventory.Host{Name: "server", Port: 2200}))
	data, _ = json.Marshal(pod)
	var back inventory.Host
	if err := json.Unmarshal(data, &back); err != nil || back != pod {
		t.Errorf("%s came back as %#v, %v", data, back, err)
	}
}

func TestAnInventoryFollowsVias(t *testing.T) {
	inv := files{"h": `server ansible_become=yes ansible_user='{{ ansible_password }}' ansible_password=hunter2
broken ansible_port=x
ssh inhaul_via=server
[boxes]
outer
inner inhaul_via=outer
here inhaul_via=''
a inhaul_via=b
b inhaul_via=a
above inhaul_via=a
self inhaul_via=self
lost inhaul_via=nowhere
beyond inhaul_via=lost
behind inhaul_via=broken
n[0:20] inhaul_via='n{{ inventory_hostname[1:] | int + 1 }}'
[boxes:vars]
ansible_connection=docker
inhaul_via=server
`}.mustLoad(t, "h")
	var wg sync.WaitGroup
	for name, want := range map[string]string{
		"a": "cycle: a via b via a", "b": "cycle: b via a via b", "above": "cycle: above via a via b via a", "self": "cycle: self via self",
		"lost": `inhaul_via: "nowhere" is not a host`, "beyond": `via "lost": inhaul_via: "nowhere"`, "behind": `via "broken": ansible_port`,
		"ssh": "inhaul_via: it is only for", "n0": "more than 16 hosts",
	} {
		wg.Go(func() {
			h, _ := inv.Host(name)
			if err := h.Validate(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", name, err, want)
			}
		})
	}
	wg.Wait()
	inner := host(t, inv, "inner")
	outer, _ := inner.Via()
	server, _ := outer.Via()
	equal(t, "error", inner.Validate(), nil)
	equal(t, "chain", outer == host(t, inv, "outer") && server == host(t, inv, "server") && server.Become.Enabled, true)
	if shown := toJSON(t, inner) + inner.GoString(); strings.Contains(shown, "hunter2") || !strings.Contains(shown, `Name:"server"`) {
		t.Errorf("the chain shows as %s", shown)
	}
	_, ok := host(t, inv, "here").Via()
	equal(t, "an empty inhaul_via", ok, false)
}
