package inventory_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/inventory"
)

func TestPatternsFromFiles(t *testing.T) {
	inv := files{"h": "w[1:3] x=1", "site.retry": "\ufeffw3\r\n\r\nw1\r\n", "empty": "\n"}.mustLoad(t, "h")
	hosts, err := inv.Select("@site.retry,w2,!w1")
	equal(t, "error", err, nil)
	equal(t, "hosts", names(hosts), []string{"w3", "w2"})
	_, err = inv.Select("@empty")
	wantError(t, err, "names no host")
	_, err = inv.Select("@absent")
	wantError(t, err, "@absent")
}

func TestAContainersNameIsOneTerm(t *testing.T) {
	inv := files{}.mustLoad(t, "docker://a[1-3],b")
	hosts, err := inv.Select("docker://a*:b:!docker://a2")
	equal(t, "error", err, nil)
	equal(t, "hosts", names(hosts), []string{"docker://a1", "docker://a3", "b"})
	equal(t, "connection", hosts[0].Connection, inventory.Docker)
}

func TestUnmatchedTerms(t *testing.T) {
	inv := files{"h": "[web]\nw1\n[empty]"}.mustLoad(t, "h")
	equal(t, "terms", inv.Unmatched("web:empty:localhost:x*:!prdo"), []string{"x*", "!prdo"})
}

func TestPatternsAreSetAlgebra(t *testing.T) {
	group := rapid.SampledFrom([]string{"a", "b", "c", "d"})
	rapid.Check(t, func(t *rapid.T) {
		var b inventory.Builder
		terms := rapid.SliceOfN(rapid.StringMatching(`[&!]?[a-d]`), 1, 6).Draw(t, "terms")
		want := []string{}
		for name := range strings.FieldsSeq("h1 h2 h3 h4 h5") {
			groups := rapid.SliceOf(group).Draw(t, name)
			b.AddHost(inventory.Host{Name: name}, nil, groups...)
			anyPlain, chosen, kept := false, false, true
			for _, term := range terms {
				if in := slices.Contains(groups, term[len(term)-1:]); len(term) == 1 {
					anyPlain, chosen = true, chosen || in
				} else {
					kept = kept && in == (term[0] == '&')
				}
			}
			if kept && (chosen || !anyPlain) {
				want = append(want, name)
			}
		}
		inv, err := b.Build()
		if err != nil {
			t.Fatal(err)
		}
		hosts, err := inv.Select(strings.Join(terms, ":"))
		if got := names(hosts); err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}
