package proctree

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// exitWithin is how long a child may take to exit once its channel is closed, and a client
	// again once it is killed. A call that gets no answer closes its channel only 0.5 s before
	// the runner's Close has to return.
	exitWithin = 200 * time.Millisecond
	// lastOutputWithin is how long a client's output may follow its exit.
	lastOutputWithin = 100 * time.Millisecond
)

// ErrClosed is the error of [Channels.Open] after Close.
var ErrClosed = errors.New("the connection was closed")

// Channels starts the children of one connection, and waits for them.
type Channels struct {
	Reaper *Reaper
	// Clients says that each child only talks to what does the work, as "docker exec" does.
	// It is killed with its channel or the calling program, and its output ends with it.
	// Any other child is left to finish, as a supervisor has to end its command first.
	Clients bool

	mu     sync.Mutex
	closed bool
	open   sync.WaitGroup
}

// A Channel is a shelltransport.Channel to a child process.
type Channel struct {
	tree           *Tree
	stdin          io.Writer
	stdout, stderr io.Reader
	closeWrite     func() error
	closeAll       func()
	closed         chan struct{}
	written        atomic.Bool
}

// Open starts a child, on pipes or on a new terminal.
func (cs *Channels) Open(args []string, terminal bool) (*Channel, error) {
	cs.mu.Lock()
	if cs.closed {
		cs.mu.Unlock()
		return nil, ErrClosed
	}
	cs.open.Add(1)
	cs.mu.Unlock()

	start, opts := startPiped, []Option{WithReaper(cs.Reaper)}
	if terminal {
		start = startOnTerminal
	}
	if cs.Clients {
		opts = append(opts, DieWithCaller())
	}
	ch, err := start(exec.Command(args[0], args[1:]...), opts...)
	if err != nil {
		cs.open.Done()
		return nil, err
	}
	ch.closed = make(chan struct{})
	closeAll := ch.closeAll
	ch.closeAll = sync.OnceFunc(func() { closeAll(); close(ch.closed) })
	go func() {
		defer cs.open.Done()
		if cs.Clients {
			ch.endClient()
		} else {
			<-ch.closed
			ch.awaitExit()
		}
		ch.tree.Release()
	}()
	return ch, nil
}

// Close waits until every Channel has been closed, and its child let go of.
func (cs *Channels) Close() error {
	cs.mu.Lock()
	cs.closed = true
	cs.mu.Unlock()
	cs.open.Wait()
	return nil
}

func startPiped(cmd *exec.Cmd, opts ...Option) (*Channel, error) {
	tree, pipes, err := StartPiped(cmd, opts...)
	if err != nil {
		return nil, err
	}
	return &Channel{
		tree: tree, stdin: pipes.Stdin, stdout: pipes.Stdout, stderr: pipes.Stderr,
		closeWrite: pipes.Stdin.Close, closeAll: pipes.Close,
	}, nil
}

// endClient ends a client's output after its exit, and the client after Close. What it has
// started is left alone, as ssh's ControlMaster is meant to outlive it. But one that was never
// written to may be stuck in a helper, such as a ProxyCommand, so its process group goes too.
func (ch *Channel) endClient() {
	select {
	case <-ch.tree.Exited():
		for _, r := range []io.Reader{ch.stdout, ch.stderr} {
			if f, ok := r.(*os.File); ok {
				_ = f.SetReadDeadline(time.Now()) // wakes a clientOutput
			}
		}
		<-ch.closed
	case <-ch.closed:
		if ch.awaitExit() {
			return
		}
		ch.tree.killChild(!ch.written.Load())
		ch.awaitExit()
	}
}

func (ch *Channel) awaitExit() (exited bool) {
	select {
	case <-ch.tree.Exited():
		return true
	case <-time.After(exitWithin):
		return false
	}
}

// A clientOutput ends once the child has exited and nothing more comes, whoever else holds it.
type clientOutput struct {
	file *os.File
	tree *Tree
}

func (o clientOutput) Read(p []byte) (int, error) {
	for range 3 { // a deadline can pass before the read begins
		if o.tree.hasExited() {
			_ = o.file.SetReadDeadline(time.Now().Add(lastOutputWithin))
		}
		if n, err := o.file.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, io.EOF
}

func (ch *Channel) output(r io.Reader) io.Reader {
	if f, ok := r.(*os.File); ok && ch.tree.dieWithCaller {
		return clientOutput{f, ch.tree}
	}
	return r
}

// Write implements shelltransport.Channel, as do the methods below.
func (ch *Channel) Write(p []byte) (int, error) {
	ch.written.Store(true)
	return ch.stdin.Write(p)
}

// CloseWrite ends the child's stdin.
func (ch *Channel) CloseWrite() error { return ch.closeWrite() }

// Stdout returns the child's stdout, or its terminal.
func (ch *Channel) Stdout() io.Reader { return ch.output(ch.stdout) }

// Stderr returns the child's stderr.
func (ch *Channel) Stderr() io.Reader { return ch.output(ch.stderr) }

// Adopt is how the supervisor names the processes that this program may have to reap.
func (ch *Channel) Adopt(session int, pids ...int) { ch.tree.Adopt(session, pids...) }

// Wait returns the child's exit status.
func (ch *Channel) Wait(ctx context.Context) (int, error) {
	select {
	case <-ch.tree.Exited():
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if code := ch.tree.ExitCode(); code >= 0 {
		return code, nil
	}
	return 0, errors.New("other code in this program took the child's exit status")
}

// Close closes the child's streams.
func (ch *Channel) Close() error {
	ch.closeAll()
	return nil
}
