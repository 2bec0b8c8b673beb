package doctest

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestLinksResolve(t *testing.T) {
	for _, p := range readManual(t) {
		for _, problem := range brokenLinks(os.DirFS(root), p) {
			t.Error(problem)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const text = "# The `Top`, again\n[a](b.md#two-words) [a](#the-top-again) [a](../docs) [a](https://example.com/x) `f[T](x)`\n" +
		"[a](c.md) [a](b.md#comment)\n```\n[a](fenced.md)\n```\n"
	fsys := fstest.MapFS{"docs/a.md": {Data: []byte(text)}, "docs/b.md": {Data: []byte("## Two words\n```sh\n# comment\n```\n")}}
	want := []string{"docs/a.md:3: c.md: no such file", "docs/a.md:3: b.md#comment: no such heading"}
	if got := brokenLinks(fsys, parsePage("docs/a.md", text)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func brokenLinks(fsys fs.FS, p page) (problems []string) {
	for i, line := range strings.Split(p.prose, "\n") {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if problem := follow(fsys, p.name, match[1]); problem != "" {
				problems = append(problems, fmt.Sprintf("%s:%d: %s: %s", p.name, i+1, match[1], problem))
			}
		}
	}
	return problems
}

// follow says what is wrong with a link on the named page, if anything.
func follow(fsys fs.FS, name, target string) (problem string) {
	u, err := url.Parse(target)
	switch {
	case err != nil:
		return err.Error()
	case u.IsAbs():
		return ""
	case u.Path != "":
		name = path.Join(path.Dir(name), u.Path)
	}
	if _, err := fs.Stat(fsys, name); err != nil {
		return "no such file"
	}
	if u.Fragment == "" {
		return ""
	}
	text, err := fs.ReadFile(fsys, name)
	if err != nil {
		return err.Error()
	}
	for _, match := range heading.FindAllStringSubmatch(parsePage(name, string(text)).prose, -1) {
		if anchor(match[1]) == u.Fragment {
			return ""
		}
	}
	return "no such heading"
}

// anchor returns the fragment that GitHub gives a heading.
func anchor(title string) string {
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}
