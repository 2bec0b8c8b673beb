//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A terminal echoes ^C wherever the cursor is, and a line of results has just erased the status.
func TestAKeyEchoedBetweenTwoStatusesIsErased(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "terminal"))
	check(t, err)
	defer f.Close()
	terminal := stream{file: f, terminal: true, cursor: true}
	s := &screen{out: terminal, err: terminal}

	s.setStatus([]string{"1 running"})
	s.print("web1: ok\n")
	_, err = f.WriteString("^C")
	check(t, err)
	s.note("interrupted")

	written, err := os.ReadFile(f.Name())
	check(t, err)
	_, after, _ := strings.Cut(string(written), "^C")
	equal(t, "what follows the key", after, eraseBelow+"inhaul: interrupted\n")
}
