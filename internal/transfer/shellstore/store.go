package shellstore

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/inhaul/inhaul/internal/transfer"
)

// Stat implements [transfer.Store].
func (s *Store) Stat(ctx context.Context, paths []string, follow bool) ([]transfer.Entry, error) {
	look := "try look ''"
	if follow {
		look = "try look -L"
	}
	// One stat for many paths is cheap, but fails if any is missing. So those that
	// may be are asked for one at a time.
	there := make([]bool, len(paths))
	if len(paths) > 4 {
		var err error
		if there, err = s.present(ctx, paths); err != nil {
			return nil, err
		}
	}
	var calls []*call
	var asked [][]int
	var words []string
	var likely []int
	for i, path := range paths {
		if there[i] && !follow {
			words, likely = append(words, pathWord(path)), append(likely, i)
		} else if there[i] || len(paths) <= 4 {
			calls, asked = append(calls, &call{line: look + " " + pathWord(path)}), append(asked, []int{i})
		}
	}
	batches, counts := lines(look, words, "")
	for k, n := range counts {
		calls, asked, likely = append(calls, batches[k]), append(asked, likely[:n]), likely[n:]
	}
	if err := s.agent.ask(ctx, calls...); err != nil {
		return nil, err
	}
	entries := make([]transfer.Entry, len(paths))
	for k, c := range calls {
		if c.failed {
			if err := c.failure("stat", paths[asked[k][0]]); len(asked[k]) > 1 || !transfer.IsAbsent(err) {
				return nil, err
			}
			continue
		}
		found, err := parseEntries(c.output)
		if err != nil || len(found) != len(asked[k]) {
			return nil, malformed("a file's description", c.output)
		}
		for n, i := range asked[k] {
			entries[i] = found[n]
		}
	}
	return entries, nil
}

func (s *Store) present(ctx context.Context, paths []string) ([]bool, error) {
	calls, counts := lines("try present", pathWords(paths), "")
	if err := s.agent.ask(ctx, calls...); err != nil {
		return nil, err
	}
	var there []bool
	for k, c := range calls {
		if len(c.output) != counts[k] {
			return nil, malformed("which files exist", c.output)
		}
		for _, digit := range c.output {
			there = append(there, digit == '1')
		}
	}
	return there, nil
}

func pathWords(paths []string) []string {
	words := make([]string, len(paths))
	for i, path := range paths {
		words[i] = pathWord(path)
	}
	return words
}

