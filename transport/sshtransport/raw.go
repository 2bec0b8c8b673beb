package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/remote/supervisor"
	"github.com/inhaul/inhaul/transport"
)

const (
	// drainQuiet ends the output of a command that has exited, where a device
	// or a background child keeps it open.
	drainQuiet = time.Second
	// signalWait is short because many servers ignore signals, and none says so.
	signalWait = time.Second
	// lastWrite bounds the wait for a Write in progress. When the link is lost,
	// the caller has no reason yet to free it.
	lastWrite = 400 * time.Millisecond
)

// A rawRun is a command with no supervisor.
type rawRun struct {
	ch      *channel
	began   time.Time
	failed  chan error    // the caller's streams; has room for all three
	drained chan struct{} // both outputs have ended
	open    atomic.Int32  // outputs that have not
	moves   atomic.Int64  // odd while output is being written

	writing sync.Mutex // Stdout and Stderr may be one writer
}

func (c *conn) runRaw(ctx context.Context, cmd transport.Command) (int, error) {
	if err := c.validateRaw(cmd); err != nil {
		return 0, configError(err)
	}
	transport.Enter(ctx, transport.PhaseSession, "")
	ch, err := c.open(ctx, request{Request: supervisor.Request{Line: cmd.String(), Terminal: cmd.PTY}, raw: true})
	if err != nil {
		return 0, err
	}
	transport.Enter(ctx, transport.PhaseCommand, "")

	r := &rawRun{ch: ch, began: time.Now(), failed: make(chan error, 3), drained: make(chan struct{})}
	r.open.Store(2)
	c.tasks.spawn(func() { r.copyOut("stdout", cmd.Stdout, ch.Stdout()) })
	c.tasks.spawn(func() { r.copyOut("stderr", cmd.Stderr, ch.Stderr()) })
	if cmd.Stdin == nil {
		c.tasks.spawn(func() { _ = ch.CloseWrite() })
	} else {
		go r.copyIn(cmd.Stdin) // not a task: only the caller can free its Read
	}
	status, err := r.wait(ctx, min(cmd.Limits.Grace, signalWait))
	_ = ch.Close()
	for until := time.Now().Add(lastWrite); r.moves.Load()%2 == 1 && time.Now().Before(until); {
		time.Sleep(time.Millisecond)
	}
	if err != nil {
		return status, err
	}
	return status, nil
}

func (c *conn) validateRaw(cmd transport.Command) error {
	if c.host.Become.Enabled {
		return errors.New("a Raw command cannot run on a host with become enabled: it needs the supervisor")
	}
	return cmd.Validate()
}

func (r *rawRun) wait(ctx context.Context, patience time.Duration) (int, *transport.Error) {
	const phase = transport.PhaseCommand
	select {
	case <-r.ch.exited:
	case err := <-r.failed:
		// KILL, lest the command take the closing of the channel for the end of its input.
		return 0, &transport.Error{Kind: transport.ErrLocal, Phase: phase, Effect: r.stop(ssh.SIGKILL, patience), Err: err}
	case <-ctx.Done():
		err := abort.Error(ctx, phase, transport.Unknown)
		if err.Kind == transport.ErrLost {
			patience = 0
		}
		err.Effect = r.stop(ssh.SIGTERM, patience)
		return 0, err
	}
	status, unseen := r.ch.Status()
	err := r.drain(ctx)
	if why, ok := errors.AsType[*transport.Error](unseen); ok {
		return 0, at(why, phase, transport.Unknown)
	}
	return status, err
}

// drain waits for the rest of the output. Time spent in the caller's writer is
// not quiet.
func (r *rawRun) drain(ctx context.Context) *transport.Error {
	const steps = 10
	ticker := time.NewTicker(drainQuiet / steps)
	defer ticker.Stop()
	var failure error
	for last, quiet := r.moves.Load(), 0; quiet < steps && failure == nil; {
		select {
		case <-ticker.C:
			if now := r.moves.Load(); now != last || now%2 == 1 {
				last, quiet = now, 0
			} else {
				quiet++
			}
		case failure = <-r.failed:
		case <-r.drained:
			if len(r.failed) == 0 {
				return nil
			}
		case <-ctx.Done():
			return abort.Error(ctx, transport.PhaseCommand, transport.Exited)
		}
	}
	if failure != nil {
		return &transport.Error{Kind: transport.ErrLocal, Phase: transport.PhaseCommand, Effect: transport.Exited, Err: failure}
	}
	return nil
}

// stop signals the command, and returns what was seen of its end.
func (r *rawRun) stop(signal ssh.Signal, patience time.Duration) transport.Effect {
	r.ch.signal(signal)
	deadline := time.Now().Add(patience)
	// OpenSSH signals a process group, which a command just started may not lead yet.
	if young := time.Since(r.began) < time.Second; young && patience > 0 && !closesWithin(r.ch.exited, patience/3) {
		r.ch.signal(signal)
	}
	if !closesWithin(r.ch.exited, time.Until(deadline)) || r.ch.err != nil {
		return transport.Unknown
	}
	switch drained := closesWithin(r.drained, time.Until(deadline)); {
	case !r.ch.signaled:
		return transport.Exited
	case drained:
		return transport.Stopped
	}
	return transport.Unknown // a child still holds the output
}

func (r *rawRun) copyOut(name string, to io.Writer, from io.Reader) {
	buf := make([]byte, smallBuffer)
	for {
		n, err := from.Read(buf)
		if err != nil {
			break
		}
		if err := r.deliver(to, buf[:n]); err != nil {
			r.failed <- fmt.Errorf("writing %s: %w", name, err)
			to = nil // read on: the streams share a window, and the end is still to be seen
		}
		if n == len(buf) && n < largeBuffer {
			buf = make([]byte, min(n*8, largeBuffer))
		}
	}
	if r.open.Add(-1) == 0 {
		close(r.drained)
	}
}

func (r *rawRun) deliver(to io.Writer, p []byte) (err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.moves.Add(1)
	defer r.moves.Add(1)
	if to == nil || isClosed(r.ch.closed) {
		return nil
	}
	defer recovered(&err)
	n, err := to.Write(p)
	if err == nil && n < len(p) {
		return io.ErrShortWrite
	}
	return err
}

func (r *rawRun) copyIn(from io.Reader) {
	buf := make([]byte, 32<<10)
	read := func() (n int, err error) {
		defer recovered(&err)
		return from.Read(buf)
	}
	for !isClosed(r.ch.exited) {
		n, err := read()
		if _, err := r.ch.Write(buf[:n]); err != nil {
			return // the command has stopped reading, which is its own affair
		}
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped EOF is not the end of input
			_ = r.ch.CloseWrite()
			return
		case err != nil:
			if !isClosed(r.ch.exited) {
				r.failed <- fmt.Errorf("reading stdin: %w", err)
			}
			return
		}
	}
}
