package shellstore

import (
	"context"
	"encoding/hex"
	"strings"

	"github.com/inhaul/inhaul/internal/transfer"
)

const (
	// smallFile is the size up to which whole files share a checksum process.
	smallFile = 1 << 20
	// maxSumBatch is about the most that one such process reads, so that answers keep coming.
	maxSumBatch = 16 << 20
)

// CanSum implements [transfer.Store].
func (s *Store) CanSum() bool { return s.canSum }

// Sums implements [transfer.Store].
func (s *Store) Sums(ctx context.Context, spans []transfer.Span) ([]transfer.Sum, error) {
	calls := sumCalls(spans)
	if err := s.askAll(ctx, calls); err != nil {
		return nil, err
	}
	sums := make([]transfer.Sum, 0, len(spans))
	for _, b := range calls {
		if b.failed() {
			return nil, b.failure("read", b.paths...)
		}
		found, ok := parseSums(string(b.output))
		if !ok || len(found) != len(b.paths) {
			return nil, malformed("a checksum", string(b.output))
		}
		sums = append(sums, found...)
	}
	return sums, nil
}

// sumCalls returns the calls that sum spans, in their order.
func sumCalls(spans []transfer.Span) []batch {
	var calls []batch
	var small []string
	var smallBytes int64
	flush := func() {
		calls, small, smallBytes = append(calls, batches("try sum_files", small, "")...), nil, 0
	}
	for _, span := range spans {
		switch {
		case !span.Whole || span.Length > smallFile:
			flush()
			calls = append(calls, batch{&call{line: "try sum_range " + rangeWords(span)}, []string{span.Path}})
		case strings.ContainsAny(span.Path, "\n\r\\"):
			flush()
			calls = append(calls, batches("try sum_file", []string{span.Path}, "")...)
		default:
			small, smallBytes = append(small, span.Path), smallBytes+span.Length
		}
		if smallBytes >= maxSumBatch {
			flush()
		}
	}
	flush()
	return calls
}

// parseSums reads lines that each start with a checksum.
func parseSums(output string) ([]transfer.Sum, bool) {
	var sums []transfer.Sum
	for line := range strings.Lines(output) {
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
