// Package supervisor runs commands on a host under a small POSIX sh program
// that ends their whole process tree on a cancel, a dead link or a deadline. The
// SSH and local transports supply the channels; the scripts are in sh/.
//
// # Starting a session
//
// The login shell sees one fixed line, which starts a loop that says hello and
// evaluates lines from stdin. All else follows the hello, on stdin: sudo, the
// scripts, the command and its environment. So a command whose login shell hangs
// has certainly not started, and no secret is in an argument list.
//
// # Lines from the client
//
//	lease N                 end everything in N seconds, unless renewed
//	begin MARK GRACE [leave] a command follows; its tree carries MARK in its environment
//	run JOB, feed JOB       start it, without or with stdin
//	input FORMAT, eof       bytes for its stdin, as a printf format; their end
//	cancel GRACE            end its tree
//	look SCRIPT             gather facts about its tree, in the background
//	probe                   answer "ready"
//	guard PID TAG           the command is the terminal session PID; "exit" releases it
//
// The end of the channel's input acts as a cancel. The lease doubles as the
// deadline, for the client never grants one that reaches far past it.
//
// # Markers from the host
//
// A marker is the byte 0xF9, a random nonce, some words and a newline. The
// client strips them from both streams.
//
//	started PID, exit N     on both streams, around the command's output
//	ready, spent            nothing holds that output any more; the session can or cannot be used again
//	feeder PID, taken       who holds the command's stdin; one input line was passed on
//	nodir WHY               the directory could not be entered
//	killed PID, survivor PID, stopped WHY [unsure]
//	fact N TEXT, looked N   one line from the session's Nth look; its end
//	terminal PID            a terminal session is waiting for its command
//
// # Stdin
//
// Input starts out in the control lines, with no more in flight than a pipe holds,
// so that a command which does not read never delays a lease or a cancel. That
// needs no second session and works on a terminal, but is slow. Once the input
// proves large, a second channel writes straight into the command's pipe through
// /proc. Where that cannot be had, the lines carry all of it.
//
// # Terminals
//
// When sudo demands a terminal, the supervisor runs on a raw one and nothing
// changes, but that stderr merges into stdout. A command that asks for a terminal
// gets a channel to itself, and the supervisor guards it from a second one.
package supervisor
