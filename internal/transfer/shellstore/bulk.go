package shellstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/internal/transfer"
)

// CanUnpack implements [transfer.Unpacker]. Only checksums show that a tar did its work.
func (s *Store) CanUnpack() (tar, gzip bool) { return s.canTar && s.canSum && s.canStat, s.canGzip }

// Unpack implements [transfer.Unpacker].
func (s *Store) Unpack(ctx context.Context, a transfer.Archive) (transfer.Sum, error) {
	format, flags := "tar", "-xvopf"
	if a.Gzip {
		format = "gzip"
	}
	if a.NoTimes {
		flags = "-xvopmf"
	}
	output := hosttext.NewTail(200)
	c := &call{line: strings.Join([]string{"try unpack", pathWord(a.Dir), word(a.Name), format, flags, word(a.List)}, " "), sink: output}
	if err := s.agent.ask(ctx, c); err != nil {
		return transfer.Sum{}, err
	}
	_, last, _ := strings.Cut(output.String(), s.agent.separator)
	if sums, ok := parseSums(last); ok && len(sums) == 1 && !c.failed() {
		return sums[0], nil
	}
	return transfer.Sum{}, &fs.PathError{Op: "unpack", Path: a.Name, Err: errors.New(output.Excerpt())}
}

// Survey implements [transfer.Surveyor].
func (s *Store) Survey(ctx context.Context, survey transfer.Survey) (map[string]transfer.Entry, map[string]transfer.Sum, error) {
	// Each name takes a record and a checksum, and all have to fit in an answer.
	const maxNames = maxOutput / 1024
	if !s.canFind || !s.canStat {
		return nil, nil, nil
	}
	// A newline in a directory's name could forge a line of checksums.
	dirs := slices.DeleteFunc(slices.Clone(survey.Dirs), func(dir string) bool { return strings.Contains(dir, "\n") })
	calls := batches(fmt.Sprint("try survey ", pathWord(survey.Top), " ", min(survey.MaxNames, maxNames), " ", survey.MaxSize+1), dirs, "")
	entries, sums := map[string]transfer.Entry{}, map[string]transfer.Sum{}
	for _, b := range calls {
		if err := s.agent.ask(ctx, b.call); err != nil {
			return nil, nil, err
		}
		listing, sumLines, _ := strings.Cut(string(b.output), s.agent.separator+"sums")
		b.output = nil
		records, err := parseListing(listing, s.agent.separator)
		if b.failed() || err != nil || len(entries) > survey.MaxNames {
			break
		}
		for _, e := range records {
			path := surveyedPath(e.Name)
			e.Name = ""
			entries[path] = e
		}
		addSums(sums, sumLines)
	}
	return entries, sums, nil
}

// surveyedPath returns a path that find printed as the survey's caller knows it.
func surveyedPath(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, "./"), "./")
}

// addSums reads lines that each have a checksum and a path. It skips those that start with
// a backslash, in which the path is escaped.
func addSums(sums map[string]transfer.Sum, lines string) {
	for line := range strings.Lines(lines) {
		sum, ok := parseSums(line)
		if _, path, named := strings.Cut(strings.TrimSuffix(line, "\n"), "./"); ok && named {
			sums[strings.TrimPrefix(path, "./")] = sum[0]
		}
	}
}
