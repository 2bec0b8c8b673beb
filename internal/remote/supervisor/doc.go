// Package supervisor runs commands on a host under a small POSIX sh program
// that ends their whole process tree on a cancel, a dead link or a deadline.
// Package shelltransport supplies the channels; the scripts are in sh/.
//
// # Starting a session
//
// The login shell sees one fixed line, which starts a loop that says hello and
// evaluates lines from stdin. All else follows the hello, on stdin: become, the
// scripts, the command and its environment. So a command whose login shell hangs
// has certainly not started, and no secret is in an argument list.
//
// # Lines from the client
//
//	begin MARK GRACE [leave]:[cgroup]
//	                          a command follows; its tree carries MARK in its environment
//	lease N                   end everything in N seconds, unless renewed
//	run PAYLOAD, feed PAYLOAD start it, without or with stdin
//	input FORMAT, eof         bytes for its stdin, as a printf format; their end
//	fifo PATH                 pass on all that this FIFO gives, as its stdin
//	cancel GRACE              end its tree
//	inspect SCRIPT            gather facts about its tree, in the background
//	ready                     its output has been seen to close, through kept relays
//	probe                     answer "ready", between commands
//	ping                      answer "pong", during one
//	guard PID TAG             the command is the terminal session PID; "exit" releases it
//	ask N SCRIPT              run SCRIPT beside the command, and give its status
//
// The end of the channel's input acts as a cancel. The lease doubles as the
// deadline, for the client never grants one that reaches far past it.
//
// # Markers from the host
//
// Package marker has their form. The client strips them from both streams.
//
//	started PID               on both streams, before the command's output
//	exit N                    on both, after all that the command itself wrote
//	closed [kept]             on both, once nothing holds the output any more
//	dropped                   a relay has failed, and discards the rest of its stream
//	ready, spent              the session can or cannot be used again
//	refused                   the supervisor cannot work; the shell's words come before
//	pid PID, nodir WHY        the launch is entering its directory; it could not
//	nocgroup                  the launch could not enter a cgroup
//	signaled yes|no           whether an exit status above 128 is known to be a signal's
//	feeder PID, taken         who holds the command's stdin; one input line was passed on
//	killed PID, survivor PID, complaint TEXT, stopped WHY SURE   the tree was ended
//	fact N TEXT, inspected N  one line from the session's Nth inspection; its end
//	terminal PID PROC TTY     a terminal session is waiting for its command
//	answer N STATUS, pong     answers
//
// # Stdin
//
// Input starts out in the control lines, with no more in flight than a pipe holds,
// so that a command which does not read never delays a lease or a cancel. That
// needs no second session and works on a terminal, but is slow. Once the input
// proves large, a second channel writes straight into the command's pipe through
// /proc, or else into a FIFO. Where that cannot be had, the lines carry all of it.
//
// # Terminals
//
// When a become method needs a terminal, the supervisor runs on a raw one and nothing
// changes, but that stderr merges into stdout. A command that asks for a terminal
// gets a channel to itself, and the supervisor guards it from a second one.
package supervisor
