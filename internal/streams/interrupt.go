// Package streams handles the caller's readers and writers.
package streams

import (
	"context"
	"io"
	"os"
	"time"
)

// InterruptWithin is how long to wait for a [Read] of an [Interruptible] reader to
// return, once its context has ended.
const InterruptWithin = 200 * time.Millisecond

// A deadlineReader is a reader such as a net.Conn or an *os.File.
type deadlineReader interface {
	SetReadDeadline(time.Time) error
}

// Interruptible reports whether [Read] has a way to interrupt r.
func Interruptible(r io.Reader) bool {
	_, ok := r.(deadlineReader)
	return ok
}

// Read is r.Read, which is interrupted when ctx ends if r is [Interruptible]. An
// interrupted Read takes nothing from r, and leaves it usable, with no deadline.
func Read(ctx context.Context, r io.Reader, p []byte) (int, error) {
	d, ok := r.(deadlineReader)
	if !ok {
		return r.Read(p)
	}
	if f, ok := r.(*os.File); ok {
		if err := awaitInput(ctx, f); err != nil {
			return 0, err
		}
	}
	expired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(expired)
		defer func() { _ = recover() }() // the caller's method must not crash a goroutine of ours
		_ = d.SetReadDeadline(time.Unix(1, 0))
	})
	defer func() {
		if interrupted := !stop(); interrupted {
			<-expired
			_ = d.SetReadDeadline(time.Time{})
		}
	}()
	return r.Read(p)
}
