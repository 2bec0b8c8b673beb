package sshpattern

import (
	"path"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMatchAgreesWithPathMatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[ab]{0,6}`).Draw(t, "name")
		pattern := rapid.StringMatching(`[ab*?]{0,6}`).Draw(t, "pattern")
		if want, _ := path.Match(pattern, name); Match(name, pattern) != want {
			t.Fatalf("want %v", want)
		}
	})
}

func TestMatchList(t *testing.T) {
	for _, tt := range []struct {
		name, list string
		want       bool
	}{
		{"a", "b,a", true},
		{"a", "*,!a", false},
		{"a", "!b", false},
		{"db1", "db[12]", false},
		{"[h]:2222", "[h]:*", true},
		{strings.Repeat("a", 200), strings.Repeat("*a", 100) + "b", false},
	} {
		if got := MatchList(tt.name, tt.list); got != tt.want {
			t.Errorf("MatchList(%q, %q) = %v", tt.name, tt.list, got)
		}
	}
}

func TestLowerLeavesOtherScriptsAlone(t *testing.T) {
	if got := Lower("AbÉ\xff"); got != "abÉ\xff" {
		t.Errorf("got %q", got)
	}
}
