package sftpstore

import (
	"context"
	"io"
	"os"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/transfer"
)

const (
	// channelWindow is a little over what an SSH channel carries in a round trip.
	channelWindow = 2<<20 + 2*largeChunk
	// MaxChannels is as many as [transfer.MaxInFlight] has room for.
	MaxChannels = transfer.MaxInFlight / channelWindow
	// minRoundTrip is the round trip from which one channel's window could be the limit.
	minRoundTrip = 3 * time.Millisecond
)

// A pipeline is the content that is on its way, in either direction.
type pipeline struct {
	window      transfer.Window
	queue       []*chunk // oldest first
	inFlight    int64    // the bytes in queue
	open        int      // the files in queue
	moved       int64
	spare       [][]byte
	openedExtra bool

	stopOpening func()
	mu          sync.Mutex
	sessions    []*Session // nil once closed
}

// A chunk is a read or a write, or the closing of a file.
type chunk struct {
	buf  []byte
	last bool // it closes its file

	done chan struct{}
	n    int
	took time.Duration
	err  error
}

// Expect implements [transfer.Expecter]. It opens further sessions in the background,
// once enough bytes are known to be coming to make that worth it.
func (s *Store) Expect(ctx context.Context, _ int, coming int64) {
	if s.moved+coming >= transfer.Large && time.Duration(s.fastest.Load()) >= minRoundTrip {
		s.OpenExtra(ctx)
	}
}

// OpenExtra opens the further sessions in the background, unless that has been done.
func (s *Store) OpenExtra(ctx context.Context) {
	if s.openedExtra {
		return
	}
	s.openedExtra = true
	ctx, s.stopOpening = context.WithCancel(context.WithoutCancel(ctx))
	for range min(s.opts.Channels, MaxChannels) - 1 {
		s.goroutines.Go(func() {
			l, err := s.opts.OpenExtra(ctx)
			if err != nil {
				return
			}
			s.mu.Lock()
			closed := s.sessions == nil
			if !closed {
				s.sessions = append(s.sessions, l)
			}
			s.mu.Unlock()
			if closed {
				l.Close()
			}
		})
	}
}

func (s *Store) closeSessions() {
	s.mu.Lock()
	sessions := s.sessions
	s.sessions = nil
	s.mu.Unlock()
	for _, l := range sessions {
		l.Close()
	}
}

// leastLoaded returns the live session with the least in flight, and how many are live.
func (s *Store) leastLoaded() (best *Session, live int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	best, live = s.first, 1
	for _, l := range s.sessions {
		if l != s.first && l.in.ended.Load() == nil {
			live++
			if l.load.Load() < best.load.Load() {
				best = l
			}
		}
	}
	return best, live
}

// room returns how long the next chunk may be, and whether it may go now.
func (s *Store) room() (size int64, now bool) {
	_, live := s.leastLoaded()
	window := s.window.Size(live * channelWindow)
	size = smallChunk
	if _, ok := s.first.client.HasExtension("limits@openssh.com"); ok && window >= 8*largeChunk {
		size = largeChunk
	}
	return size, len(s.queue) == 0 || s.inFlight+size <= window && s.open < maxOpen
}

func (s *Store) buffer(size int64) []byte {
	if last := len(s.spare) - 1; last >= 0 && size > smallChunk {
		buf := s.spare[last]
		s.spare = s.spare[:last]
		return buf[:size]
	}
	return make([]byte, size)
}

// start starts to read or write buf.
func (s *Store) start(f *file, buf []byte, offset int64) *chunk {
	c := &chunk{buf: buf, done: make(chan struct{})}
	l, _ := s.leastLoaded()
	size := int64(len(buf))
	l.load.Add(size)
	s.inFlight, s.moved = s.inFlight+size, s.moved+size
	f.busy.Add(1)
	s.goroutines.Go(func() {
		defer close(c.done)
		defer f.busy.Done()
		defer l.load.Add(-size)
		c.transfer(f, l, offset)
		if c.err != nil && l != s.first {
			c.transfer(f, s.first, offset) // the session may have been given up for other work
		}
	})
	return c
}

func (c *chunk) transfer(f *file, l *Session, offset int64) {
	c.err = recovering(func() error {
		handle, err := f.on(l)
		start := time.Now()
		defer func() { c.took = time.Since(start) }()
		if f.flags != os.O_RDONLY {
			if err == nil && len(c.buf) > 0 {
				c.n, err = handle.WriteAt(c.buf, offset)
			}
			return l.writeError("write", f.path, f.serverPath, err)
		}
		if err == nil {
			if c.n, err = handle.ReadAt(c.buf, offset); err == io.EOF { //nolint:errorlint // a lost connection wraps it
				err = nil
			}
		}
		return l.storeError("read", f.path, err)
	})
}

// finish starts to close f once its chunks are done.
func (s *Store) finish(f *file) *chunk {
	c := &chunk{last: true, done: make(chan struct{})}
	s.goroutines.Go(func() {
		defer close(c.done)
		f.busy.Wait()
		var closing sync.WaitGroup
		for l, open := range f.handles {
			closing.Go(func() {
				err := recovering(func() error {
					handle, err := open()
					if err != nil {
						return nil // its chunks have said so
					}
					return l.writeError("write", f.path, f.serverPath, handle.Close())
				})
				if l == s.first {
					c.err = err
				}
			})
		}
		closing.Wait()
	})
	return c
}

// await waits for a chunk that was started.
func (s *Store) await(ctx context.Context, c *chunk) error {
	select {
	case <-c.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.inFlight -= int64(len(c.buf))
	if c.last {
		s.open--
	} else if c.err == nil {
		s.window.Done(int64(len(c.buf)), c.took)
	}
	return c.err
}

// next takes the oldest chunk off the queue, once it is done.
func (s *Store) next(ctx context.Context) (*chunk, error) {
	c := s.queue[0]
	s.queue = s.queue[1:]
	return c, s.await(ctx, c)
}

func (s *Store) recycle(c *chunk) {
	if cap(c.buf) == largeChunk {
		s.spare = append(s.spare, c.buf)
	}
}
