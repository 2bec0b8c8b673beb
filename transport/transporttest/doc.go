// Package transporttest checks that a [transport.Transport] keeps the contract
// in package transport. Call [Run] from a test, with a host to run commands on:
//
//	func TestConformance(t *testing.T) {
//		transporttest.Run(t, mydriver.New(), inventory.Host{Name: "test"})
//	}
//
// The host needs a POSIX sh with the usual utilities, /proc or ps, a writable
// temporary directory, and room for four commands on one connection. The suite
// signals no process but its own shell, and what a faulty driver leaves running
// ends within two minutes. It does not cover become or a silent link, which
// depend on the host and the network.
//
// Jobs are checked too: through [transport.JobKeeper] if the driver has it, and
// otherwise through Run, with their records under /tmp.
//
// # Commands
//
// A driver that has no sh behind it can script the commands, which are few. Two
// are given as Args, also with Raw set:
//
//	printf [%s] WORD…   prints each WORD in brackets
//	cat                 copies stdin to stdout
//
// The others are given as Shell, whose first line is "set -- VERB ARG…", with no
// ARG that needs quotes. The rest of the text is a script that does this:
//
//	exit N      exits with status N, without reading stdin
//	signal N    sends itself signal N
//	both        prints the line "out" on stdout, and "err" on stderr
//	bytes       prints the bytes 0 to 255 on stdout, and 255 to 0 on stderr
//	flood N     prints N bytes of "stdout" lines and of "stderr" lines, at once
//	converse    prints the line "ready", then "got LINE" for each line of stdin
//	env NAME    prints the variable and a newline, or exits 1 if it is not set
//	pwd         prints the working directory as a line
//	pollute     exports TRANSPORTTEST_STATE, and changes the directory
//	mark ID     sets the mark ID
//	unmark ID   removes the mark ID, or exits 1 if it is not set
//	alive PID…  prints, one to a line, those of the processes that are running
//
// These first print a line with the ids of their processes, between spaces:
//
//	hang        waits, with a child
//	stubborn    ignores TERM and waits, with a child and an orphan that do too
//	polite ID   waits, and on TERM sets the mark ID and exits
//	later ID    waits for a second, then sets the mark ID
//	drain ID    ignores TERM, reads stdin to its end, then sets the mark ID
//	spew FD     prints without end on stdout (1) or stderr (2)
package transporttest
