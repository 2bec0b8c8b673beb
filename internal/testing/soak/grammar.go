package main

import (
	"fmt"
	"strings"
)

// A script is shell text of the kind that people deploy with. What it prints, and its
// exit status, depend on the host's sh and tools but not on timing.
//
// It expects two variables: f, a prefix for its files, and linger, for how many
// seconds a daemon that it starts is to live.
type script struct {
	Text string
	// Late says that a process may print after the script has exited, or hold its output.
	Late bool
	// Daemon says that it may leave a process running.
	Daemon bool
}

// A grammar generates scripts.
type grammar struct {
	random
	// terminal leaves out what a terminal changes: the end of stdin, and children
	// that outlive the script, which get a hang-up.
	terminal bool
	// asciiOnly is for a job under yash, which would refuse other text, but only once it is a job.
	asciiOnly bool
	// gnuTimeout avoids the host's timeout: toybox's gives 127 if its command is very quick.
	gnuTimeout bool
}

const shortSleep = gnuDir + "/sleep 0.05"

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (g grammar) script() script {
	var s script
	lines := []string{g.prologue()}
	inBash := g.oneIn(4)
	if s.Late = !g.terminal && g.oneIn(4); s.Late {
		lines = append(lines, g.logging(inBash, lines[0] == mergeToStdout || lines[0] == mergeToStderr))
	}
	for range 1 + g.IntN(4) {
		lines = append(lines, g.topLevel(inBash, s.Late))
	}
	switch {
	case g.terminal:
	case g.oneIn(5):
		s.Late = true
		lines = append(lines, fmt.Sprintf("{ while kill -0 $$ 2>/dev/null; do %s; done; %s; } &", shortSleep, g.simple()))
	case g.oneIn(20):
		s.Late, s.Daemon = true, true
		lines = append(lines, gnuDir+"/sleep $linger "+pick(g.random, "&", ">/dev/null &", ">/dev/null 2>&1 &"))
	}
	s.Text = strings.Join(append(lines, g.epilogue()), "\n")
	if inBash {
		s.Text = "export f linger\n" + pick(g.random, "", "exec ") + "bash -c " + quote(s.Text)
	}
	return s
}

const mergeToStdout, mergeToStderr = "exec 2>&1", "exec 1>&2"

func (g grammar) prologue() string {
	return pick(g.random, "", "", "set -e", "set -u", mergeToStdout, mergeToStderr, "exec </dev/null", "cd /",
		"exec 3>&1 4>&2 5>&1 6>&1 7>&1 8>&1 9>&1", "exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-",
		`trap 'echo "leaving with $?"' EXIT`, "trap '' HUP INT", "IFS=:; umask 077")
}

// logging sends the rest of the output through a process that nothing waits for. If the streams
// are merged, it takes both: stderr could overtake it.
func (g grammar) logging(inBash, merged bool) string {
	text := `mkfifo "$f.pipe"; tee "$f.log" <"$f.pipe" & exec >"$f.pipe"`
	if inBash {
		text = pick(g.random, `exec > >(tee "$f.log")`, `exec > >(sed 's/^/log: /')`)
	}
	if g.oneIn(2) || merged {
		text += " 2>&1"
	}
	return text
}

// topLevel returns a statement that may act on the script's own shell.
func (g grammar) topLevel(inBash, logging bool) string {
	switch n := g.IntN(16); {
	case n == 0:
		return "trap 'echo signalled' USR1; kill -s USR1 $$; :"
	case n == 1:
		return `exec 3>"$f.data"; echo kept >&3; exec 3>&-; cat "$f.data"`
	case n == 2:
		return fmt.Sprintf("%s || exit %d", pick(g.random, "true", "false"), g.IntN(4))
	case n == 3 && !logging: // The wait would include the logger, which waits for the script.
		return fmt.Sprintf("%s & { %s; } & wait", shortSleep, g.statement(1))
	case n == 4 && !g.terminal:
		// After read -r, posh's wait complains of an option made of random bytes.
		return pick(g.random, "cat", `read line || echo "no input: $?"`)
	case n == 5 && inBash:
		return fmt.Sprintf(`while read -r line; do echo "<$line>"; done < <(seq %d)`, 1+g.IntN(9))
	}
	return g.statement(2)
}

// statement returns a command, with others nested in it up to depth.
func (g grammar) statement(depth int) string {
	if depth == 0 {
		return g.simple()
	}
	inner := g.statement(depth - 1)
	switch g.IntN(12) {
	case 0:
		return fmt.Sprintf("{ %s; } >&2", inner)
	case 1:
		return fmt.Sprintf(`( %s; exit %d ); echo "status $?"`, inner, g.IntN(3))
	case 2:
		return fmt.Sprintf("{ %s; } & wait $!", inner)
	case 3:
		return fmt.Sprintf(`text=$( { %s; } 2>&1 ); echo "${#text} characters"`, inner)
	case 4:
		return fmt.Sprintf("for i in 1 2; do %s; done", inner)
	case 5:
		timeout := "timeout"
		if g.gnuTimeout {
			timeout = gnuDir + "/timeout"
		}
		return timeout + " 900 sh -c " + quote(inner)
	case 6:
		return fmt.Sprintf("if command -v setsid >/dev/null; then setsid sh -c %s 2>&1 | cat; fi", quote(inner))
	case 7:
		return fmt.Sprintf("{ %s; } 2>&1 | %s", inner, pick(g.random, "cat", "tail -n 2", "sed 's/^/> /'", "sort -r", "cksum"))
	}
	return inner
}

func (g grammar) simple() string {
	letter := "é"
	if g.asciiOnly {
		letter = "e"
	}
	return pick(g.random,
		"echo plain", "echo problem >&2", "printf 'no newline'", `printf '%s\n' 'a  b' '$HOME' '\' "it's" `+quote(letter), `echo "$# arguments"`,
		fmt.Sprint("seq ", g.spread(1, 20_000)),
		"yes | head -n 3", // It complains if SIGPIPE is ignored.
		"false", `{ no-such-program; } 2>/dev/null || echo "status $?"`,
		gnuDir+"/timeout 0.05 "+gnuDir+`/sleep 5 || echo "status $?"`,
		`printf 'a\000b\377\n'`)
}

func (g grammar) epilogue() string {
	return pick(g.random, "", "", "exit", fmt.Sprint("exit ", g.IntN(256)), "exit 255", "exec echo replaced",
		"exec >/dev/null 2>&1; "+shortSleep, "exec <&- >&- 2>&-", "cat <<EOF\nhere $((6 * 7))\nEOF")
}
