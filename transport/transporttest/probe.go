package transporttest

import (
	"crypto/rand"
	_ "embed"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/transport"
)

//go:embed probe.sh
var probeScript string

// probe returns one of the commands in the package's documentation.
func probe(words ...string) transport.Command {
	return transport.Command{Shell: "set -- " + shell.Join(words) + "\n" + shell.Script(probeScript)}
}

// describe names cmd in a failure.
func describe(cmd transport.Command) string {
	first, _, _ := strings.Cut(cmd.String(), "\n")
	return strings.TrimPrefix(first, "set -- ")
}

func newMark() string { return rand.Text() }

// marked reports whether the mark was set, and removes it.
func (c *check) marked(conn transport.Conn, id string) bool {
	k := c.run(conn, probe("unmark", id))
	if k.status == 1 {
		k.exited(1)
		return false
	}
	k.exited(0)
	return true
}

// pids waits for the first line of a command that prints its process ids.
func (k *call) pids() []string {
	line := k.lines(1)
	pids := strings.Split(line, " ")
	for _, pid := range pids {
		if n, err := strconv.Atoi(pid); err != nil || n < 1 {
			k.c.fatalf("%s: the first line is %s, want process ids", k.name, clip(line))
		}
	}
	return pids
}

// alive returns those of pids that are running.
func (c *check) alive(conn transport.Conn, pids []string) []string {
	return strings.Fields(c.run(conn, probe(append([]string{"alive"}, pids...)...)).exited(0).stdout.String())
}

// gone checks that none of pids is running, as an effect of Stopped promises.
func (c *check) gone(conn transport.Conn, pids []string) {
	if left := c.alive(conn, pids); len(left) > 0 {
		c.errorf("the processes %v are still running after Run returned", left)
	}
}

// soonGone checks that the host ends pids by itself.
func (c *check) soonGone(conn transport.Conn, pids []string) {
	if !eventually(endsBy, func() bool { pids = c.alive(conn, pids); return len(pids) == 0 }) {
		c.errorf("the host has not ended the processes %v after %v", pids, endsBy)
	}
}
