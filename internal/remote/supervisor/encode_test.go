package supervisor

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestRealShellsDecodeEveryByte(t *testing.T) {
	// Too few letters to spell a command, should the quoting ever fail.
	pieces := append(strings.Split("qZ07 \t\n\r'\"\\`$!*%-;\x01\x7f", ""), "\x81", "\xf9", "é", "$(q)", `\n`, `\c`, "%s")
	texts := rapid.Map(rapid.SliceOf(rapid.SampledFrom(pieces)), func(p []string) string { return strings.Join(p, "") })
	for _, name := range []string{"dash", "bash --posix", "busybox ash"} {
		t.Run(name, func(t *testing.T) {
			argv, dir := strings.Fields(name), t.TempDir()
			lab.Need(t, argv[0])
			rapid.Check(t, func(t *rapid.T) {
				text := texts.Draw(t, "text")
				input := text + "\x00" + text
				lines := program(":") + `; printf %s ` + word(text) + `; read -r verb text; printf "$text"` + "\ninput " + format([]byte(input)) + "\n"
				if strings.ContainsFunc(lines, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }) || strings.Count(lines, "\n") != 2 {
					t.Fatalf("not two lines of printable ASCII: %q", lines)
				}
				cmd := exec.CommandContext(t.Context(), argv[0], append(argv[1:], "-c", readLoop)...)
				cmd.Dir, cmd.Stdin = dir, strings.NewReader(lines)
				if got, err := cmd.CombinedOutput(); err != nil || string(got) != text+input {
					t.Errorf("got %q, %v; want %q", got, err, text+input)
				}
			})
		})
	}
}

func TestTheLoginShellSeesNothingToInterpret(t *testing.T) {
	_, quoted, _ := strings.Cut(boot, "'")
	if inside := strings.TrimSuffix(quoted, "' "); strings.ContainsAny(inside, "'\\!\n") {
		t.Errorf("fish or tcsh would misread %q", inside)
	}
}

func TestEveryProgramParsesAsOneLine(t *testing.T) {
	for _, text := range []string{supervisorProgram, terminalProgram, bulkProgram} {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", text).CombinedOutput(); err != nil || strings.Contains(text, "\n") {
			t.Errorf("%v: %s\nin %q", err, out, text)
		}
	}
}
