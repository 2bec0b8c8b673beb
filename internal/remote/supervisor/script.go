package supervisor

import (
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/remote/become"
	"github.com/inhaul/inhaul/internal/remote/marker"
	"github.com/inhaul/inhaul/internal/remote/shell"
)

//go:generate go run ../shell/shrink loadScript=sh/load.sh supervisorScript=sh/common.sh,sh/serve.sh,sh/relays.sh,sh/monitor.sh,sh/supervisor.sh terminalScript=sh/common.sh,sh/terminal.sh bulkScript=sh/bulk.sh diagnoseScript=sh/diagnose.sh

// The lines that bring a session up. They pass through any login shell in single
// quotes, so they hold no single quote, backslash, "!" or newline. $0 is the
// session's tag.
const (
	helloSuffix = ":hello"

	sayHello = `echo $0` + helloSuffix
	readLoop = `while IFS= read -r l; do eval "$l"; done`
	boot     = sayHello + `; ` + readLoop

	// becomeBoot is boot for the other user's shell. It says hello only if it may start
	// programs, which sudo's NOEXEC forbids. It skips its input up to the line ": TAG", so
	// that a password which the method did not read after all is never run.
	becomeBoot = `/bin/sh -c : || exit; ` + sayHello + `; until [ "$l" = ": $0" ]; do IFS= read -r l || exit; done; ` + readLoop

	// leadGroup makes the supervisor lead a process group, so that it can sweep
	// up its own helpers. OpenSSH has done that already; dropbear and sudo have not.
	// The test has one redirection, as a second would fail in a login that is short of descriptors.
	leadGroup = `[ $$ = 1 ] || { kill -0 -$$ || kill -0 -- -$$; } 2>/dev/null || ` +
		`{ command -v kill >/dev/null && command -v setsid >/dev/null && exec setsid /bin/sh -c '` + readLoop + `' "$0"; }`

	// rawTerminal turns a terminal into a plain pipe.
	rawTerminal = `stty raw -echo -iexten && ` + sayHello + ` || exit`
)

// bootRequest asks for the shell of the session named tag. One that a login starts needs
// no expiry, as it is hung up with that login.
func bootRequest(tag string, expiry time.Duration) Request {
	direct := boot
	if expiry > 0 {
		direct = startExpiry(expiry) + "; " + boot
	}
	return Request{Args: []string{"/bin/sh", "-c", direct, tag}, Line: `exec /bin/sh -c '` + boot + `' ` + tag}
}

// loadLines returns the lines that have a session's shell run script.
func loadLines(prefix, script string) string {
	return fmt.Sprintf("%s size=%d; %s\n%s\n", marker.Assign(prefix), len(script), loadScript, script)
}

// becomeLine returns the line that starts the session anew as user, unless it is that
// user's already.
func becomeLine(user string, a become.Attempt) string {
	line := `[ "$(id -un)" = ` + shell.Word(user) + ` ]`
	if !a.Login { // or else loginLine says hello, whoever reads it
		line += ` && ` + sayHello
	}
	return line + ` || exec ` + a.Command
}

// loginLine is becomeBoot for a login shell that reads its input.
func loginLine(tag string) string { return `exec /bin/sh -c '` + becomeBoot + `' ` + tag }
