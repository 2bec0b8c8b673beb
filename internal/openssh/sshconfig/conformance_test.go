package sshconfig_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

// Each expected.json is what OpenSSH 10.5 printed for `ssh -G -F config alias`,
// with the case's directory as ~/.ssh and null for what is unset.
func TestConformance(t *testing.T) {
	cases, _ := filepath.Glob("testdata/conformance/*")
	if len(cases) == 0 {
		t.Fatal("no cases")
	}
	for _, dir := range cases {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			opts := files{}.options(t)
			if err := os.CopyFS(filepath.Join(opts.Home, ".ssh"), os.DirFS(dir)); err != nil {
				t.Fatal(err)
			}
			var expected map[string]map[string]any
			data, _ := os.ReadFile(filepath.Join(dir, "expected.json"))
			if err := json.Unmarshal(data, &expected); err != nil {
				t.Fatal(err)
			}
			for alias, want := range expected {
				s, err := resolve(t, opts, alias)
				got := asRecorded(s, err)
				for key := range want {
					if value, ok := got[key]; !ok || !reflect.DeepEqual(value, want[key]) {
						t.Errorf("%s: %s = %#v, want %#v (error: %v)", alias, key, value, want[key], err)
					}
				}
			}
		})
	}
}

func asRecorded(s sshconfig.Settings, err error) map[string]any {
	if err != nil {
		return map[string]any{"error": true}
	}
	orNull := func(value string) any {
		if value == "" {
			return nil
		}
		return value
	}
	if _, set := s.Origin("User"); !set {
		s.User = ""
	}
	identities := []any{}
	for _, path := range s.RawIdentityFiles {
		identities = append(identities, path)
	}
	return map[string]any{
		"hostname":            s.HostName,
		"user":                orNull(s.User),
		"port":                float64(s.Port),
		"identityfile":        identities,
		"identitiesonly":      yesNo(s.IdentitiesOnly),
		"serveraliveinterval": s.ServerAliveInterval.Seconds(),
		"proxyjump":           orNull(s.ProxyJump),
		"proxycommand":        orNull(s.ProxyCommand),
		"proxyusefdpass":      yesNo(s.ProxyUseFdpass),
		"controlpath":         orNull(s.ControlPath),
	}
}
