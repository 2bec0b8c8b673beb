package inventory_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

func TestAnInventoryKeepsIdentities(t *testing.T) {
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "own", Identity: "acme"}, nil)
	b.AddHost(inventory.Host{Name: "own"}, nil, "web")
	b.AddHost(inventory.Host{Name: "local", Connection: inventory.Local}, nil)
	inv, err := b.Build(inventory.WithDefaults(inventory.Host{Identity: "default"}))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"own": "acme", "local": "default"} {
		if h, _ := inv.Host(name); h.Bare().Identity != want {
			t.Errorf("%s has the identity %q, want %q", name, h.Identity, want)
		}
	}
	if data, _ := json.Marshal(inventory.Host{Name: "web"}); strings.Contains(string(data), "Identity") {
		t.Errorf("a host with no identity marshals as %s", data)
	}
}
