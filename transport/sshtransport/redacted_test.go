package sshtransport

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

func TestResolveRedactedHidesWhatFollowsFromASecret(t *testing.T) {
	const secret, hidden = "s3cret", "<redacted>"
	for _, tt := range []struct {
		variable, value string
		want            Settings
		fails           bool
	}{
		{"ansible_user", "deploy", Settings{Address: "h", Port: 22, User: "deploy"}, false},
		{"ansible_user", "{{ word }}", Settings{Address: "h", Port: 22, User: hidden}, false},
		{"ansible_host", "{{ word }}.test", Settings{Address: hidden, Port: 22}, false},
		{"ansible_port", "{{ number }}", Settings{Address: "h"}, false},
		{"ansible_private_key_file", "/{{ word }}", Settings{Address: "h", Port: 22, IdentityFiles: []string{hidden}}, false},
		{"ansible_ssh_common_args", "-o 'ProxyCommand=relay {{ word }}'", Settings{Address: "h", Port: 22, ProxyCommand: hidden}, false},
		{"ansible_ssh_common_args", "-J {{ word }} -p {{ number }}", Settings{Address: "h", ProxyJump: hidden}, false},
		{"ansible_ssh_common_args", "-F /missing/{{ word }}", Settings{}, true},
	} {
		var b inventory.Builder
		b.AddHost(inventory.Host{Name: "h"}, map[string]any{
			tt.variable: tt.value, "word": inventory.NewSecret(secret), "number": inventory.NewSecret("2207"),
		})
		got, err := newTransport(t).ResolveRedacted(t.Context(), must(b.Build()).Hosts()[0])
		if !reflect.DeepEqual(got, tt.want) || (err != nil) != tt.fails || strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%s=%s: got %+v, %v; want %+v", tt.variable, tt.value, got, err, tt.want)
		}
	}
}
