package inventory_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/inventory"
)

// describe returns all that can be seen of an inventory, but for its warnings.
func describe(t testing.TB, inv *inventory.Inventory) string {
	var text strings.Builder
	fmt.Fprintln(&text, inv.Groups())
	for _, h := range inv.Hosts() {
		fmt.Fprintln(&text, h, h.Groups(), toJSON(t, h.Vars()), h.Validate())
	}
	return text.String()
}

func TestABrokenVarsFileFailsTheHostsThatNeedIt(t *testing.T) {
	inv := files{
		"h": "[web]\nfine\nown\nreader ansible_user=\"{{ hostvars.db1.who | default('x') }}\"\n" +
			"[db]\ndb1 who=me\n[data:children]\ndb\n[empty]\n",
		"group_vars/data/a.yml": "a: b: c", "host_vars/own.yml": "x=1", "group_vars/empty.yml": "[",
	}.mustLoad(t, "h")
	equal(t, "fine", host(t, inv, "fine").Validate(), nil)
	for name, file := range map[string]string{"own": "host_vars/own.yml", "db1": "group_vars/data/a.yml", "reader": "group_vars/data/a.yml"} {
		if e, ok := errors.AsType[*inventory.SourceError](host(t, inv, name).Validate()); !ok || e.File != file || e.Line != 1 {
			t.Errorf("%s: got %v, want an error in %s", name, e, file)
		}
	}
	_, err := host(t, inv, "db1").Var("who")
	wantError(t, err, "group_vars/data/a.yml:1")
	equal(t, "warnings", len(inv.Warnings()), 2)
}

func TestEachSkippedSourceIsNamed(t *testing.T) {
	f := files{"d/good": "a", "none/README.md": ""}
	for i := range 120 {
		f[fmt.Sprint("d/bad", i)] = "half\nnot an inventory"
	}
	inv, err := inventory.Load(t.Context(), []string{"d", "absent", "none", "w[1-,"}, inventory.WithFS(f.fs()), inventory.WithSkipBadSources())
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "hosts", names(inv.Hosts()), []string{"a"})
	equal(t, "warnings", len(inv.Warnings()), 123)
	wantError(t, errors.New(strings.Join(inv.Warnings(), "\n")), "d/bad119:2: word 2", "; d/bad119 is skipped", "absent is skipped", "none is skipped", "host list is skipped")
}

func TestASkippedSourceLeavesNothing(t *testing.T) {
	lines := rapid.SliceOfN(rapid.SampledFrom([]string{
		"[web]\na x=1", "[web]\nb:22 x=2", "[db]\na y=1\nc", "[ungrouped]\nweb z=1", "[all:vars]\nx=3",
		"[db]\n[db:vars]\nx=4\nansible_group_priority=5", "[web]\n[web:vars]\nx=5", "[prod:children]\nweb\n[web]", "[web:children]\nnew\n[new]\nd",
	}), 1, 6)
	rapid.Check(t, func(rt *rapid.T) {
		f := files{"d/1": strings.Join(lines.Draw(rt, "before"), "\n"), "d/3": strings.Join(lines.Draw(rt, "after"), "\n")}
		want := describe(t, f.mustLoad(t, "d"))
		f["d/2"] = strings.Join(lines.Draw(rt, "skipped"), "\n") + "\n[not a section]"
		inv, err := f.load(t, "d", inventory.WithSkipBadSources())
		if err != nil {
			rt.Fatal(err)
		}
		if got := describe(t, inv); got != want {
			rt.Fatalf("got\n%swant\n%s", got, want)
		}
	})
}

func TestAnInventoryWithNoHostsSaysSo(t *testing.T) {
	equal(t, "warnings", files{"h": "[web]\n"}.mustLoad(t, "h").Warnings(), []string{"the inventory has no hosts"})
}

func TestWhatConstructedCannotEvaluateIsNotPassedOver(t *testing.T) {
	const hosts = "a ip=192.0.2.1/24\nb\n"
	for _, rules := range []string{
		"compose:\n  ansible_host: ip | ansible.utils.ipaddr('address') if ip is defined else 'b'",
		"groups:\n  inside: ip is defined and ip | ansible.utils.ipaddr('private')",
	} {
		inv := files{"d/1": hosts, "d/2.yml": "plugin: constructed\n" + rules}.mustLoad(t, "d")
		wantError(t, host(t, inv, "a").Validate(), "d/2.yml:3: ", "ansible.utils.ipaddr")
		equal(t, "variables", toJSON(t, host(t, inv, "a").Vars()), `{"ip":"192.0.2.1/24"}`)
		equal(t, "b", host(t, inv, "b").Validate(), nil)
		equal(t, "warnings", len(inv.Warnings()), 1)
	}
}

func TestAComposedPasswordStaysSecret(t *testing.T) {
	inv := files{"d/1": "a ansible_password=" + marker, "d/2.yml": "plugin: constructed\ncompose:\n  copy: ansible_password\n" +
		"keyed_groups:\n- key: ansible_password\n- {key: inventory_hostname, parent_group: '{{ copy }}'}"}.mustLoad(t, "d")
	if text := describe(t, inv) + fmt.Sprint(inv.Warnings()); strings.Contains(text, "PLAIN") {
		t.Errorf("the password shows in %s", text)
	}
}

func TestAPipeIsASource(t *testing.T) {
	listing := `{"web": {"hosts": ["a"]}, "_meta": {"hostvars": {"a": {"ansible_user": {"__ansible_unsafe": "me"}}}}}`
	inv, err := files{}.load(t, "-", inventory.WithStdin(strings.NewReader(listing)))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "user", host(t, inv, "a").User, "me")
	_, err = files{}.load(t, "-", inventory.WithStdin(strings.NewReader(listing[:40])))
	wantError(t, err, "standard input:1: ")
}
