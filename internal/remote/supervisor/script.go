package supervisor

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/transport"
)

var (
	//go:embed sh/common.sh
	commonScript string
	//go:embed sh/tree.sh
	treeScript string
	//go:embed sh/supervisor.sh
	supervisorScript string
	//go:embed sh/terminal.sh
	terminalScript string
	//go:embed sh/bulk.sh
	bulkScript string

	supervisorProgram = program(commonScript, treeScript, supervisorScript)
	terminalProgram   = program(commonScript, terminalScript)
	bulkProgram       = program(commonScript, bulkScript)
)

// The lines that bring a session up. They pass through any login shell in single
// quotes, so they hold no single quote, backslash, "!" or newline. $0 is the
// session's tag.
const (
	helloSuffix  = ":hello"
	promptSuffix = ":password"

	sayHello = `echo $0` + helloSuffix
	readLoop = `while IFS= read -r l; do eval "$l"; done`
	boot     = `/bin/sh -c '` + sayHello + `; ` + readLoop + `' `

	// leadGroup makes the supervisor lead a process group, so that it can sweep
	// up its own helpers. OpenSSH has done that already; dropbear and sudo have not.
	leadGroup = `kill -0 -$$ 2>/dev/null || { command -v setsid >/dev/null && exec setsid /bin/sh -c '` + readLoop + `' "$0"; }`

	// rawTerminal turns a terminal into a plain pipe.
	rawTerminal = `stty raw -echo -iexten && ` + sayHello + ` || exit`
)

// TreeScript returns sh/tree.sh, for other scripts that have a tree to end.
func TreeScript() string { return treeScript }

// program returns scripts as one line of sh. The host reads it a byte at a time,
// so it is kept short. A new shell's IFS is a space, a tab and a newline.
func program(scripts ...string) string {
	return "nl=${IFS#??};" + shell.Line(strings.Join(scripts, "\n"))
}

// sudoLine returns the line that starts the session anew as user. sudo prompts
// with the session's tag, or fails at once if there is no password to give.
func sudoLine(user string, password bool) string {
	ask := `-n`
	if password {
		ask = `-S -p "$0` + promptSuffix + `"`
	}
	user = `"$(printf '` + format([]byte(user)) + `')"`
	return fmt.Sprintf(`[ "$(id -un)" = %s ] && %s || exec sudo -H %s -u %s -- %s"$0"`, user, sayHello, ask, user, boot)
}

// job returns sh text that enters cmd's directory, appends its argument list to
// "$@", and exports its environment and mark. The export comes last, as it may
// overwrite any variable of the supervisor's.
func job(cmd transport.Command, mark string) string {
	var b strings.Builder
	if dir := cmd.Dir; dir != "" {
		if dir[0] != '/' {
			dir = "./" + dir // neither an option nor a matter for CDPATH
		}
		b.WriteString("enter " + word(dir) + "; ")
	}
	text := cmd.Shell
	if len(cmd.Args) > 0 {
		text = `exec "$@"` // the program itself, never a builtin of its name
	} else if text[0] == '-' || text[0] == '+' {
		text = " " + text // not an option of sh
	}
	b.WriteString(`set -- "$@" /bin/sh -c ` + word(text) + " sh")
	for _, arg := range cmd.Args {
		b.WriteString(" " + word(arg))
	}
	b.WriteString("; export " + mark + "=1")
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		b.WriteString(" " + name + "=" + word(cmd.Env[name]))
	}
	return b.String()
}

// seconds returns d as a decimal number for sleep.
func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
