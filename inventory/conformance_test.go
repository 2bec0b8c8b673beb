package inventory_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/inventory"
)

var caseSets = flag.String("cases", "testdata/*", "glob of the directories that hold inventory/ and connection/ cases")

// eachCase runs test in the directory of each case of a kind, with what
// Ansible answered there.
func eachCase[Expected any](t *testing.T, kind string, test func(*testing.T, Expected)) {
	dirs, err := filepath.Glob(filepath.Join(*caseSets, kind, "*"))
	if err != nil || len(dirs) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Chdir(dir)
			var want Expected
			readJSON(t, "case.json", &want)
			readJSON(t, "expected.json", &want)
			test(t, want)
		})
	}
}

func readJSON(t *testing.T, name string, v any) {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	if name == "case.json" { // its list of patterns is a map in expected.json
		data = bytes.Replace(data, []byte(`"patterns"`), []byte(`"asked"`), 1)
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(v); err != nil {
		t.Fatal(err)
	}
}

// A setup is how Ansible was run in a case.
type setup struct {
	InRepo   bool `json:"in_repo"`
	Tolerant bool
}

func (s setup) options() []inventory.Option {
	opts := []inventory.Option{envOf("LC_ALL=C.UTF-8")}
	if s.InRepo {
		// An empty file in place of the machine's own, for a case that has none.
		file := "ansible.cfg"
		if _, err := os.Stat(file); err != nil {
			file = os.DevNull
		}
		opts = append(opts, inventory.WithAnsibleConfig(file))
	}
	if s.Tolerant {
		opts = append(opts, inventory.WithSkipBadSources())
	}
	return opts
}

type inventoryCase struct {
	setup
	Source        string
	Error         bool
	Hosts         map[string]map[string]any
	Groups        map[string][]string
	Order         []string
	Patterns      map[string][]string
	PatternErrors []string `json:"pattern_errors"`
}

func TestInventoriesReadAsInAnsible(t *testing.T) {
	eachCase(t, "inventory", func(t *testing.T, want inventoryCase) {
		for _, opts := range [][]inventory.Option{nil, {inventory.WithFS(os.DirFS("."))}} {
			inv, err := inventory.Load(t.Context(), []string{want.Source}, append(opts, want.options()...)...)
			if want.Error {
				if e, ok := errors.AsType[*inventory.SourceError](err); !ok || e.Line == 0 || inv != nil {
					t.Fatalf("got %v, want an error with a file and a line", err)
				}
				continue
			}
			if err != nil {
				t.Fatal(err)
			}
			checkInventory(t, inv, want)
		}
	})
}

func checkInventory(t *testing.T, inv *inventory.Inventory, want inventoryCase) {
	equal(t, "order", names(inv.Hosts()), want.Order)
	equal(t, "groups", inv.Groups(), slices.Sorted(maps.Keys(want.Groups)))
	for name, members := range want.Groups {
		hosts, _ := inv.Group(name)
		equal(t, "group "+name, slices.Sorted(slices.Values(names(hosts))), slices.Sorted(slices.Values(members)))
	}
	for _, h := range inv.Hosts() {
		equal(t, "variables of "+h.Name, toJSON(t, h.Vars()), toJSON(t, want.Hosts[h.Name]))
		for _, name := range inv.Groups() {
			equal(t, h.Name+" is in "+name, slices.Contains(h.Groups(), name), slices.Contains(want.Groups[name], h.Name))
		}
	}
	for pattern, selected := range want.Patterns {
		hosts, err := inv.Select(pattern)
		if err != nil {
			t.Error(err)
		}
		equal(t, "pattern "+pattern, names(hosts), selected)
	}
	for _, pattern := range want.PatternErrors {
		if _, err := inv.Select(pattern); err == nil {
			t.Errorf("pattern %q gave no error", pattern)
		}
	}
}

// A connection has the zero value where expected.json has null.
type connection struct {
	Error        bool
	Connection   string
	Address      string
	Port         int
	User         string
	IdentityFile []string `json:",omitempty"`
	ProxyCommand string
	ProxyJump    string
	Become       bool
	BecomeMethod string `json:"become_method"`
	BecomeUser   string `json:"become_user"`
}

type connectionCase struct {
	setup
	Source, Target string
	Hosts          map[string]connection
}

func TestHostsAreReachedAsByAnsible(t *testing.T) {
	eachCase(t, "connection", func(t *testing.T, want connectionCase) {
		inv, err := inventory.Load(t.Context(), []string{want.Source}, want.options()...)
		if err != nil {
			t.Fatal(err)
		}
		hosts, err := inv.Select(want.Target)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "hosts", slices.Sorted(slices.Values(names(hosts))), slices.Sorted(maps.Keys(want.Hosts)))
		for _, h := range hosts {
			got, err := connectionOf(t, h)
			if got.Error = err != nil; got.Error && !want.Hosts[h.Name].Error {
				t.Error(err)
			}
			equal(t, h.Name, toJSON(t, got), toJSON(t, want.Hosts[h.Name]))
		}
	})
}

// connectionOf applies ssh's rules to h, as a transport would.
func connectionOf(t *testing.T, h inventory.Host) (connection, error) {
	if err := h.Validate(); err != nil {
		return connection{}, err
	}
	if h.Connection == inventory.Local {
		return connection{Connection: "local"}, nil
	}
	words, err := sshconfig.SplitArgs(h.SSHArgs)
	if err != nil {
		t.Fatalf("%s is valid, but: %v", h, err)
	}
	args, err := sshconfig.ParseArgs(words)
	if err != nil {
		t.Fatalf("%s is valid, but: %v", h, err)
	}
	args.Port, args.User = cmp.Or(h.Port, args.Port), cmp.Or(h.User, args.User)
	if h.KeyFile != "" {
		args.IdentityFiles = slices.Insert(args.IdentityFiles, 0, h.KeyFile)
	}
	config, err := sshconfig.Load(sshconfig.Options{File: cmp.Or(args.ConfigFile, "none"), Home: t.TempDir(), LocalUser: "nobody"})
	if err != nil {
		return connection{}, err
	}
	s, err := config.Resolve(t.Context(), cmp.Or(h.Address, h.Name), args)
	if err != nil {
		return connection{}, err
	}
	c := connection{
		Connection: "ssh", Address: s.HostName, Port: s.Port, IdentityFile: s.RawIdentityFiles,
		ProxyCommand: s.ProxyCommand, ProxyJump: s.ProxyJump,
	}
	if s.User != "nobody" {
		c.User = s.User
	}
	if b := h.Become; b.Enabled {
		c.Become, c.BecomeMethod, c.BecomeUser = true, cmp.Or(b.Method, "sudo"), cmp.Or(b.User, "root")
	}
	return c, nil
}
