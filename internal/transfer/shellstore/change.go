package shellstore

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/internal/transfer"
)

// UserID implements [transfer.Accounts].
func (s *Store) UserID(ctx context.Context, name string) (int, bool, error) {
	return s.lookUp(ctx, "user_id", name)
}

// GroupID implements [transfer.Accounts].
func (s *Store) GroupID(ctx context.Context, name string) (int, bool, error) {
	return s.lookUp(ctx, "group_id", name)
}

func (s *Store) lookUp(ctx context.Context, function, name string) (int, bool, error) {
	c := &call{line: "try " + function + " " + word(name)}
	if err := s.agent.ask(ctx, c); err != nil || c.failed() {
		return 0, false, err
	}
	id, err := strconv.Atoi(strings.TrimSpace(string(c.output)))
	if err != nil || id < 0 {
		return 0, false, malformed("the number of "+name, string(c.output))
	}
	return id, true, nil
}

// Validate implements [transfer.Validator]. The path reaches the command as a parameter,
// so no name is ever read as shell text.
func (s *Store) Validate(ctx context.Context, command string, paths []string) error {
	calls := make([]*call, len(paths))
	outputs := make([]*hosttext.Tail, len(paths))
	command = word(transfer.ValidationCommand(command, `"$1"`))
	for i, path := range paths {
		outputs[i] = hosttext.NewTail(transfer.MaxRejection)
		calls[i] = &call{line: "try validate " + command + " " + pathWord(transfer.Join(s.base(path), path)), sink: outputs[i]}
	}
	if err := s.agent.ask(ctx, calls...); err != nil {
		return err
	}
	for i, c := range calls {
		if c.failed() {
			return transfer.Rejection(paths[i], hosttext.Excerpt(c.status, 10), outputs[i].Excerpt())
		}
	}
	return nil
}

// base returns the directory to put before path so that it holds after a cd, if there is one.
func (s *Store) base(path string) string {
	if strings.HasPrefix(path, "/") {
		return ""
	}
	return s.dir
}

// BlockSums implements [transfer.BlockSummer].
func (s *Store) BlockSums(ctx context.Context, span transfer.Span, scratch string) ([]transfer.Sum, error) {
	c := &call{line: "try sum_blocks " + rangeWords(span) + " " + pathWord(scratch)}
	if err := s.agent.ask(ctx, c); err != nil {
		return nil, err
	}
	if c.failed() {
		return nil, c.failure("read", span.Path)
	}
	sums, ok := parseSums(string(c.output))
	if !ok || int64(len(sums)) != (span.Length+block-1)/block {
		return nil, &fs.PathError{Op: "read", Path: span.Path, Err: errors.New("it was not cut into the right number of blocks")}
	}
	return sums, nil
}
