package inventory_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/inventory"
)

func TestHostListsExpand(t *testing.T) {
	for list, want := range map[string]string{
		"web[1-3],db":          "web1 web2 web3 db",
		"n[08-10,7]":           "n08 n09 n10 n7",
		"r[a-b]c[1:5:4]":       "rac1 rac5 rbc1 rbc5",
		"a, b\r\nc\t a,":       "a b c",
		"a\u00a0b":             "a b",
		"[::1]:[22-23]":        "[::1]:22 [::1]:23",
		"2001:db8::[9-10]":     "2001:db8::9 2001:db8::10",
		"10.0.[1-2].[254-255]": "10.0.1.254 10.0.1.255 10.0.2.254 10.0.2.255",
	} {
		hosts, err := inventory.ParseHosts(list)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, list, strings.Join(names(hosts), " "), want)
	}
}

func TestHostListEntriesCarryUserAndPort(t *testing.T) {
	for _, want := range []inventory.Host{
		{Name: "web"},
		{Name: "fe80::1%eth0"},
		{Name: "deploy@db:2222", Address: "db", User: "deploy", Port: 2222},
		{Name: "me@corp@db", Address: "db", User: "me@corp"},
		{Name: "me@[2001:db8::1]:22", Address: "2001:db8::1", User: "me", Port: 22},
		{Name: "[::1]", Address: "::1"},
	} {
		got, err := inventory.ParseHosts(want.Name)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, want.Name, got, []inventory.Host{want})
	}
}

func TestBadHostListsNameTheCause(t *testing.T) {
	for list, cause := range map[string]string{
		", ,":                       "names no host",
		"web[1-3":                   "bracket",
		"web1]":                     "bracket",
		"web[3-1]":                  "ends before it starts",
		"web[1-]":                   "no end",
		"web[]":                     "no end",
		"web[a-3]":                  "two numbers or two letters",
		"web:0":                     "port",
		"web:65536":                 "port",
		"web:ssh":                   "port",
		"a:b:22":                    "[address]:port",
		"@web":                      "user",
		"me@":                       "not an address",
		"-oProxyCommand=x":          "not an address",
		"a\x1bb":                    "control character",
		"w[1-99999999]":             "more than 1000000 hosts",
		"w[1-2000]x[1-2000]":        "more than 1000000 hosts",
		"w[1-99999999999999999999]": "too large",
		strings.Repeat("w", 513):    "longer than 512",
	} {
		_, err := inventory.ParseHosts(list)
		wantError(t, err, cause)
	}
}

func TestNamesFold(t *testing.T) {
	for list, want := range map[string]string{
		"":                        "",
		"web3 web1 web2 web2":     "web[1-3]",
		"web10 web9 web7 db":      "db,web[7,9-10]",
		"n08 n09 n10 n1":          "n[1,08-10]",
		"r1c1 r1c2 r2c1 r2c2":     "r[1-2]c[1-2]",
		"w1.dc1.test w2.dc1.test": "w[1-2].dc1.test",
		"[::1]:22 [::1]:23":       "[::1]:[22-23]",
	} {
		equal(t, list, inventory.FoldNames(strings.Fields(list)), want)
	}
}

func TestFoldedNamesParseBack(t *testing.T) {
	name := rapid.OneOf(
		rapid.StringMatching(`(u@)?[ab]?[0-2]{1,3}(-[0189]{1,2})?(\.x[12])?(:2[1-3])?`),
		rapid.StringMatching(`\[::[1-3]\]:[1-3]|fe80::[0-9a]{1,2}|n9{7,21}[89]`),
	)
	rapid.Check(t, func(t *rapid.T) {
		given := rapid.SliceOfN(name, 1, 60).Draw(t, "names")
		list := inventory.FoldNames(given)
		hosts, err := inventory.ParseHosts(list)
		if err != nil {
			t.Fatal(err)
		}
		got, want := slices.Sorted(slices.Values(names(hosts))), slices.Compact(slices.Sorted(slices.Values(given)))
		if !slices.Equal(got, want) {
			t.Fatalf("%q gives %q, want %q", list, got, want)
		}
	})
}

func TestHostFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"web[1-2]\ndb:22\n", "\ufeffweb1\r\nweb2\r\n\r\ndb:22", "# all\n  web1,\tweb2, # two\nweb1\u00a0db:22 \n#old\n",
	} {
		hosts, err := inventory.ReadHosts(strings.NewReader(text))
		equal(t, "error", err, nil)
		equal(t, text, names(hosts), []string{"web1", "web2", "db:22"})
	}
	for text, want := range map[string]string{
		"a\n; old":                   "line 2: ';' cannot be part of a host",
		"\"a\"":                      `line 1: '"' cannot`,
		"a\u200b":                    `line 1: '\u200b' cannot`,
		"a\xe9":                      `line 1: '\ufffd' cannot`,
		"a ansible_password=hunter2": "line 1: '=' cannot",
		"[web]\na":                   "line 1: ",
		"a\n\nb:0":                   `line 3: "b:0": port`,
		"#include racks\n":           "line 1: pdsh's #include is not supported",
	} {
		_, err := inventory.ReadHosts(strings.NewReader(text))
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows a password", err)
		}
	}
}
