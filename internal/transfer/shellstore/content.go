package shellstore

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/inhaul/inhaul/internal/transfer"
)

const (
	// block divides every frame but a file's last, as agent.sh's put needs.
	block    = 32 << 10
	maxFrame = 1 << 20
	// maxWindow is a little over an SSH channel's.
	maxWindow = 3 << 20
	// readAhead is how many files are asked for before the first has arrived.
	readAhead = 256
)

// A write is a frame of content that the host has yet to confirm.
type write struct {
	*call
	path string
	size int64
}

// Put implements [transfer.Store].
func (s *Store) Put(ctx context.Context, to transfer.Span, r io.Reader) error {
	for offset := to.Offset; ; {
		size := min(max(s.pace.Window(maxWindow)/3/block*block, block), maxFrame)
		if err := s.settle(ctx, s.pace.Window(maxWindow)-size); err != nil {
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
			w := &write{c, to.Path, max(int64(n), 1<<10)}
			s.writing, s.unsent = append(s.writing, w), s.unsent+w.size
		}
		if offset += int64(n); end {
			return nil
		}
	}
}

// settle waits until no more than limit bytes are on their way.
func (s *Store) settle(ctx context.Context, limit int64) error {
	for s.unsent > limit && len(s.writing) > 0 {
		w := s.writing[0]
		if err := s.agent.wait(ctx, w.call); err != nil {
			return err
		}
		s.writing, s.unsent = s.writing[1:], s.unsent-w.size
		if w.failed {
			s.writing, s.unsent = nil, 0
			return w.failure("write", w.path)
		}
		s.pace.Done(w.size, w.took)
	}
	return nil
}

// Flush implements [transfer.Store].
func (s *Store) Flush(ctx context.Context) error { return s.settle(ctx, 0) }

// A delivery passes a call's output to its reader, without copying it.
type delivery struct {
	data  chan []byte
	taken chan struct{}
	over  chan struct{}
}

// Write hands p to the reader. Once that has left, the rest is dropped.
func (d delivery) Write(p []byte) (int, error) {
	select {
	case d.data <- p:
		select {
		case <-d.taken:
		case <-d.over:
		}
	case <-d.over:
	}
	return len(p), nil
}

// Read implements [transfer.Store].
func (s *Store) Read(ctx context.Context, spans []transfer.Span, each func(int, io.Reader) error) error {
	over := make(chan struct{})
	reads := make(chan *spanReader, readAhead)
	// The agent takes no call while its output is unread, so another goroutine asks.
	go func() {
		for _, span := range spans {
			r := &spanReader{ctx: ctx, agent: s.agent, path: span.Path, delivery: delivery{make(chan []byte), make(chan struct{}, 1), over}}
			r.call = &call{line: "try span " + spanWords(span), sink: r.delivery}
			if span.Unsized || span.Offset == 0 && span.Length < transfer.Align {
				r.call.line = fmt.Sprint("try upto ", pathWord(span.Path), " ", span.Length)
			}
			s.agent.send(r.call)
			select {
			case reads <- r:
			case <-over:
				return
			}
		}
	}()
	defer close(over)
	for i, span := range spans {
		r := <-reads
		err := each(i, io.LimitReader(r, span.Length))
		if err == nil {
			var extra [1]byte
			if n, end := r.Read(extra[:]); n > 0 {
				err = nonsense("more than was asked of "+span.Path, extra[:])
			} else if !errors.Is(end, io.EOF) {
				err = end
			}
		}
		if err != nil {
			s.agent.stop() // it would send all that was asked for
			return err
		}
	}
	return nil
}

// A spanReader reads the output of one call.
type spanReader struct {
	delivery
	ctx    context.Context
	agent  *agent
	call   *call
	path   string
	unread []byte
}

func (r *spanReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		select {
		case r.unread = <-r.data:
		case <-r.call.answered:
		case <-r.agent.done:
		case <-r.ctx.Done():
		}
	}
	if len(r.unread) == 0 {
		if err := r.agent.wait(r.ctx, r.call); err != nil {
			return 0, err
		}
		if r.call.failed {
			return 0, r.call.failure("read", r.path)
		}
		return 0, io.EOF
	}
	n := copy(p, r.unread)
	if r.unread = r.unread[n:]; len(r.unread) == 0 {
		r.taken <- struct{}{}
	}
	return n, nil
}
