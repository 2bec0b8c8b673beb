package streams

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/inhaul/inhaul/internal/tasks"
)

// A deadlineReader is a reader such as a net.Conn or an *os.File.
type deadlineReader interface {
	SetReadDeadline(time.Time) error
}

// readGrace returns how long to wait for a read of r once its context has ended.
func readGrace(r io.Reader) time.Duration {
	if _, ok := r.(deadlineReader); ok {
		return 200 * time.Millisecond
	}
	return tasks.ReturnWithin
}

// read is r.Read, which is interrupted when ctx ends if r is a deadlineReader. An
// interrupted read takes nothing from r, and leaves it usable, with no deadline.
func read(ctx context.Context, r io.Reader, p []byte) (int, error) {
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
