package shellstore

import (
	"context"
	"io"

	"github.com/inhaul/inhaul/internal/transfer"
)

// Read implements [transfer.Store].
func (s *Store) Read(ctx context.Context, spans []transfer.Span, consume func(int, io.Reader) error) error {
	f := &prefetcher{store: s, ctx: ctx, spans: spans}
	for i, span := range spans {
		r := &spanReader{prefetcher: f, path: span.Path}
		var err error
		if span.Unsized {
			err = r.advance() // one byte, as most such files are simply empty
		}
		switch {
		case err != nil:
		case len(r.unread) > 0:
			err = s.stream(ctx, span, func(r io.Reader) error { return consume(i, r) })
		default:
			err = consume(i, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stream reads a file that has no size in one go, as it may differ each time.
func (s *Store) stream(ctx context.Context, span transfer.Span, read func(io.Reader) error) error {
	r, w := io.Pipe()
	c := &call{line: "try cat " + pathWord(span.Path), sink: w}
	s.agent.send(c)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err := s.agent.wait(ctx, c)
		if err == nil && c.failed() {
			err = c.failure("read", span.Path)
		}
		_ = w.CloseWithError(err)
	}()
	err := read(io.LimitReader(r, span.Length))
	_ = r.Close() // which ends the agent, if it has more to say
	<-ended
	return err
}

// A prefetcher asks for frames ahead of their readers.
type prefetcher struct {
	store    *Store
	ctx      context.Context
	spans    []transfer.Span // from the first that has not all been asked for
	asked    int64           // of that one
	queue    []*frame
	inFlight int64
}

// A frame is a part of a span, on its way from the host.
type frame struct {
	*call
	content limitedBuffer
	last    bool
}

func (f *frame) cost() int64 { return max(int64(f.content.limit), minCost) }

func (f *prefetcher) prefetch() {
	var calls []*call
	for len(f.spans) > 0 && f.inFlight+f.store.frameSize() <= f.store.window.Size(maxWindow) {
		span := f.spans[0]
		span.Offset, span.Length = span.Offset+f.asked, min(span.Length-f.asked, f.store.frameSize())
		if span.Unsized {
			span.Length = 1
		}
		next := &frame{call: &call{line: "try get " + rangeWords(span)}}
		next.content, next.sink = limitedBuffer{make([]byte, 0, span.Length), int(span.Length)}, &next.content
		f.asked += span.Length
		if span.Unsized || f.asked == f.spans[0].Length {
			next.last, f.spans, f.asked = true, f.spans[1:], 0
		}
		calls, f.queue, f.inFlight = append(calls, next.call), append(f.queue, next), f.inFlight+next.cost()
	}
	if len(calls) > 0 {
		f.store.agent.send(calls...)
	}
}

// A spanReader reads one span's frames in order.
type spanReader struct {
	*prefetcher
	path   string
	unread []byte
	ended  bool // its last frame has arrived
	short  bool // the file ended before the span did
}

func (r *spanReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.ended {
			return 0, io.EOF
		}
		if err := r.advance(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *spanReader) advance() error {
	r.prefetch()
	f := r.queue[0]
	if err := r.store.agent.wait(r.ctx, f.call); err != nil {
		return err
	}
	if f.failed() {
		return f.failure("read", r.path)
	}
	r.queue[0], r.queue, r.inFlight = nil, r.queue[1:], r.inFlight-f.cost()
	r.store.window.Done(f.cost(), f.took)
	r.ended = f.last
	if !r.short {
		r.unread, r.short = f.content.data, len(f.content.data) < f.content.limit
	}
	return nil
}
