package memtransport

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func matchByRegexp(pattern, s string) bool {
	return regexp.MustCompile(`^(?s:` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `)$`).MatchString(s)
}

func FuzzMatch(f *testing.F) {
	f.Add("web*", "web17")
	f.Add("cat *", "cat /etc/a\nb")
	f.Add("a*a", "a")
	f.Add(`[a]?\*`, `[a]?\x`)
	f.Fuzz(func(t *testing.T, pattern, s string) {
		if !utf8.ValidString(pattern) || !utf8.ValidString(s) || len(pattern) > 200 {
			return // beyond regexp
		}
		if got, want := match(pattern, s), matchByRegexp(pattern, s); got != want {
			t.Errorf("match(%q, %q) = %v, want %v", pattern, s, got, want)
		}
	})
}

func TestTableFindsTheLatestMatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		patterns := rapid.SliceOf(rapid.StringMatching(`[ab*]{0,4}`)).Draw(t, "patterns")
		host := rapid.StringMatching(`[ab]{0,4}`).Draw(t, "host")
		var table table[int]
		want := 0
		for i, pattern := range patterns {
			if table.add(pattern, i+1); matchByRegexp(pattern, host) {
				want = i + 1
			}
		}
		if got, ok := table.latest(host); got != want || ok != (want > 0) {
			t.Errorf("found pattern %d, %v; want %d", got, ok, want)
		}
	})
}
