package hosttext_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestLineAndBlock(t *testing.T) {
	for _, tt := range []struct{ text, line, block string }{
		{"", "", ""},
		{`héllo ☃ "a" \n ` + "\ufffd", `héllo ☃ "a" \n ` + "\ufffd", `héllo ☃ "a" \n ` + "\ufffd"},
		{"a\tb\nc\r\nd\re", `a\tb\nc\r\nd\re`, "a\tb\nc\nd\\re"},
		{"\x1b]0;title\a\x00\x7f", `\x1b]0;title\a\x00\x7f`, `\x1b]0;title\a\x00\x7f`},
		{"\u009b\u0085\u202e\u2066\u2028", `\u009b\u0085\u202e\u2066\u2028`, `\u009b\u0085\u202e\u2066\u2028`},
		{"\xff\x9b\xe2\x98", `\xff\x9b\xe2\x98`, `\xff\x9b\xe2\x98`},
	} {
		if got := hosttext.Line(tt.text); got != tt.line {
			t.Errorf("Line(%q) = %q, want %q", tt.text, got, tt.line)
		}
		if got := hosttext.Block(tt.text); got != tt.block {
			t.Errorf("Block(%q) = %q, want %q", tt.text, got, tt.block)
		}
	}
}

func TestExcerpt(t *testing.T) {
	for _, tt := range []struct {
		text  string
		limit int
		want  string
	}{
		{" \n", 10, ""},
		{"\none\r\n\r\ntwo\rthree\n", 80, "one / two / three"},
		{"12345", 5, "12345"},
		{"123456", 5, "…23456"},
		{"☃☃☃", 5, "…☃"},
		{"abc", 0, "…"},
		{"no\x1b[0m", 80, `no\x1b[0m`},
	} {
		if got := hosttext.Excerpt(tt.text, tt.limit); got != tt.want {
			t.Errorf("Excerpt(%q, %d) = %q, want %q", tt.text, tt.limit, got, tt.want)
		}
	}
}

// steers lists by number what can move a cursor or reorder a line.
func steers(r rune) bool {
	return r < 0x20 || 0x7f <= r && r <= 0x9f || r == 0x61c || r == 0x200e || r == 0x200f ||
		0x2028 <= r && r <= 0x202e || 0x2066 <= r && r <= 0x2069
}

func checkSafe(t rapid.TB, text string, limit int) {
	line, excerpt := hosttext.Line(text), hosttext.Excerpt(text, limit)
	block := strings.NewReplacer("\n", "", "\t", "").Replace(hosttext.Block(text))
	for _, got := range []string{line, block, excerpt} {
		if !utf8.ValidString(got) || strings.ContainsFunc(got, steers) {
			t.Errorf("%q became %q, which is not safe to print", text, got)
		}
	}
	if again := hosttext.Line(line); again != line {
		t.Errorf("Line changed %q again, to %q", line, again)
	}
	// No byte's escape is longer than four.
	if len(excerpt) > 4*limit+len("…") {
		t.Errorf("Excerpt(%q, %d) has %d bytes", text, limit, len(excerpt))
	}
}

func TestAnyTextBecomesSafe(t *testing.T) {
	raw := rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
	rapid.Check(t, func(t *rapid.T) {
		checkSafe(t, rapid.OneOf(rapid.String(), raw).Draw(t, "text"), rapid.IntRange(0, 40).Draw(t, "limit"))
	})
}

func FuzzSafe(f *testing.F) {
	f.Add("a\x1b[2J\r\n\u202e\xff☃", uint8(4))
	f.Fuzz(func(t *testing.T, text string, limit uint8) { checkSafe(t, text, int(limit)) })
}
