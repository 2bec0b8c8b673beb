package shell_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/remote/shell"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestQuote(t *testing.T) {
	for word, want := range map[string]string{
		"": "''", "df": "df", "user@host:/a-b_c.1,+%": "user@host:/a-b_c.1,+%",
		"a b": "'a b'", "it's": `'it'\''s'`, "A=b": "'A=b'", "~": "'~'", "a$b": "'a$b'", "é": "'é'",
	} {
		if got := shell.Quote(word); got != want {
			t.Errorf("Quote(%q) = %s, want %s", word, got, want)
		}
	}
}

// words draws text that is dense in what shells treat specially. It has too few
// letters to spell a command, should the quoting ever fail.
func words() *rapid.Generator[[]string] {
	pieces := append(strings.Split("qZ0 \t\n\r'\"\\`$!*?[]{}()<>|&;#~=%^,-+:@.\x01\x7f", ""),
		"\x80", "\x81", "\x88", "\xff", "é", "☃", "$q", "$(q)", `'\''`, "{q,Z}")
	word := rapid.Map(rapid.SliceOf(rapid.SampledFrom(pieces)), func(p []string) string { return strings.Join(p, "") })
	return rapid.SliceOfN(word, 1, 20)
}

func TestRealShellsReadBackTheSameWords(t *testing.T) {
	for _, name := range []string{"sh", "dash", "bash", "zsh -f", "busybox ash"} {
		t.Run(name, func(t *testing.T) {
			argv, dir := strings.Fields(name), t.TempDir()
			if _, err := exec.LookPath(argv[0]); err != nil {
				if os.Getenv("CI") == "true" {
					t.Fatal(err)
				}
				t.Skip(err)
			}
			rapid.Check(t, func(t *rapid.T) {
				words := words().Draw(t, "words")
				cmd := exec.CommandContext(t.Context(), argv[0], append(argv[1:], "-c", `printf '%s\0' `+shell.Join(words))...)
				cmd.Dir = dir
				got, err := cmd.CombinedOutput()
				if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(got) != want {
					t.Errorf("got %q, %v; want %q", got, err, want)
				}
			})
		})
	}
}

func FuzzIsName(f *testing.F) {
	for _, seed := range []string{"", "_", "a1", "1a", "a-b", "a b", "é", "aé", "a\n", "a=b"} {
		f.Add(seed)
	}
	name := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	f.Fuzz(func(t *testing.T, s string) {
		if got, want := shell.IsName(s), name.MatchString(s); got != want {
			t.Errorf("IsName(%q) = %v", s, got)
		}
	})
}

func TestScript(t *testing.T) {
	const source = "#!/bin/sh\r\n# comment\n\nif x; then\n\t# indented\n\techo \"$#\" '#' # kept  \r\nfi"
	if got, want := shell.Script(source), "if x; then\necho \"$#\" '#' # kept\nfi"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
