package supervisor

import (
	"fmt"

	"github.com/inhaul/inhaul/internal/remote/shell"
)

//go:generate go run ../shell/shrink supervisorScript=sh/common.sh,sh/supervisor.sh terminalScript=sh/common.sh,sh/terminal.sh bulkScript=sh/bulk.sh diagnoseScript=sh/diagnose.sh

// The lines that bring a session up. They pass through any login shell in single
// quotes, so they hold no single quote, backslash, "!" or newline. $0 is the
// session's tag.
const (
	helloSuffix  = ":hello"
	promptSuffix = ":password"

	sayHello = `echo $0` + helloSuffix
	readLoop = `while IFS= read -r l; do eval "$l"; done`
	boot     = sayHello + `; ` + readLoop

	// leadGroup makes the supervisor lead a process group, so that it can sweep
	// up its own helpers. OpenSSH has done that already; dropbear and sudo have not.
	leadGroup = `[ $$ = 1 ] || { kill -0 -$$ || kill -0 -- -$$; } >/dev/null 2>&1 || ` +
		`{ command -v kill >/dev/null && command -v setsid >/dev/null && exec setsid /bin/sh -c '` + readLoop + `' "$0"; }`

	// rawTerminal turns a terminal into a plain pipe.
	rawTerminal = `stty raw -echo -iexten && ` + sayHello + ` || exit`
)

// bootRequest asks for the shell of the session named tag.
func bootRequest(tag string) Request {
	return Request{Args: []string{"/bin/sh", "-c", boot, tag}, Line: `exec /bin/sh -c '` + boot + `' ` + tag}
}

// sudoLine returns the line that starts the session anew as user. sudo prompts
// with the session's tag, or fails at once if there is no password to give. The
// new shell says hello only if it may start programs, which NOEXEC forbids.
func sudoLine(user string, password bool) string {
	ask := `-n`
	if password {
		ask = `-S -p "$0` + promptSuffix + `"`
	}
	user = `"$(printf '` + shell.Format([]byte(user)) + `')"`
	return fmt.Sprintf(`[ "$(id -un)" = %s ] && %s || exec sudo -H %s -u %s -- /bin/sh -c '/bin/sh -c : || exit; %s' "$0" $$`,
		user, sayHello, ask, user, boot)
}
