package sftpstore

import (
	"context"
	"io"
	"os"

	"github.com/inhaul/inhaul/internal/transfer"
)

// firstRead is how much of a file with no size is asked for ahead of need.
const firstRead = 4 << 10

// Read implements [transfer.Store].
func (s *Store) Read(ctx context.Context, spans []transfer.Span, each func(int, io.Reader) error) error {
	f := &prefetcher{store: s, ctx: ctx, spans: spans}
	for _, span := range spans {
		if !span.Unsized {
			f.coming += span.Length
		}
	}
	defer func() { s.queue, s.inFlight, s.open = nil, 0, 0 }()
	for i := range spans {
		f.prefetch()
		r := &spanReader{prefetcher: f, span: spans[i], request: f.requests[0]}
		if err := each(i, r); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, r); err != nil {
			return err
		}
		// Nothing rests on closing a file that was read, so nobody waits for it.
		s.finish(r.request.file)
		s.open, f.requests = s.open-1, f.requests[1:]
	}
	return nil
}

// A prefetcher asks for spans ahead of their readers.
type prefetcher struct {
	store    *Store
	ctx      context.Context
	spans    []transfer.Span
	coming   int64
	begun    int        // spans that have a request
	requests []*request // from the one that is being read
}

// A request is how much of a span has been asked for.
type request struct {
	file   *file
	asked  int64
	chunks int // of the queue
	all    bool
}

// prefetch asks for as much as there is room for.
func (f *prefetcher) prefetch() {
	s := f.store
	s.Expect(f.ctx, len(f.spans), f.coming)
	f.coming = 0
	for {
		size, now := s.room()
		if !now && len(f.requests) > 0 {
			return
		}
		if len(f.requests) == 0 || f.requests[len(f.requests)-1].all {
			if f.begun == len(f.spans) {
				return
			}
			f.requests = append(f.requests, &request{file: s.newFile(f.spans[f.begun].Path, os.O_RDONLY)})
			f.begun, s.open = f.begun+1, s.open+1
		}
		req, span := f.requests[len(f.requests)-1], f.spans[f.begun-1]
		if span.Unsized {
			size = firstRead
		}
		s.queue = append(s.queue, f.ask(req, span, size))
		req.chunks++
		req.all = span.Unsized || req.asked == span.Length
	}
}

func (f *prefetcher) ask(req *request, span transfer.Span, size int64) *chunk {
	size = min(size, span.Length-req.asked)
	c := f.store.start(req.file, f.store.buffer(size), span.Offset+req.asked)
	req.asked += size
	return c
}

// A spanReader reads one span's chunks in order.
type spanReader struct {
	*prefetcher
	span    transfer.Span
	request *request
	chunk   *chunk
	unread  []byte
	short   bool // the file has ended
}

func (r *spanReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.advance(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *spanReader) advance() (err error) {
	s, req := r.store, r.request
	if r.chunk != nil {
		s.recycle(r.chunk)
		r.chunk = nil
	}
	r.prefetch()
	switch {
	case req.chunks > 0:
		req.chunks--
		r.chunk, err = s.next(r.ctx)
	case r.span.Unsized && !r.short && req.asked < r.span.Length:
		r.chunk = r.ask(req, r.span, smallChunk)
		err = s.await(r.ctx, r.chunk)
	default:
		return io.EOF
	}
	if err != nil {
		r.chunk = nil
		return err
	}
	if !r.short {
		r.unread = r.chunk.buf[:r.chunk.n]
	}
	if r.chunk.n < len(r.chunk.buf) {
		r.short, req.all = true, true
	}
	return nil
}
