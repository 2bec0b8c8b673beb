package sshtransport

import (
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/crypto/ssh"
)

// Only the server, or the end of the whole connection, interrupts a Read or Write on
// an x/crypto channel. So each runs in a goroutine, on a buffer of our own, and the
// caller can stop waiting for it. Buffers are large only while data
// flows, which keeps idle sessions small.
const (
	smallBuffer = 512
	largeBuffer = 128 << 10
)

// x/crypto keeps two buffers as large as the largest packet sent. A channel's
// first bytes are the supervisor's script, and often all that it ever sends in
// one piece, so they go in small packets.
const (
	openingBytes  = 16 << 10
	openingPacket = 1500
)

type ioResult struct {
	n   int
	err error
}

// An asyncCall is at most one call in flight on a channel.
type asyncCall struct {
	tasks   *group
	closed  <-chan struct{}
	result  chan ioResult
	pending bool
}

func (a *asyncCall) start(f func() (int, error)) {
	if a.result == nil {
		a.result = make(chan ioResult, 1)
	}
	a.pending = true
	a.tasks.spawn(func() {
		n, err := f()
		a.result <- ioResult{n, err}
	})
}

// wait returns the call's result. On an error the call is still pending.
func (a *asyncCall) wait(expired <-chan struct{}) (ioResult, error) {
	select {
	case r := <-a.result:
		a.pending = false
		return r, nil
	case <-a.closed:
		return ioResult{}, net.ErrClosed
	case <-expired:
		return ioResult{}, os.ErrDeadlineExceeded
	}
}

func (a *asyncCall) check(expired <-chan struct{}) error {
	switch {
	case isClosed(a.closed):
		return net.ErrClosed
	case isClosed(expired):
		return os.ErrDeadlineExceeded
	}
	return nil
}

// A reader is an output stream whose Reads can be given up without losing data.
type reader struct {
	from io.Reader

	mu     sync.Mutex
	call   asyncCall
	buf    []byte
	last   int // bytes that the last call gave
	unread []byte
	err    error
}

func (r *reader) Read(p []byte) (int, error) { return r.read(p, nil) }

func (r *reader) read(p []byte, expired <-chan struct{}) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.call.check(expired); err != nil || len(p) == 0 {
		return 0, err
	}
	for len(r.unread) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		if !r.call.pending {
			buf := r.buffer()
			r.call.start(func() (int, error) { return r.from.Read(buf) })
		}
		got, err := r.call.wait(expired)
		if err != nil {
			return 0, err
		}
		r.last, r.unread, r.err = got.n, r.buf[:got.n], got.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *reader) buffer() []byte {
	switch size := len(r.buf); {
	case r.last < smallBuffer && size != smallBuffer:
		r.buf = make([]byte, smallBuffer)
	case r.last == size && size < largeBuffer:
		r.buf = make([]byte, min(size*8, largeBuffer))
	}
	r.unread = nil
	return r.buf
}

// A writer is an input stream whose Writes can be given up. The piece that was
// in flight counts as written: it is sent before anything else.
type writer struct {
	to ssh.Channel

	mu   sync.Mutex
	call asyncCall
	buf  []byte
	err  error
	sent int64 // belongs to the call in flight
}

func (w *writer) send(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		piece := p[n:]
		if w.sent < openingBytes {
			piece = piece[:min(len(piece), openingPacket)]
		}
		var sent int
		sent, err = w.to.Write(piece)
		n, w.sent = n+sent, w.sent+int64(sent)
	}
	return n, err
}

func (w *writer) write(p []byte, expired <-chan struct{}) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.flush(expired); err != nil {
		return 0, err
	}
	if len(p) < smallBuffer && cap(w.buf) > smallBuffer {
		w.buf = nil
	}
	for n < len(p) {
		w.buf = append(w.buf[:0], p[n:min(len(p), n+largeBuffer)]...)
		piece := w.buf
		w.call.start(func() (int, error) { return w.send(piece) })
		got, err := w.call.wait(expired)
		if err != nil {
			return n + len(piece), err
		}
		n += got.n
		if got.err != nil {
			w.err = io.ErrClosedPipe // x/crypto says io.EOF, which io.Copy's callers misread
			return n, w.err
		}
	}
	return n, nil
}

func (w *writer) closeWrite(expired <-chan struct{}) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.flush(expired); err != nil {
		return err
	}
	w.call.start(func() (int, error) { return 0, w.to.CloseWrite() })
	return w.flush(expired)
}

// flush waits for the call in flight, and returns the error that prevents another, if any.
func (w *writer) flush(expired <-chan struct{}) error {
	if err := w.call.check(expired); err != nil {
		return err
	}
	if w.call.pending {
		got, err := w.call.wait(expired)
		if err != nil {
			return err
		}
		if got.err != nil {
			w.err = io.ErrClosedPipe
		}
	}
	return w.err
}
