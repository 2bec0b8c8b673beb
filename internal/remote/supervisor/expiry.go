package supervisor

import (
	"fmt"
	"math"
	"time"
)

// A container's terminal is not hung up when the program that opened it ends, and no lease
// covers the terminal's shell until it has a guard. So until then that shell has a timer,
// which hangs it up after the client would have given up on it.

// stopExpiry is the line that stops the timer, if the shell has one.
const stopExpiry = `[ -z "${expiry-}" ] || { kill "$expiry" && wait; } 2>/dev/null; expiry=`

// startExpiry returns the line that starts the timer. Unlike boot, it cannot pass
// through a login shell.
func startExpiry(after time.Duration) string {
	// mksh and posh run a trap only if another command follows the wait.
	const timer = `trap 'kill -s KILL $!; wait; exit' TERM; sleep %d & wait $! && kill -s HUP $$; :`
	return fmt.Sprintf(`{ `+timer+`; } </dev/null >/dev/null 2>&1 & expiry=$!`, int(math.Ceil(after.Seconds())))
}

// terminalExpiry returns how long the run's terminal may wait for its guard, or 0 if the
// driver's own link hangs it up.
func (r *run) terminalExpiry() time.Duration {
	if !r.host.ping {
		return 0
	}
	return min(r.cmd.Limits.Start, longest) + leaseMargin
}
