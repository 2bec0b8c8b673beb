package runner

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	// writerPatience is how long in all a writer may still take once its operation
	// is ending: enough for a command's last words, not for a backlog.
	writerPatience = 200 * time.Millisecond
	// returnWithin lets a call that is about to return do so, before it is abandoned.
	returnWithin = 2 * time.Millisecond
)

var errCutOff = errors.New("cut off, as the operation is ending")

// A streamError says that the caller's own reader or writer failed.
type streamError struct {
	name string
	err  error
}

func (e *streamError) Error() string { return "the caller's " + e.name + ": " + e.err.Error() }
func (e *streamError) Unwrap() error { return e.err }

// A guard stands between a driver and one of the caller's streams. It makes each
// call in a goroutine that can be abandoned, on a buffer of its own, so that a
// stream which blocks or panics holds up nothing.
type guard struct {
	op   *operation
	name string // "Stdout writer" and so on

	open   context.Context // ends when the stream may no longer be called
	cutOff context.CancelFunc

	// How long the operation waited for the stream: in all, and in the call that was
	// under way when it began to end.
	heldInAll, heldAtEnd atomic.Int64

	turn     chan struct{} // held during a call, and for the rest; a mutex would stop fake time
	buf      []byte
	patience time.Duration
	grace    time.Duration // for a call to return, once it is cut off
	failed   error
}

func (op *operation) guard(name string, patience time.Duration) *guard {
	g := &guard{op: op, name: name, turn: make(chan struct{}, 1), patience: patience, grace: returnWithin}
	g.open, g.cutOff = context.WithCancel(context.Background())
	// A command goes on while its Stdin has nothing to say.
	if patience > 0 || op.phaseOfWork != transport.PhaseCommand {
		op.mu.Lock()
		defer op.mu.Unlock()
		op.guards = append(op.guards, g)
	}
	return g
}

// call runs fn, which uses the stream. If the stream fails, so does the operation.
func (g *guard) call(fn func() error) error {
	if g.failed != nil {
		return g.failed
	}
	defer g.spendPatience()()
	work := g.op.client.work
	limits := watchdog.Limits{Total: watchdog.Never, Grace: g.grace}
	err := work.do(g.open, work.chores, task{host: g.op.host.Name, name: g.op.name + ": " + g.name}, limits, func(ctx context.Context, _ watchdog.Progress) error {
		if ctx.Err() != nil {
			return errCutOff
		}
		return fn()
	})
	switch {
	case err == nil:
	case g.open.Err() != nil:
		g.failed = errCutOff
	default:
		g.failed = &streamError{g.name, err}
		g.op.abort(g.failed)
	}
	return g.failed
}

// spendPatience cuts the stream off when it has taken too long since the operation
// began to end. The clock runs until the function that it returns is called.
func (g *guard) spendPatience() func() {
	returned, charged := make(chan struct{}), make(chan struct{})
	began, late := time.Now(), g.op.ctx.Err() != nil
	stop := context.AfterFunc(g.op.ctx, func() {
		defer close(charged)
		start, limit := time.Now(), time.NewTimer(g.patience)
		defer limit.Stop()
		if held := int64(start.Sub(began)); !late {
			g.heldAtEnd.Store(held)
			g.heldInAll.Add(held)
		}
		select {
		case <-returned:
			g.patience -= time.Since(start)
		case <-limit.C:
			g.cutOff()
		}
	})
	return func() {
		if close(returned); stop() {
			g.heldInAll.Add(int64(time.Since(began)))
		} else {
			<-charged
		}
	}
}

// close makes sure that no further call starts, and returns what went wrong with
// the stream, if anything did.
func (g *guard) close() error {
	g.cutOff()
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	return g.failed
}

// A guardedWriter is a guard on a writer.
type guardedWriter struct {
	*guard
	w io.Writer
}

func (op *operation) guardWriter(name string, w io.Writer) *guardedWriter {
	return &guardedWriter{op.guard(name, writerPatience), w}
}

func (g *guardedWriter) Write(p []byte) (int, error) {
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	if g.failed != nil {
		return 0, g.failed // and buf may still be in use
	}
	g.buf = append(g.buf[:0], p...)
	buf := g.buf
	err := g.call(func() error {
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

// A guardedReader is a guard on a reader.
type guardedReader struct {
	*guard
	r io.Reader
}

func (op *operation) guardReader(name string, r io.Reader) *guardedReader {
	g := op.guard(name, 0)
	if streams.Interruptible(r) {
		g.grace = streams.InterruptWithin
	}
	return &guardedReader{g, r}
}

func (g *guardedReader) Read(p []byte) (int, error) {
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	if len(g.buf) < len(p) {
		g.buf = make([]byte, len(p))
	}
	var (
		buf = g.buf[:len(p)]
		got []byte
		end error
	)
	err := g.call(func() error {
		n, err := streams.Read(g.open, g.r, buf)
		if got = buf[:n]; err == io.EOF {
			end, err = err, nil
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return copy(p, got), end
}
