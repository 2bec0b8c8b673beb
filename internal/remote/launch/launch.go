// Package launch writes the sh text that starts a user's command, for the
// supervisor and for a job's wrapper.
package launch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/transport"
)

// ErrNoCgroup is the cause when a command asks for a cgroup that its host cannot give.
var ErrNoCgroup = errors.New("the command asks for a Cgroup, and the host has no cgroup v2 that this user may write to: become root, or delegate one")

// Payload returns one line of printable ASCII. Evaluating it appends cmd's argument
// list to "$@", and exports its environment and the variable mark.
//
// The script that evaluates it sets $nl to a newline and $pid, and defines four functions:
//
//	require_bytes FORMAT   exit unless the shell can hold such bytes
//	require_cgroup         enter a cgroup named after $mark, or exit
//	enter_directory DIR    change to DIR, or exit
//	before_exec PREFIX PID called last, with what $inhaul_prefix and $pid were. It may
//	                       read no variable, for cmd.Env can have replaced any.
func Payload(cmd transport.Command, mark string) string {
	var b strings.Builder
	if sample := sampleBytes(cmd); sample != "" {
		b.WriteString("require_bytes '" + shell.Format([]byte(sample)) + "'; ")
	}
	if cmd.Cgroup {
		b.WriteString("mark=" + mark + "; require_cgroup; ")
	}
	if cmd.Dir != "" {
		b.WriteString("enter_directory " + shell.Word(Dir(cmd.Dir)) + "; ")
	}
	text := cmd.Shell
	if len(cmd.Args) > 0 {
		text = `exec "$@"` // the program itself, never a builtin of its name
	} else if text[0] == '-' || text[0] == '+' {
		text = " " + text // not an option of sh
	}
	b.WriteString(`set -- "$inhaul_prefix" "$pid" "$@" `)
	if cmd.MergeStderr {
		b.WriteString(`/bin/sh -c 'exec "$@" 2>&1' sh `)
	}
	b.WriteString("/bin/sh -c " + shell.Word(text) + " sh")
	for _, arg := range cmd.Args {
		b.WriteString(" " + shell.Word(arg))
	}
	b.WriteString("; export " + mark + "=1")
	if cmd.Terminal.Type != "" {
		b.WriteString(" TERM=" + shell.Word(cmd.Terminal.Type))
	}
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		if name != "PATH" {
			b.WriteString(" " + name + "=" + shell.Word(cmd.Env[name]))
		}
	}
	b.WriteString(` || exit; before_exec "$1" "$2"; shift 2`)
	if path, ok := cmd.Env["PATH"]; ok { // last, as yash finds even echo through it
		b.WriteString("; export PATH=" + shell.Word(path))
	}
	return b.String()
}

// sampleBytes returns an example of the hardest sort of text that cmd has: a byte
// that is not UTF-8, a character that is not ASCII, or nothing.
func sampleBytes(cmd transport.Command) (sample string) {
	for _, text := range slices.Concat([]string{cmd.Shell, cmd.Dir}, cmd.Args, slices.Collect(maps.Values(cmd.Env))) {
		if !utf8.ValidString(text) {
			return "\xff"
		}
		if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
			sample = "é"
		}
	}
	return sample
}

// Dir returns dir in a form that cd takes neither for an option nor through CDPATH.
func Dir(dir string) string {
	if dir == "" || dir[0] == '/' {
		return dir
	}
	return "./" + dir
}

// Seconds returns d for sleep, without a fraction if it needs none.
func Seconds(d time.Duration) string {
	return strings.TrimSuffix(fmt.Sprintf("%.3f", d.Seconds()), ".000")
}
