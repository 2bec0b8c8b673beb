// Package raw runs a command that has no supervisor, on a channel that is the
// command's own. Nothing sees its process tree, so its effect is never "stopped".
package raw

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	// signalWait is short because many servers ignore signals, and none says so.
	signalWait = time.Second
	// lastWrite bounds the wait for a Write in progress. When the link is lost, the
	// caller's context has not ended, so nothing interrupts that Write.
	lastWrite = 400 * time.Millisecond

	// Output is read into a small buffer, which grows as output fills it.
	smallRead = 512
	largeRead = 128 << 10
)

// A Channel is a shelltransport.Channel, which has the contract.
type Channel interface {
	io.WriteCloser
	CloseWrite() error
	Stdout() io.Reader
	Stderr() io.Reader
	Wait(ctx context.Context) (status int, err error)
}

// A Link is what a driver knows of the channel besides its streams.
type Link struct {
	// Go runs a function that ends with the channel, and lets the driver wait for it.
	Go func(func())
	// Signal, if set, asks the host to send the program a signal. It does not block.
	Signal func(transport.Signal)
	// Resize, if set, changes the size of the program's terminal. It may block until the channel ends.
	Resize func(transport.Size)
	// Signaled, if set, reports whether the exit status stands for a signal.
	Signaled func() bool
	// Down, if set, reports whether the link has failed, for streams that then give io.EOF.
	Down func() bool
}

// Validate reports why cmd cannot be run without a supervisor, on a host with or without become.
func Validate(cmd transport.Command, become bool) error {
	if become {
		return errors.New("a Raw command cannot run on a host with become enabled: it needs the supervisor")
	}
	return cmd.Validate()
}

// A run is one command on its way.
type run struct {
	ch       Channel
	link     Link
	began    time.Time
	terminal bool
	closed   atomic.Bool

	exited   chan struct{} // status and noStatus are set
	status   int
	noStatus error

	failed  chan error    // the caller's streams; has room for all three
	drained chan struct{} // both outputs have ended
	open    atomic.Int32  // outputs that have not
	meter   flowMeter

	writing sync.Mutex // Stdout and Stderr may be one writer
}

// Run connects cmd's streams to ch, on which it has been started, and waits as
// [transport.Conn.Run] does. It closes ch.
func Run(ctx context.Context, ch Channel, link Link, cmd transport.Command) (int, error) {
	transport.Enter(ctx, transport.PhaseCommand, "")
	r := &run{ch: ch, link: link, began: time.Now(), terminal: cmd.PTY, exited: make(chan struct{}), failed: make(chan error, 3), drained: make(chan struct{})}
	r.open.Store(2)
	waiting, stopWaiting := context.WithCancel(context.Background())
	defer stopWaiting()
	link.Go(func() {
		defer close(r.exited)
		r.status, r.noStatus = ch.Wait(waiting)
	})
	link.Go(func() { r.copyOut("stdout", cmd.Stdout, ch.Stdout()) })
	link.Go(func() { r.copyOut("stderr", cmd.Stderr, ch.Stderr()) })
	if cmd.Stdin == nil {
		link.Go(func() { _ = ch.CloseWrite() })
	} else {
		go r.copyIn(cmd.Stdin) // not waited for, since only the caller can interrupt its Read
	}
	if cmd.OnStart != nil {
		cmd.OnStart(transport.Control{Signal: r.signal, Resize: r.resize})
	}
	status, err := r.wait(ctx, cmd)
	r.closed.Store(true)
	_ = ch.Close()
	for until := time.Now().Add(lastWrite); r.meter.read().writing > 0 && time.Now().Before(until); {
		time.Sleep(time.Millisecond)
	}
	if err != nil {
		return status, err
	}
	return status, nil
}

