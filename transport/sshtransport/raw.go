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
	// signalWait is short because many servers ignore signals, and none says so.
	signalWait = time.Second
	// lastWrite bounds the wait for a Write in progress. When the link is lost, the
	// caller's context has not ended, so nothing interrupts that Write.
	lastWrite = 400 * time.Millisecond
)

// A rawRun is a command with no supervisor.
type rawRun struct {
	ch      *channel
	began   time.Time
	failed  chan error    // the caller's streams; has room for all three
	drained chan struct{} // both outputs have ended
	open    atomic.Int32  // outputs that have not
	meter   flowMeter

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
		go r.copyIn(cmd.Stdin) // not a task, since only the caller can interrupt its Read
	}
	status, err := r.wait(ctx, cmd)
	_ = ch.Close()
	for until := time.Now().Add(lastWrite); r.meter.read().writing > 0 && time.Now().Before(until); {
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

func (r *rawRun) wait(ctx context.Context, cmd transport.Command) (int, *transport.Error) {
	limit := min(cmd.Limits.Grace, signalWait)
	select {
	case <-r.ch.exited:
	case err := <-r.failed:
		// KILL, so that the command does not take the closing of the channel for the end of its input.
		return 0, streamFailure(err, r.stop(ssh.SIGKILL, limit))
	case <-ctx.Done():
		if abort.LinkLost(ctx) {
			limit = 0
		}
		return 0, abort.Error(ctx, transport.PhaseCommand, r.stop(ssh.SIGTERM, limit))
	}
	status, noStatus := r.ch.Status()
	if why, ok := errors.AsType[*transport.Error](noStatus); ok {
		_, _ = r.drain(ctx, transport.DrainBriefly)
		return 0, at(why, transport.PhaseCommand, transport.Unknown)
	}
	ended, err := r.drain(ctx, cmd.Drain)
	if !ended && err == nil {
		transport.OutputOpen(ctx)
	}
	return status, err
}

func streamFailure(err error, effect transport.Effect) *transport.Error {
	return &transport.Error{Kind: transport.ErrLocal, Phase: transport.PhaseCommand, Effect: effect, Err: err}
}

// stop signals the command, and waits for its exit. The effect is Exited only if the
// exit status came before the signal. It is never Stopped: the server reports on one
// process, and nothing has seen that one's children.
func (r *rawRun) stop(signal ssh.Signal, limit time.Duration) transport.Effect {
	if isClosed(r.ch.exited) && r.ch.err == nil {
		return transport.Exited
	}
	r.ch.signal(signal)
	deadline := time.Now().Add(limit)
	// OpenSSH signals a process group, which a command just started may not lead yet.
	if young := time.Since(r.began) < time.Second; young && limit > 0 && !closesWithin(r.ch.exited, limit/3) {
		r.ch.signal(signal)
	}
	closesWithin(r.ch.exited, time.Until(deadline))
	return transport.Unknown
}

func (r *rawRun) copyOut(name string, to io.Writer, from io.Reader) {
	buf := make([]byte, smallBuffer)
	for {
		n, err := from.Read(buf)
		if err != nil {
			break
		}
		r.meter.update(func(f *flow) {
			f.bytes += int64(n)
			f.writing++
			if n == len(buf) || n >= backlogPacket {
				f.largeReads++
			}
		})
		err = r.deliver(to, buf[:n])
		r.meter.update(func(f *flow) { f.writing-- })
		if err != nil {
			r.failed <- fmt.Errorf("writing %s: %w", name, err)
			to = nil // read on: the streams share a window, and the end is still to be seen
		}
		if n == len(buf) && n < largeBuffer {
			buf = make([]byte, min(n*8, largeBuffer))
		}
	}
	if r.ch.conn.wire.down() {
		r.meter.update(func(f *flow) { f.cut = true })
	}
	if r.open.Add(-1) == 0 {
		close(r.drained)
	}
}

func (r *rawRun) deliver(to io.Writer, p []byte) (err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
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
			return // a command may stop reading its input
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
