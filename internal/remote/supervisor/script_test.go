package supervisor

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestRealShellsDecodeEveryByte(t *testing.T) {
	// Too few letters to spell a command, should the quoting ever fail.
	pieces := append(strings.Split("qZ07 \t\n\r'\"\\`$!*%-;\x01\x7f", ""), "\x81", "\xf9", "é", "$(q)", `\n`, `\c`, "%s")
	texts := rapid.Map(rapid.SliceOf(rapid.SampledFrom(pieces)), func(p []string) string { return strings.Join(p, "") })
	for _, sh := range lab.PosixShells() {
		if sh == lab.Yash { // which cannot hold bytes that are invalid in its locale
			continue
		}
		t.Run(string(sh), func(t *testing.T) {
			argv, dir := sh.Argv(), t.TempDir()
			lab.Need(t, argv[0])
			rapid.Check(t, func(t *rapid.T) {
				text := texts.Draw(t, "text")
				input := text + "\x00" + text
				lines := `nl=${IFS#??}; printf %s ` + shell.Word(text) + `; read -r verb text; printf "$text"` + "\ninput " + shell.Format([]byte(input)) + "\n"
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
	if strings.ContainsAny(boot, "'\\!\n") {
		t.Errorf("fish or tcsh would misread %q", boot)
	}
}

func TestEveryScriptParsesAsOneLine(t *testing.T) {
	for _, text := range []string{loadScript, supervisorScript, terminalScript, bulkScript, diagnoseScript} {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", text).CombinedOutput(); err != nil || strings.Contains(text, "\n") {
			t.Errorf("%v: %s\nin %q", err, out, text)
		}
	}
}

func FuzzMarkerBodies(f *testing.F) {
	f.Add("survivor -1\nfact 1 x\ninspected 9\nstopped lease no\nterminal 7 yes /dev/pts/0")
	f.Fuzz(func(t *testing.T, bodies string) {
		var p progress
		for body := range strings.SplitSeq(bodies, "\n") {
			p.note(body)
		}
		if slices.Min(slices.Concat([]int{p.pid, p.status, p.feeder, p.terminal.shell}, p.killed, p.survivors)) < 0 {
			t.Errorf("a negative number got through: %+v", p)
		}
	})
}
