package shellstore

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/inhaul/inhaul/internal/transfer"
)

const (
	// block divides every frame but a file's last, as agent.sh needs.
	block    = transfer.Align
	maxFrame = 1 << 20
	// maxWindow is a little over an SSH channel's.
	maxWindow = 3 << 20
	// minCost is what a frame counts for in the window, however short it is.
	minCost = 1 << 10
)

// A write is a frame of content that the host has yet to confirm.
type write struct {
	*call
	path string
	size int64
}

// frameSize returns how much one call is to carry. Each costs the host a process.
func (s *Store) frameSize() int64 {
	return min(max(s.window.Size(maxWindow)/3/block*block, block), maxFrame)
}

// Put implements [transfer.Store].
func (s *Store) Put(ctx context.Context, to transfer.Span, _ fs.FileMode, r io.Reader) error {
	for offset := to.Offset; ; {
		size := s.frameSize()
		if err := s.awaitWrites(ctx, s.window.Size(maxWindow)-size); err != nil {
			return err
		}
		if int64(len(s.frame)) < size {
			s.frame = make([]byte, size)
		}
		n, end, err := transfer.Fill(r, s.frame[:size])
		if err != nil {
			return err
		}
		if n > 0 || offset == 0 {
			c := &call{line: fmt.Sprint("put ", pathWord(to.Path), " ", offset/block, n), data: s.frame[:n]}
			s.agent.send(c)
			w := &write{c, to.Path, max(int64(n), minCost)}
			s.writing, s.inFlight = append(s.writing, w), s.inFlight+w.size
		}
		offset += int64(n)
		if end {
			return nil
		}
	}
}

// awaitWrites waits until no more than limit bytes are on their way.
func (s *Store) awaitWrites(ctx context.Context, limit int64) error {
	for s.inFlight > limit && len(s.writing) > 0 {
		w := s.writing[0]
		if err := s.agent.wait(ctx, w.call); err != nil {
			return err
		}
		s.writing, s.inFlight = s.writing[1:], s.inFlight-w.size
		if w.failed() {
			s.writing, s.inFlight = nil, 0
			w.stderr = strings.TrimSpace(string(w.output)) + w.stderr
			return w.failure("write", w.path)
		}
		s.window.Done(w.size, w.took)
	}
	return nil
}

// Flush implements [transfer.Store].
func (s *Store) Flush(ctx context.Context) error { return s.awaitWrites(ctx, 0) }
