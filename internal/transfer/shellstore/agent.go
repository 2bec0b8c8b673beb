// Package shellstore moves files with nothing but a host's sh and its usual tools.
// It removes its temporary files even if the client vanishes.
//
// One supervised command, agent.sh, serves a whole transfer. Calls are pipelined on
// its stdin, so a batch costs one round trip.
package shellstore

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

//go:generate go run ../../remote/shell/shrink agentScript=bulk.sh,change.sh,agent.sh

const (
	// maxOutput bounds an answer that is kept in memory, and maxStderr its last part.
	maxOutput = 128 << 20
	maxStderr = 1 << 20
	// maxListing bounds the output of one List.
	maxListing = 256 << 20
	// maxCalls is how many calls may wait for their answers.
	maxCalls = 4096
	// exitWithin is how long an agent may take to clear up and exit.
	exitWithin = 5 * time.Second
)

// A Run is a [transport.Conn]'s Run method.
type Run func(context.Context, transport.Command) (int, error)

// An agent is the client's side of agent.sh.
type agent struct {
	nonce     []byte
	separator string // starts each record of a listing
	alive     func()
	stop      context.CancelFunc

	stdin     *io.PipeWriter
	writeLock chan struct{} // held while a call is written
	waiting   chan *call
	fastest   atomic.Int64 // the shortest time that an answer has taken

	done    chan struct{} // closed once the command has ended and all its answers are read
	err     error         // why, from then on
	unclean bool          // the host did not confirm the end
}

// A call is one line for the agent, and its answer.
type call struct {
	line string
	data []byte    // follows the line
	sink io.Writer // takes the output, if that is not to be kept

	answered chan struct{}
	sent     time.Time
	took     time.Duration
	output   []byte
	status   string
	stderr   string
}

func (c *call) failed() bool { return c.status != "0" }

// startAgent starts the command, and returns at once. It ends when ctx does.
func startAgent(parent context.Context, run Run, cmd transport.Command, alive func()) *agent {
	ctx, cancel := context.WithCancelCause(parent)
	// One who has seen parent end may stop the agent before that end has reached ctx.
	stop := func() { cancel(context.Cause(parent)) }
	stdin, toStdin := io.Pipe()
	fromStdout, stdout := io.Pipe()
	a := &agent{
		nonce: []byte(rand.Text()), separator: rand.Text(), alive: alive, stop: stop,
		stdin: toStdin, writeLock: make(chan struct{}, 1), waiting: make(chan *call, maxCalls), done: make(chan struct{}),
	}
	stderr := hosttext.NewTail(300)
	cmd.Shell = "nonce=" + string(a.nonce) + "\nseparator=" + a.separator + "\n" + agentScript
	// yash holds only text that is valid in the locale in which it starts.
	cmd.Env = transport.Env{"LC_CTYPE": "C.UTF-8"}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr

	garbled := make(chan error, 1)
	go func() {
		err := a.listen(fromStdout)
		garbled <- err
		if err != nil {
			stop()
		}
		_, _ = io.Copy(io.Discard, fromStdout)
	}()
	go func() {
		defer close(a.done)
		// The command hears of the end first, or it would blame its input for it.
		running, end := context.WithCancelCause(context.WithoutCancel(ctx))
		defer end(nil)
		unblock := context.AfterFunc(ctx, func() {
			end(context.Cause(ctx))
			_ = stdin.CloseWithError(context.Canceled)
		})
		status, err := run(running, cmd)
		unblock()
		_, _ = stdout.Close(), stdin.Close()
		e, _ := errors.AsType[*transport.Error](err)
		a.unclean = e != nil && e.Effect == transport.Unknown
		switch protocol := <-garbled; {
		case protocol != nil:
			a.err = &transport.Error{Kind: transport.ErrProtocol, Err: protocol}
		case err != nil:
			a.err = err
		case ctx.Err() != nil: // it saw the end of its input before it could be stopped
			a.err = abort.Error(ctx, "", transport.Stopped)
		default:
			a.err = &transport.Error{Kind: transport.ErrProtocol, Err: fmt.Errorf("the shell that moves the files exited with status %d: %s", status, cmp.Or(stderr.Excerpt(), "no message"))}
		}
	}()
	return a
}

// listen reads answers until the output ends, or makes no sense.
func (a *agent) listen(stdout io.Reader) error {
	r := bufio.NewReaderSize(stdout, 32<<10)
	for {
		if _, err := r.Peek(1); err != nil {
			return nil
		}
		var c *call
		select {
		case c = <-a.waiting:
		default:
			text, _ := r.Peek(min(r.Buffered(), 100))
			return fmt.Errorf("the host's shell said %q unasked", text)
		}
		output, trailer := &limitedBuffer{limit: maxOutput}, &limitedBuffer{limit: maxStderr}
		sink := c.sink
		if sink == nil {
			sink = output
		}
		for _, w := range []io.Writer{sink, trailer} {
			if err := a.copyToNonce(w, r); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
		status, stderr, _ := strings.Cut(string(trailer.data), " ")
		c.output, c.status, c.stderr, c.took = output.data, status, stderr, time.Since(c.sent)
		if fastest := a.fastest.Load(); fastest == 0 || int64(c.took) < fastest {
			a.fastest.Store(int64(c.took))
		}
		close(c.answered)
	}
}

// copyToNonce copies r to w up to the next nonce, and skips that.
func (a *agent) copyToNonce(w io.Writer, r *bufio.Reader) error {
	for {
		if _, err := r.Peek(len(a.nonce)); err != nil {
			return io.EOF
		}
		a.alive()
		buf, _ := r.Peek(r.Buffered())
		n, skip := bytes.Index(buf, a.nonce), len(a.nonce)
		if n < 0 {
			n, skip = len(buf)-len(a.nonce)+1, 0
		}
		if n > 0 {
			if _, err := w.Write(buf[:n]); err != nil {
				return err
			}
		}
		if _, _ = r.Discard(n + skip); skip > 0 {
			return nil
		}
	}
}

// send writes calls to the agent. If that fails, waiting for them says why.
func (a *agent) send(calls ...*call) {
	for _, c := range calls {
		c.answered = make(chan struct{})
	}
	select {
	case a.writeLock <- struct{}{}:
		defer func() { <-a.writeLock }()
	case <-a.done:
		return
	}
	for _, c := range calls {
		c.sent = time.Now()
		select {
		case a.waiting <- c:
		case <-a.done:
			return
		}
		if _, err := io.WriteString(a.stdin, string(a.nonce)+c.line+"\n"); err == nil && len(c.data) > 0 {
			_, _ = a.stdin.Write(c.data)
		}
	}
}

// wait returns nil once c has been answered, well or badly.
func (a *agent) wait(ctx context.Context, c *call) error {
	select {
	case <-c.answered:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-a.done:
	}
	select {
	case <-c.answered:
		return nil
	default:
		return a.err
	}
}

// ask sends calls, and waits for all their answers.
func (a *agent) ask(ctx context.Context, calls ...*call) error {
	if len(calls) == 0 {
		return nil
	}
	a.send(calls...)
	return a.wait(ctx, calls[len(calls)-1])
}

// close lets the agent clear up and exit, or ends it if it does not.
func (a *agent) close() {
	defer a.stop()
	_ = a.stdin.Close()
	defer time.AfterFunc(exitWithin, a.stop).Stop()
	<-a.done
}

type limitedBuffer struct {
	data  []byte
	limit int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > b.limit {
		return 0, fmt.Errorf("an answer of the host's shell is over %d bytes", b.limit)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
