package shellstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/internal/text/hosttext"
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

// cause returns the error that a program's message stands for, in the C locale.
func cause(stderr string) error {
	for line := range strings.Lines(stderr) {
		line = strings.ToLower(strings.TrimRight(line, "]\r\n ")) // ksh93 puts the cause in brackets
		for _, known := range []struct {
			text string
			err  error
		}{
			{"permission denied", fs.ErrPermission}, {"operation not permitted", fs.ErrPermission},
			{"no such file or directory", fs.ErrNotExist}, {"no such file", fs.ErrNotExist}, {"directory nonexistent", fs.ErrNotExist},
			{"no space left on device", syscall.ENOSPC}, {"quota exceeded", syscall.EDQUOT}, {"read-only file system", syscall.EROFS},
			{"not a directory", syscall.ENOTDIR}, {"is a directory", syscall.EISDIR}, {"file exists", fs.ErrExist},
			{"name too long", syscall.ENAMETOOLONG}, {"resource busy", syscall.EBUSY}, {"device busy", syscall.EBUSY},
			{"directory not empty", syscall.ENOTEMPTY}, {"levels of symbolic links", syscall.ELOOP}, {"symbolic link loop", syscall.ELOOP},
		} {
			if strings.HasSuffix(line, known.text) {
				return known.err
			}
		}
	}
	if stderr == "" {
		return errors.New("failed")
	}
	return errors.New(hosttext.Excerpt(stderr, 300))
}

// failure returns the error for a call that failed on one of paths.
func (c *call) failure(op string, paths ...string) error {
	blamed := paths[0]
	for _, path := range paths {
		if strings.Contains(c.stderr, path) && (len(path) > len(blamed) || !strings.Contains(c.stderr, blamed)) {
			blamed = path
		}
	}
	return &fs.PathError{Op: op, Path: blamed, Err: cause(c.stderr)}
}

func malformed(what, output string) error {
	return &transport.Error{Kind: transport.ErrProtocol, Err: fmt.Errorf("the host's shell gave %.100q as %s", output, what)}
}
