package hosttext_test

import (
	"io"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

func TestTailKeepsTheLastBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(0, 20).Draw(t, "limit")
		tail, all := hosttext.NewTail(limit), ""
		for _, chunk := range rapid.SliceOf(rapid.String()).Draw(t, "chunks") {
			if n, err := io.WriteString(tail, chunk); n != len(chunk) || err != nil {
				t.Fatalf("Write(%q) = %d, %v", chunk, n, err)
			}
			all += chunk
		}
		if want := all[max(0, len(all)-limit):]; tail.String() != want || tail.Truncated() != (want != all) {
			t.Fatalf("of %q, kept %q with Truncated %v; want %q", all, tail, tail.Truncated(), want)
		}
	})
}

func TestTailExcerpt(t *testing.T) {
	for written, want := range map[string]string{
		"":                     "",
		"a\nb\x1b\n":           `a / b\x1b`,
		"0123456789":           "…23456789",
		"é1234567":             "…1234567",
		"gone\n\n\n\n\n\n\n\n": "",
	} {
		tail := hosttext.NewTail(8)
		_, _ = io.WriteString(tail, written)
		if got := tail.Excerpt(); got != want {
			t.Errorf("after %q, Excerpt = %q, want %q", written, got, want)
		}
	}
}
