package shellstore

import (
	"context"
	"fmt"
	"io/fs"
	"strings"

	"github.com/inhaul/inhaul/internal/remote/errno"
	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

// maxLine is about how long a call may be, well within any system's limit on arguments.
const maxLine = 32 << 10

// word returns s as one word on one line.
func word(s string) string { return strings.ReplaceAll(shell.Quote(s), "\n", `'"$nl"'`) }

// operand returns path in a form that no program takes for an option.
func operand(path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return "./" + path
}

func pathWord(path string) string { return word(operand(path)) }

// rangeWords returns the arguments of agent.sh's read_range. They are worked out here,
// as some shells have 32-bit arithmetic.
func rangeWords(span transfer.Span) string {
	return fmt.Sprint(pathWord(span.Path), " ", span.Offset, span.Offset/block, span.Length/block, span.Length%block)
}

// A batch is a call on several paths.
type batch struct {
	*call
	paths []string
}

// batches returns calls that each run "before PATH… after" on some of paths.
func batches(before string, paths []string, after string) []batch {
	var all []batch
	for len(paths) > 0 {
		line, n := []byte(before), 0
		for ; n < len(paths) && (n == 0 || len(line) < maxLine); n++ {
			line = append(append(line, ' '), pathWord(paths[n])...)
		}
		all, paths = append(all, batch{&call{line: string(line) + " " + after}, paths[:n]}), paths[n:]
	}
	return all
}

// askAll sends batches, and waits for all their answers.
func (s *Store) askAll(ctx context.Context, batches []batch) error {
	calls := make([]*call, len(batches))
	for i, b := range batches {
		calls[i] = b.call
	}
	return s.agent.ask(ctx, calls...)
}

// failure returns the error for a call that failed on one of paths.
func (c *call) failure(op string, paths ...string) error {
	blamed := paths[0]
	for _, path := range paths {
		if strings.Contains(c.stderr, path) && (len(path) > len(blamed) || !strings.Contains(c.stderr, blamed)) {
			blamed = path
		}
	}
	return &fs.PathError{Op: op, Path: blamed, Err: errno.Cause(c.stderr, paths...)}
}

func malformed(what, output string) error {
	return &transport.Error{Kind: transport.ErrProtocol, Err: fmt.Errorf("the host's shell gave %.100q as %s", output, what)}
}
