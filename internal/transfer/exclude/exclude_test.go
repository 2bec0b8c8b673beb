package exclude

import (
	"strings"
	"testing"
)

func TestBadPatternsAreNamed(t *testing.T) {
	for _, pattern := range []string{"", "/", "./a", "a[", "[]", "[!]", "[z-a]", "[[:no:]]", "\xff"} {
		if _, err := Compile([]string{"good", pattern}); err == nil || strings.Contains(err.Error(), "good") {
			t.Errorf("%q gave %v", pattern, err)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, seed := range []string{"a", "*.log", "/a/**/", `[!]a-\]]\*`, "a/***"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		list, err := Compile([]string{pattern})
		if isName := !strings.ContainsAny(pattern, "*?[/"); err == nil && isName && !list.Match("dir/"+pattern, false) {
			t.Errorf("%q does not match itself", pattern)
		}
	})
}
