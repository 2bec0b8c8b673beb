package proctree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"time"
)

// outputGrace is short because the programs that Output runs only answer a question.
const outputGrace = 250 * time.Millisecond

// ErrOutputLimit means that a program printed more than [Output] was to keep.
var ErrOutputLimit = errors.New("too much output")

// A Result is what a program printed and how it ended.
type Result struct {
	Stdout, Stderr []byte
	ExitCode       int // as [Tree.ExitCode]
}

// Output runs cmd with empty input, under [DieWithCaller], and returns when it
// exits, even if a background child holds its pipes. A non-zero exit is not an error.
//
// When ctx ends, or stdout passes maxBytes, the tree is killed and the error is
// the context's cause or [ErrOutputLimit]. Stderr past maxBytes is dropped.
// The Result is filled as far as known either way.
func Output(ctx context.Context, cmd *exec.Cmd, maxBytes int, opts ...Option) (Result, error) {
	if ctx.Err() != nil {
		return Result{ExitCode: -1}, context.Cause(ctx)
	}
	t, pipes, err := StartPiped(cmd, append([]Option{DieWithCaller()}, opts...)...)
	if err != nil {
		return Result{ExitCode: -1}, err
	}
	defer pipes.Close()
	_ = pipes.Stdin.Close()

	stdout, stderr := newCapture(maxBytes), newCapture(maxBytes)
	var readers sync.WaitGroup
	readers.Go(func() { _, _ = io.Copy(stdout, pipes.Stdout); drain(stdout, pipes.Stdout) })
	readers.Go(func() { _, _ = io.Copy(stderr, pipes.Stderr); drain(stderr, pipes.Stderr) })

	select {
	case <-t.Exited():
	case <-stdout.full:
	case <-ctx.Done():
		err = context.Cause(ctx)
		t.Kill(outputGrace)
	}
	stopReading(pipes, &readers)
	if err == nil && stdout.overflowed {
		err = fmt.Errorf("%w: the limit is %d bytes", ErrOutputLimit, maxBytes)
		t.Kill(outputGrace)
	}
	t.Release()
	return Result{Stdout: stdout.data, Stderr: stderr.data, ExitCode: t.ExitCode()}, err
}

// A capture keeps the first limit bytes written to it.
type capture struct {
	data       []byte
	limit      int
	overflowed bool
	full       chan struct{} // closed on overflow
}

func newCapture(limit int) *capture {
	return &capture{limit: max(limit, 0), full: make(chan struct{})}
}

func (c *capture) Write(p []byte) (int, error) {
	n := min(len(p), c.limit-len(c.data))
	c.data = append(c.data, p[:n]...)
	if n < len(p) && !c.overflowed {
		c.overflowed = true
		close(c.full)
	}
	return len(p), nil
}
