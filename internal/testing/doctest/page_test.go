package doctest

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

const root = "../../.."

// A page is a Markdown file, taken apart.
type page struct {
	name     string // from the repository's root
	prose    string // with the lines of fences left empty
	snippets []snippet
}

// A snippet is the text of a go fence.
type snippet struct {
	page string
	line int
	text string
}

func readManual(t *testing.T) []page {
	t.Helper()
	var pages []page
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		names, err := fs.Glob(os.DirFS(root), pattern)
		if err != nil || len(names) == 0 {
			t.Fatalf("no pages match %s: %v", pattern, err)
		}
		for _, name := range names {
			text, err := fs.ReadFile(os.DirFS(root), name)
			if err != nil {
				t.Fatal(err)
			}
			pages = append(pages, parsePage(name, string(text)))
		}
	}
	return pages
}

func parsePage(name, text string) page {
	p := page{name: name}
	var prose strings.Builder
	var fenced, isGo bool
	for i, line := range strings.Split(text, "\n") {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case isFence:
			fenced = !fenced
			if isGo = fenced && language == "go"; isGo {
				p.snippets = append(p.snippets, snippet{page: name, line: i + 2})
			}
		case isGo:
			p.snippets[len(p.snippets)-1].text += line + "\n"
		case !fenced:
			prose.WriteString(line)
		}
		prose.WriteByte('\n')
	}
	p.prose = prose.String()
	return p
}
