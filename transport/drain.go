package transport

import "time"

// A Drain says how long a call reads on after the command has exited, while a
// process that it started still holds its stdout or stderr: the tee of
// "exec > >(tee log)", or a daemon. A command that leaves no such process does not wait.
//
// The wait ends early at the command limit, the idle limit or the end of the context.
// The exit status stands, and the processes are left running.
type Drain int

// The ways to drain.
const (
	// DrainBriefly reads until both streams close, have been quiet for [DrainQuiet],
	// or [DrainLimit] has passed.
	DrainBriefly Drain = iota
	// DrainFully reads until both streams close, as ssh does.
	DrainFully
	// DrainNone returns with what the command had printed when it exited. Nothing marks
	// that point for a Raw command, so a slow link can leave some of its output unread.
	DrainNone
)

// The bounds of [DrainBriefly].
const (
	DrainQuiet = time.Second
	DrainLimit = 5 * time.Second
)
