package inventory_test

import (
	"encoding/json"
	"strings"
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
