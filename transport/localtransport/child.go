package localtransport

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// exitWithin is how long a shell may take to exit once its channel is closed.
const exitWithin = 500 * time.Millisecond

// A child is a [shelltransport.Channel] to a child process.
type child struct {
	tree           *proctree.Tree
	stdin          io.Writer
	stdout, stderr io.Reader
	closeWrite     func() error
	closeAll       func()
	closed         chan struct{}
}

func (c *conn) open(_ context.Context, req shelltransport.Request) (shelltransport.Channel, error) {
	c.mu.Lock()
	if c.Err() != nil {
		c.mu.Unlock()
		return nil, &transport.Error{Kind: transport.ErrLost, Err: errClosed}
	}
	c.children.Add(1)
	c.mu.Unlock()

	start := startPiped
	if req.Terminal {
		start = startOnTerminal
	}
	ch, err := start(exec.Command(req.Args[0], req.Args[1:]...), proctree.WithReaper(c.reaper))
	if err != nil {
		c.children.Done()
		return nil, &transport.Error{Kind: transport.ErrLocal, Err: err}
	}
	ch.closed = make(chan struct{})
	closeAll := ch.closeAll
	ch.closeAll = sync.OnceFunc(func() { closeAll(); close(ch.closed) })
	go func() {
		defer c.children.Done()
		ch.release()
	}()
	return ch, nil
}

func startPiped(cmd *exec.Cmd, opts ...proctree.Option) (*child, error) {
	tree, pipes, err := proctree.StartPiped(cmd, opts...)
	if err != nil {
		return nil, err
	}
	return &child{
		tree: tree, stdin: pipes.Stdin, stdout: pipes.Stdout, stderr: pipes.Stderr,
		closeWrite: pipes.Stdin.Close, closeAll: pipes.Close,
	}, nil
}

// release lets go of the process once the channel is closed. A supervisor that is
// still ending its command, or was asked to leave it running, is left to it.
func (ch *child) release() {
	<-ch.closed
	limit := time.NewTimer(exitWithin)
	defer limit.Stop()
	select {
	case <-ch.tree.Exited():
	case <-limit.C:
	}
	ch.tree.Release()
}

func (ch *child) Write(p []byte) (int, error) { return ch.stdin.Write(p) }
func (ch *child) CloseWrite() error           { return ch.closeWrite() }
func (ch *child) Stdout() io.Reader           { return ch.stdout }
func (ch *child) Stderr() io.Reader           { return ch.stderr }

// Adopt is how the supervisor names the processes that this program may have to reap.
func (ch *child) Adopt(session int, pids ...int) { ch.tree.Adopt(session, pids...) }

func (ch *child) Wait(ctx context.Context) (int, error) {
	select {
	case <-ch.tree.Exited():
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if code := ch.tree.ExitCode(); code >= 0 {
		return code, nil
	}
	return 0, errors.New("other code in this program took the shell's exit status")
}

func (ch *child) Close() error {
	ch.closeAll()
	return nil
}
