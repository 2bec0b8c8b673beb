//go:build linux

package main

import (
	"strings"
	"testing"
)

// A terminal echoes ^C wherever the cursor is, and a line of results has just erased the status.
func TestAKeyEchoedBetweenTwoStatusesIsErased(t *testing.T) {
	s, written := screenInFile(t)
	s.out.terminal, s.err.terminal = true, true

	s.setStatus([]string{"1 running"})
	s.print("web1: ok\n")
	_, err := s.err.file.WriteString("^C")
	check(t, err)
	s.note("interrupted")

	_, after, _ := strings.Cut(written(), "^C")
	equal(t, "what follows the key", after, eraseBelow+"inhaul: interrupted\n")
}
