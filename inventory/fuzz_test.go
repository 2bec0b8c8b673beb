package inventory_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/watchdog"
)

// wideRange matches input that may be valid and still too big to be quick.
var wideRange = regexp.MustCompile(`\[[^\]]*\d{4}|(?s)(\[[^\]]*[:-].*){3}`)

func checkDistinct(t *testing.T, hosts []inventory.Host) {
	if list := slices.Sorted(slices.Values(names(hosts))); len(slices.Compact(list)) != len(hosts) {
		t.Fatalf("a host is repeated in %q", names(hosts))
	}
}

func fuzzSource(f *testing.F, name string) {
	addSeeds(f, "testdata/*/*/*/"+name)
	f.Fuzz(func(t *testing.T, text string) {
		if slices.ContainsFunc(strings.Split(text, "\n"), wideRange.MatchString) {
			return
		}
		inv, err := files{name: text}.load(t, name)
		if err != nil {
			// A panic comes back from the watchdog as another type.
			if _, ok := errors.AsType[*inventory.SourceError](err); !ok {
				t.Fatal(err)
			}
			return
		}
		checkDistinct(t, inv.Hosts())
		for _, h := range inv.Hosts() {
			if toJSON(t, h.Vars()); !slices.Contains(h.Groups(), "all") {
				t.Fatalf("%s is not in all", h)
			}
		}
	})
}

func FuzzINI(f *testing.F)  { fuzzSource(f, "hosts.ini") }
func FuzzYAML(f *testing.F) { fuzzSource(f, "hosts.yml") }
func FuzzJSON(f *testing.F) { fuzzSource(f, "hosts.json") }

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{"web:&db:!w1", "w[!1]*,~^d.\\Z", "all[1:2]", "web[-1] ::1", "@h"} {
		f.Add(seed)
	}
	inv := files{"h": "[web]\nw[1:3] x=1\n[db]\nw1\nd1\n::1"}.mustLoad(f, "h")
	f.Fuzz(func(t *testing.T, pattern string) {
		hosts, _ := inv.Select(pattern)
		checkDistinct(t, hosts)
	})
}

func FuzzRanges(f *testing.F) {
	for _, seed := range []string{"web[1-3,07],me@db:22", "[::1]:[1-2]", "r[a:e:2]x[01-10]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if wideRange.MatchString(list) {
			return
		}
		hosts, err := inventory.ParseHosts(list)
		if err != nil {
			return
		}
		again, err := inventory.ParseHosts(inventory.FoldNames(names(hosts)))
		equal(t, "error", err, nil)
		equal(t, "names", slices.Sorted(slices.Values(names(again))), slices.Sorted(slices.Values(names(hosts))))
	})
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{
		"{{ hostvars[groups['gates'][0]].who }}", "a {{- l[1:].0 | default(m.k, true) -}} {# c #}",
		"{{ lookup('env', 'X', default=omit) }}", "{{ t }}", "{{ ansible_password[:9] }}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h := hostWith(t, vars{"t": text, "l": []any{1, "{{ m }}"}, "m": vars{"k": nil}, "ansible_password": marker},
			inventory.WithEnv(func(string) (string, bool) { return "", false }))
		v, err := h.Var("t")
		if !strings.Contains(text, "{") {
			equal[any](t, "plain text", v, text)
		}
		if !strings.Contains(text, "PLAIN") {
			checkHidden(t, v, err)
		}
	})
}

func FuzzHostFile(f *testing.F) {
	f.Add("# rack\r\nweb[1-3] db:22 # last\n\n[::1]:2\n")
	f.Fuzz(func(t *testing.T, text string) {
		if !wideRange.MatchString(text) {
			hosts, _ := inventory.ReadHosts(strings.NewReader(text))
			checkDistinct(t, hosts)
		}
	})
}

// addSeeds adds the files that match pattern to the corpus.
func addSeeds(f *testing.F, pattern string) {
	seeds, _ := filepath.Glob(pattern)
	for _, seed := range seeds {
		data, err := os.ReadFile(seed)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(data))
	}
}

func FuzzAnsibleConfig(f *testing.F) {
	addSeeds(f, "testdata/*/*/*/ansible.cfg")
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := files{"h": "a", "ansible.cfg": text}.load(t, "h", inventory.WithAnsibleConfig(""), envOf())
		if _, panicked := errors.AsType[*watchdog.PanicError](err); panicked {
			t.Fatal(err)
		}
		if err == nil {
			equal(t, "hosts", names(inv.Hosts()), []string{"a"})
		}
	})
}

// Rules never lose a host, and a file that is skipped leaves nothing behind.
func FuzzConstructed(f *testing.F) {
	addSeeds(f, "testdata/*/*/*/inventory/[23]0-*.yml")
	const hosts = "[web]\nweb1 site=north cpus=4 roles=\"['app']\" tags=\"{'env': ''}\"\nweb2\n"
	alone := describe(f, files{"d/a": hosts}.mustLoad(f, "d"))
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := files{"d/a": hosts, "d/b.yml": "plugin: constructed\n" + text}.load(t, "d", inventory.WithSkipBadSources())
		if _, panicked := errors.AsType[*watchdog.PanicError](err); panicked {
			t.Fatal(err)
		}
		if err != nil { // groups that contain each other
			return
		}
		if checkDistinct(t, inv.Hosts()); len(inv.Hosts()) < 2 {
			t.Errorf("got %v", inv.Hosts())
		}
		if got := describe(t, inv); strings.HasSuffix(strings.Join(inv.Warnings(), ""), "d/b.yml is skipped") {
			equal(t, "what is left", got, alone)
		}
	})
}
