package transfer

import (
	"io"
	"time"
)

const (
	minWindow   = 64 << 10
	firstWindow = 128 << 10
	// maxQueue is how much a transfer may delay whatever shares its link.
	maxQueue = 250 * time.Millisecond
)

// A Window says how many bytes may be on their way. It grows while they arrive
// promptly, and shrinks when they queue: on a slow link a full window would hold up
// the leases of commands beside the transfer, and look like a stall.
type Window struct {
	window  int64
	fastest time.Duration
}

// Size returns the bytes that may be on their way, which are never over limit.
func (p *Window) Size(limit int64) int64 {
	if p.window == 0 {
		p.window = firstWindow
	}
	p.window = min(p.window, limit)
	return p.window
}

// Done records that the host confirmed so many bytes, some time after they were sent.
func (p *Window) Done(size int64, took time.Duration) {
	if p.fastest == 0 || took < p.fastest {
		p.fastest = took
	}
	switch queued := took - p.fastest; {
	case queued > maxQueue:
		p.window = max(p.window-size, minWindow)
	case queued > maxQueue/16:
		p.window += size
	default:
		p.window += 3 * size
	}
}

// Fill reads from r until buf is full or r has ended.
func Fill(r io.Reader, buf []byte) (n int, end bool, err error) {
	for n < len(buf) && err == nil {
		var got int
		got, err = r.Read(buf[n:])
		n += got
	}
	if err == io.EOF {
		return n, true, nil
	}
	return n, false, err
}
