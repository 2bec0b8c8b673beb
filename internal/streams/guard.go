package streams

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/watchdog"
)

// writerAllowance is how long in all a writer may still take once its call's context
// has ended: enough for a command's last lines, but not for a backlog.
const writerAllowance = 200 * time.Millisecond

// A guard makes each use of one stream in a goroutine that can be abandoned.
type guard struct {
	set        *Set
	name       string
	grace      time.Duration // for a use to return once it is cut off
	needsAll   bool          // to be cut off is to lose output
	background bool          // the work goes on while the stream blocks

	open   context.Context // ends when the stream is cut off
	cutOff context.CancelFunc

	blockedTotal, blockedAtEnd atomic.Int64 // as in [Delay]

	// busy holds a token during a use, and guards the fields below. A mutex would
	// stop the fake time of testing/synctest.
	busy      chan struct{}
	allowance time.Duration // what is left of it
	buf       []byte        // an abandoned use keeps this, and never the driver's buffer
	failed    error
}

func (s *Set) newGuard(name string, allowance time.Duration) *guard {
	g := &guard{set: s, name: name, grace: tasks.ReturnWithin, busy: make(chan struct{}, 1), allowance: allowance}
	g.open, g.cutOff = context.WithCancel(context.Background())
	s.guards = append(s.guards, g)
	return g
}

func (g *guard) lock()   { g.busy <- struct{}{} }
func (g *guard) unlock() { <-g.busy }

// use runs fn, with the guard locked by the caller. If fn fails, so does the call.
func (g *guard) use(fn func() error) error {
	if g.failed != nil {
		return g.failed
	}
	defer g.startClock()()
	name := tasks.Name{Host: g.set.Name.Host, Op: g.set.Name.Op + ": " + g.name}
	err := g.set.Tasks.Guard(g.open, name, watchdog.Limits{Total: watchdog.Never, Grace: g.grace}, func(ctx context.Context, _ watchdog.Progress) error {
		if ctx.Err() != nil {
			return ErrCutOff
		}
		return fn()
	})
	switch {
	case err == nil:
	case g.open.Err() != nil:
		g.failed = ErrCutOff
	default:
		g.failed = &Error{g.name, err}
		g.set.fail(g.failed)
	}
	return g.failed
}

// startClock times one use. Once the call's context has ended the use spends the
// allowance, and the stream is cut off when that is gone.
func (g *guard) startClock() (stop func()) {
	returned, charged := make(chan struct{}), make(chan struct{})
	began, late := time.Now(), g.set.ctx.Err() != nil
	unwatch := context.AfterFunc(g.set.ctx, func() {
		defer close(charged)
		ended, spent := time.Now(), time.NewTimer(g.allowance)
		defer spent.Stop()
		if !late {
			g.blockedAtEnd.Store(int64(ended.Sub(began)))
			g.blockedTotal.Add(int64(ended.Sub(began)))
		}
		select {
		case <-returned:
			g.allowance -= time.Since(ended)
		case <-spent.C:
			g.cutOff()
		}
	})
	return func() {
		close(returned)
		if inTime := unwatch(); inTime {
			g.blockedTotal.Add(int64(time.Since(began)))
		} else {
			<-charged
		}
	}
}

// close cuts the stream off, and returns what went wrong with it, if anything did.
func (g *guard) close() error {
	g.cutOff()
	g.lock()
	defer g.unlock()
	return g.failed
}

type guardedWriter struct {
	*guard
	w io.Writer
}

// Writer guards w. name stands for it in errors.
func (s *Set) Writer(name string, w io.Writer) io.Writer {
	return &guardedWriter{s.newGuard(name, writerAllowance), w}
}

func (g *guardedWriter) Write(p []byte) (int, error) {
	g.lock()
	defer g.unlock()
	if g.failed != nil {
		return 0, g.failed // and buf may still be in use
	}
	g.buf = append(g.buf[:0], p...)
	buf := g.buf
	err := g.use(func() error {
		n, err := g.w.Write(buf)
		if err == nil && n < len(buf) {
			err = io.ErrShortWrite
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

type guardedReader struct {
	*guard
	r io.Reader
}

// Reader guards r. name stands for it in errors.
func (s *Set) Reader(name string, r io.Reader) io.Reader { return s.newReader(name, r) }

func (s *Set) newReader(name string, r io.Reader) *guardedReader {
	g := s.newGuard(name, 0)
	g.grace = readGrace(r)
	return &guardedReader{g, r}
}

func (g *guardedReader) Read(p []byte) (int, error) {
	g.lock()
	defer g.unlock()
	if len(g.buf) < len(p) {
		g.buf = make([]byte, len(p))
	}
	var (
		buf = g.buf[:len(p)]
		got []byte
		eof error
	)
	err := g.use(func() error {
		n, err := read(g.open, g.r, buf)
		got = buf[:n]
		if err == io.EOF { //nolint:errorlint // as in io.Copy: a wrapped one is a failure
			eof, err = err, nil
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return copy(p, got), eof
}