func (r *run) wait(ctx context.Context, cmd transport.Command) (int, *transport.Error) {
	limit := min(cmd.Limits.Grace, signalWait)
	select {
	case <-r.exited:
	case err := <-r.failed:
		// KILL, so that the command does not take the closing of the channel for the end of its input.
		return 0, streamFailure(err, r.stop(transport.SIGKILL, limit))
	case <-ctx.Done():
		if abort.LinkLost(ctx) {
			limit = 0
		}
		return 0, abort.Error(ctx, transport.PhaseCommand, r.stop(transport.SIGTERM, limit))
	}
	if r.noStatus != nil {
		_, _ = r.drain(ctx, transport.DrainBriefly)
		return 0, abort.Lost(r.noStatus, transport.PhaseCommand, transport.Unknown)
	}
	ended, err := r.drain(ctx, cmd.Drain)
	if !ended && err == nil {
		transport.OutputOpen(ctx)
	}
	if r.link.Signaled != nil && r.link.Signaled() {
		transport.Signaled(ctx)
	}
	return r.status, err
}

func streamFailure(err error, effect transport.Effect) *transport.Error {
	return &transport.Error{Kind: transport.ErrLocal, Phase: transport.PhaseCommand, Effect: effect, Err: err}
}

// stop signals the command, and waits for its exit. The effect is Exited only if the
// exit status came before the signal. It is never Stopped: the host reports on one
// process, and nothing has seen that one's children.
func (r *run) stop(signal transport.Signal, limit time.Duration) transport.Effect {
	if r.hasExited() && r.noStatus == nil {
		return transport.Exited
	}
	if r.link.Signal == nil {
		return transport.Unknown
	}
	r.link.Signal(signal)
	deadline := time.Now().Add(limit)
	// OpenSSH signals a process group, which a command just started may not lead yet.
	if young := time.Since(r.began) < time.Second; young && limit > 0 && !r.exitsWithin(limit/3) {
		r.link.Signal(signal)
	}
	r.exitsWithin(time.Until(deadline))
	return transport.Unknown
}

func (r *run) hasExited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

func (r *run) exitsWithin(limit time.Duration) bool {
	select {
	case <-r.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

func (r *run) copyOut(name string, to io.Writer, from io.Reader) {
	buf := make([]byte, smallRead)
	var readErr error
	for readErr == nil {
		var n int
		if n, readErr = from.Read(buf); n == 0 {
			continue
		}
		r.meter.update(func(f *flow) {
			f.bytes += int64(n)
			f.writing++
			if n == len(buf) || n >= backlogPacket {
				f.largeReads++
			}
		})
		err := r.deliver(to, buf[:n])
		r.meter.update(func(f *flow) { f.writing-- })
		if err != nil {
			r.failed <- fmt.Errorf("writing %s: %w", name, err)
			to = nil // read on: the streams may share a window, and the end is still to be seen
		}
		if n == len(buf) && n < largeRead {
			buf = make([]byte, min(n*8, largeRead))
		}
	}
	if !errors.Is(readErr, io.EOF) || r.link.Down != nil && r.link.Down() {
		r.meter.update(func(f *flow) { f.cut = true })
	}
	if r.open.Add(-1) == 0 {
		close(r.drained)
	}
}

func (r *run) deliver(to io.Writer, p []byte) (err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	if to == nil || r.closed.Load() {
		return nil
	}
	defer recovered(&err)
	n, err := to.Write(p)
	if err == nil && n < len(p) {
		return io.ErrShortWrite
	}
	return err
}

func (r *run) copyIn(from io.Reader) {
	buf := make([]byte, 32<<10)
	read := func() (n int, err error) {
		defer recovered(&err)
		return from.Read(buf)
	}
	for !r.hasExited() {
		n, err := read()
		if _, err := r.ch.Write(buf[:n]); err != nil {
			return // a command may stop reading its input
		}
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped EOF is not the end of input
			_ = r.ch.CloseWrite()
			return
		case err != nil:
			if !r.hasExited() {
				r.failed <- fmt.Errorf("reading stdin: %w", err)
			}
			return
		}
	}
}

// recovered, deferred, turns a panic in the caller's stream into an error.
func recovered(err *error) {
	if v := recover(); v != nil {
		*err = &watchdog.PanicError{Value: v, Stack: debug.Stack()}
	}
}
