// Package deploytest is the test suite for runner.FS and runner.Lock, which every kind
// of host has to pass: real servers, each shell and set of tools, local processes and
// memtransport. Its own tests run it on one host of each driver.
package deploytest

import (
	"crypto/rand"
	"testing"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// A Target is a host to test.
type Target struct {
	Runner runner.Runner
	Host   inventory.Host
	// Dir is a directory on the host that the suite may fill.
	Dir string
	// ASCII keeps to names in ASCII, for a shell that can hold no others.
	ASCII bool
	// SlowUploads keeps the large file small, for a host whose input passes through a terminal.
	SlowUploads bool
}

// newFS returns a new, empty directory.
func (tg Target) newFS(t *testing.T) *runner.FS {
	t.Helper()
	fsys := runner.NewFS(t.Context(), tg.Runner, tg.Host, tg.Dir+"/it's "+rand.Text())
	must(t, fsys.MkdirAll(".", 0o755))
	return fsys
}

// awkwardNames returns names that mean something to a shell, a tool or the protocol.
func (tg Target) awkwardNames() []string {
	names := []string{"-", "-rf", "*", ".[!.]*", "..x", "a b ", "$(x)`y`;'\"", "\\n%s\\", "x: Permission denied\n", "~"}
	if !tg.ASCII {
		names = append(names, "é\t\x01日")
	}
	return names
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
