package runner

import (
	"context"
	"io"
	"sync"

	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/transport"
)

// read makes one exchange that feeds out and kept, which may be nil. stuck says
// that a writer has failed or has not returned, so that there is no going on.
func (j *JobHandle) read(ctx context.Context, req transport.JobRequest, out *JobOutput, kept *jobCapture) (_ JobStatus, stuck bool, _ error) {
	if out == nil {
		out = new(JobOutput)
	}
	d := &delivery{kept: kept, offset: [2]int64{out.Offset.Stdout, out.Offset.Stderr}}
	req.From, req.Stdout, req.Stderr = out.Offset, d.stream(0, out.Stdout), d.stream(1, out.Stderr)
	reply, err := j.ask(ctx, req)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.over = true
	out.Offset = transport.JobOffset{Stdout: d.offset[0], Stderr: d.offset[1]}
	return reply.Status, d.unfinished, err
}

// A delivery counts the bytes that reach the caller during one exchange. A write
// that was abandoned may return long after it.
type delivery struct {
	mu         sync.Mutex
	kept       *jobCapture
	offset     [2]int64
	unfinished bool
	over       bool
}

func (d *delivery) stream(index int, w io.Writer) io.Writer {
	if w == nil && d.kept == nil {
		return nil
	}
	return &deliveryStream{d, index, w}
}

type deliveryStream struct {
	*delivery
	index int
	w     io.Writer // nil if the bytes are only kept
}

func (s *deliveryStream) Write(p []byte) (n int, err error) {
	s.mu.Lock()
	refuse := s.over || s.unfinished
	s.unfinished = true
	s.mu.Unlock()
	if refuse {
		return 0, streams.ErrCutOff
	}
	if n = len(p); s.w != nil {
		n, err = s.w.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.over {
		s.offset[s.index] += int64(n)
		s.unfinished = err != nil || n < len(p)
		if s.kept != nil {
			s.kept[s.index].Add(p[:n])
		}
	}
	return n, err
}

// A jobCapture keeps stdout and stderr for a [JobResult].
type jobCapture [2]streams.Capture

func newJobCapture(limit int) *jobCapture { return &jobCapture{{Limit: limit}, {Limit: limit}} }

// gap returns where the part that would not be kept begins and ends, in each stream
// of the given size that has one. One byte of it stays, to mark the capture truncated.
func (c *jobCapture) gap(size transport.JobOffset) (from, to transport.JobOffset) {
	limit := int64(c[0].Limit)
	if size.Stdout > limit {
		from.Stdout, to.Stdout = limit/2+1, size.Stdout-(limit-limit/2)
	}
	if size.Stderr > limit {
		from.Stderr, to.Stderr = limit/2+1, size.Stderr-(limit-limit/2)
	}
	return from, to
}

func (c *jobCapture) fill(res *Result) {
	res.Stdout, res.Stderr = c[0].Bytes(), c[1].Bytes()
	res.Truncated = res.Truncated || c[0].Truncated || c[1].Truncated
}