// List implements [transfer.Store].
func (s *Store) List(ctx context.Context, dirs []string) ([][]transfer.Entry, error) {
	listing := &limitedBuffer{limit: maxOutput} // for all of them together
	calls, ends := make([]*call, len(dirs)), make([]int, len(dirs))
	for i, dir := range dirs {
		calls[i] = &call{line: "try list " + pathWord(dir), sink: writerFunc(func(p []byte) (int, error) {
			ends[i] += len(p)
			return listing.Write(p)
		})}
	}
	if err := s.agent.ask(ctx, calls...); err != nil {
		return nil, err
	}
	lists, rest, total := make([][]transfer.Entry, len(dirs)), listing.data, 0
	for i, c := range calls {
		if c.failed {
			return nil, c.failure("list", dirs[i])
		}
		var err error
		lists[i], err = parseEntries(rest[:ends[i]])
		if total += len(lists[i]); total > transfer.MaxEntries || errors.Is(err, transfer.ErrTooMany) {
			return nil, &fs.PathError{Op: "list", Path: dirs[i], Err: transfer.ErrTooMany}
		}
		if err != nil {
			return nil, err
		}
		rest = rest[ends[i]:]
	}
	return lists, nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// CanSum implements [transfer.Store].
func (s *Store) CanSum() bool { return s.hello.stderr != "" }

// Sums implements [transfer.Store].
func (s *Store) Sums(ctx context.Context, spans []transfer.Span) ([]transfer.Sum, error) {
	var calls []*call
	var paths [][]string
	for rest := spans; len(rest) > 0; {
		c, n := sumCall(rest)
		var covered []string
		for _, span := range rest[:n] {
			covered = append(covered, span.Path)
		}
		calls, paths, rest = append(calls, c), append(paths, covered), rest[n:]
	}
	if err := s.agent.ask(ctx, calls...); err != nil {
		return nil, err
	}
	sums := make([]transfer.Sum, 0, len(spans))
	for k, c := range calls {
		if c.failed {
			return nil, c.failure("read", paths[k]...)
		}
		found, ok := parseSums(c.output)
		if !ok || len(found) != len(paths[k]) {
			return nil, malformed("a checksum", c.output)
		}
		sums = append(sums, found...)
	}
	return sums, nil
}

// sumCall returns a call for the first of spans, and for as many as can share it.
func sumCall(spans []transfer.Span) (*call, int) {
	const small, batch = 1 << 20, 16 << 20
	first := spans[0]
	if !first.Whole || first.Length > small {
		return &call{line: "try sum " + spanWords(first)}, 1
	}
	home, _ := transfer.Split(first.Path)
	line, n := []byte("try sum_all "+pathWord(home)), 0
	for bytes := int64(0); n < len(spans) && len(line) < maxLine && bytes < batch; n++ {
		dir, name := transfer.Split(spans[n].Path)
		// Tools differ in how they print odd names.
		if !spans[n].Whole || spans[n].Length > small || dir != home || strings.ContainsAny(name, "\n\r\\") || name[0] == '-' {
			break
		}
		line, bytes = append(append(line, ' '), word(name)...), bytes+spans[n].Length
	}
	if n == 0 {
		return &call{line: "try sum_one " + pathWord(first.Path)}, 1
	}
	return &call{line: string(line)}, n
}

func spanWords(span transfer.Span) string {
	return fmt.Sprint(pathWord(span.Path), " ", span.Offset/block, span.Length/block, span.Length%block)
}

// parseSums reads lines that each start with a checksum.
func parseSums(output []byte) ([]transfer.Sum, bool) {
	var sums []transfer.Sum
	for line := range strings.Lines(string(output)) {
		var sum transfer.Sum
		if len(line) < 2*len(sum) {
			return nil, false
		}
		if _, err := hex.Decode(sum[:], []byte(line[:2*len(sum)])); err != nil {
			return nil, false
		}
		sums = append(sums, sum)
	}
	return sums, true
}

// guard has the host remove stages when the Store closes or the client vanishes.
// It does not wait for the host.
func (s *Store) guard(stages []string) {
	batches, _ := lines("", pathWords(stages), "")
	for _, c := range batches {
		c.line = "keep " + word(c.line)
	}
	s.agent.send(batches...)
}

// Stage implements [transfer.Store].
func (s *Store) Stage(ctx context.Context, dirs []string, _ string) ([]string, error) {
	name := transfer.StageName()
	stages, steps := make([]string, len(dirs)), make([]transfer.Step, len(dirs))
	for i, dir := range dirs {
		stages[i] = transfer.Join(dir, name)
		steps[i] = transfer.Step{Op: transfer.Mkdir, Path: stages[i], Mode: transfer.PrivateDir}
	}
	s.guard(stages)
	return stages, s.Apply(ctx, steps)
}

// Unstage implements [transfer.Store].
func (s *Store) Unstage(ctx context.Context) error { return s.agent.ask(ctx, &call{line: "drop"}) }

// Apply implements [transfer.Store]. Changes that differ only in their path share a process.
func (s *Store) Apply(ctx context.Context, steps []transfer.Step) error {
	type form struct {
		verb          transfer.Op
		before, after string
	}
	var forms []form
	paths := map[form][]string{}
	var special []transfer.Step
	for _, c := range steps {
		before, after, shared := spell(c)
		f := form{c.Op, before, after}
		if !shared {
			f.after += " #" + fmt.Sprint(len(forms))
		}
		if paths[f] == nil {
			forms = append(forms, f)
		}
		paths[f] = append(paths[f], c.Path)
		if c.Op == transfer.Mkdir && c.Mode != c.Mode.Perm() && c.Mode != transfer.PrivateDir {
			special = append(special, transfer.Step{Op: transfer.Chmod, Path: c.Path, Mode: c.Mode})
		}
	}
	var all []*call
	var failures []func() error
	for _, f := range forms {
		calls, counts := lines("try "+f.before, pathWords(paths[f]), f.after)
		rest := paths[f]
		for k, c := range calls {
			covered := rest[:counts[k]]
			all, rest = append(all, c), rest[counts[k]:]
			failures = append(failures, func() error {
				if !c.failed || f.verb == transfer.Remove || f.verb == transfer.Chown {
					return nil
				}
				return c.failure(string(f.verb), covered...)
			})
		}
	}
	if err := s.agent.ask(ctx, all...); err != nil {
		return err
	}
	for _, failure := range failures {
		if err := failure(); err != nil {
			return err
		}
	}
	if len(special) > 0 {
		return s.Apply(ctx, special)
	}
	return nil
}

// spell returns the words that go around a change's path, and whether further
// paths may go with it.
func spell(c transfer.Step) (before, after string, shared bool) {
	switch c.Op {
	case transfer.Mkdir:
		return "make_dirs " + octal(^c.Mode&fs.ModePerm), "", true
	case transfer.Symlink:
		return "ln -s -- " + word(c.To), "", false
	case transfer.Chown:
		return fmt.Sprint("own ", c.Owner.UID, c.Owner.GID), "", false
	case transfer.Chmod:
		return "chmod " + octal(c.Mode), "", true
	case transfer.Chtimes:
		return "touch -c -m -t " + c.ModTime.UTC().Format("200601021504.05"), "", true
	case transfer.Rename:
		// Given the directory, mv replaces a link to another; given the link, it would follow it.
		_, name := transfer.Split(c.Path)
		if dir, same := transfer.Split(c.To); name == same {
			return "mv -f", pathWord(dir + "/"), true
		}
		return "mv -f", pathWord(c.To), false
	default:
		return "remove", "", false
	}
}
