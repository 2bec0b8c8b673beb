package inventory_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/inventory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// files maps names to contents.
type files map[string]string

func (f files) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func (f files) load(t testing.TB, source string, opts ...inventory.Option) (*inventory.Inventory, error) {
	return inventory.Load(t.Context(), []string{source}, append(opts, inventory.WithFS(f.fs()))...)
}

func (f files) mustLoad(t testing.TB, source string) *inventory.Inventory {
	t.Helper()
	inv, err := f.load(t, source)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

// envOf gives an environment that holds only these entries, each NAME=VALUE.
func envOf(entries ...string) inventory.Option {
	return inventory.WithEnv(func(name string) (string, bool) {
		for _, entry := range entries {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return value, true
			}
		}
		return "", false
	})
}

func host(t testing.TB, inv *inventory.Inventory, name string) inventory.Host {
	t.Helper()
	h, ok := inv.Host(name)
	if !ok {
		t.Fatalf("no host %q", name)
	}
	return h
}

func names(hosts []inventory.Host) []string {
	list := []string{}
	for _, h := range hosts {
		list = append(list, h.Name)
	}
	return list
}

func toJSON(t testing.TB, v any) string {
	t.Helper()
	var out strings.Builder
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(out.String())
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}
