package inventory_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

// Each part of an accepted URL lands in one setting, and none can pass for an option.
func FuzzContainerURL(f *testing.F) {
	for _, seed := range []string{"docker://web", "podman://db[1-2]", "kubectl://pod", "kubectl://prod/pod/app", "kubectl://prod/-pod"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if wideRange.MatchString(list) {
			return
		}
		hosts, _ := inventory.ParseHosts(list)
		for _, h := range hosts {
			if !strings.Contains(h.Name, "://") {
				continue
			}
			parts := slices.DeleteFunc([]string{h.Exec.Namespace, h.Address, h.Exec.Container}, func(part string) bool { return part == "" })
			url := string(h.Connection) + "://" + strings.Join(parts, "/")
			// An empty namespace is the default one.
			if url != strings.Replace(h.Name, ":///", "://", 1) || h.Address == "" || strings.Contains(url, "/-") || h.Validate() != nil {
				t.Errorf("%q was read as %#v", h.Name, h)
			}
		}
	})
}
