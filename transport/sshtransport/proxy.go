package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

const (
	// proxyGrace is short because a proxy has nothing to save.
	proxyGrace = 100 * time.Millisecond
	// proxyLag is how far apart a proxy's exit and the ends of its outputs may be seen.
	proxyLag       = 250 * time.Millisecond
	maxProxyStderr = 2048
)

// A proxy is a ProxyCommand as a [net.Conn].
type proxy struct {
	tree       *proctree.Tree
	pipes      proctree.Pipes
	from, to   *os.File // the stream: the pipes, or the descriptor that the proxy passed
	tasks      group
	stderrDone chan struct{} // its stderr has ended
	closed     chan struct{}

	stderr *hosttext.Tail
	killed atomic.Bool // it was still running when closed
}

func (t *Transport) startProxy(ctx context.Context, r *route) (net.Conn, *transport.Error) {
	cmd, err := r.settings.ProxyCmd()
	if err != nil {
		return nil, configError(err)
	}
	start := proctree.StartPiped
	if r.settings.ProxyUseFdpass {
		start = startWithSocket
	}
	tree, pipes, err := start(cmd, proctree.DieWithCaller(), proctree.WithReaper(&t.reaper))
	if err != nil {
		return nil, notStarted(transport.ErrLocal, transport.PhaseDial, fmt.Errorf("starting the ProxyCommand: %w", err))
	}
	p := &proxy{
		tree: tree, pipes: pipes, from: pipes.Stdout, to: pipes.Stdin,
		stderr: hosttext.NewTail(maxProxyStderr), stderrDone: make(chan struct{}), closed: make(chan struct{}),
	}
	p.tasks.spawn(func() {
		defer close(p.stderrDone)
		_, _ = io.CopyBuffer(p.stderr, struct{ io.Reader }{pipes.Stderr}, make([]byte, smallBuffer))
	})
	p.tasks.spawn(p.watch)
	if r.settings.ProxyUseFdpass {
		if err := p.usePassedFile(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// usePassedFile waits for the proxy to pass a descriptor, and makes that the stream.
// On an error p is closed.
func (p *proxy) usePassedFile(ctx context.Context) *transport.Error {
	socket := p.pipes.Stdout
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	passed, err := receiveFile(socket)
	if err == nil {
		_ = socket.Close()
		p.from, p.to = passed, passed
		return nil
	}
	e := notStarted(transport.ErrUnreachable, transport.PhaseDial, errors.New("the ProxyCommand passed no descriptor (ProxyUseFdpass)"))
	if ctx.Err() != nil {
		e = abort.Error(ctx, transport.PhaseDial, transport.NotStarted)
	} else {
		closesWithin(p.tree.Exited(), proxyLag) // for its exit status
	}
	_ = p.Close()
	e.Err = fmt.Errorf("%w%s", e.Err, proxyStatus(p))
	return e
}

// watch ends the stream of a proxy that has failed, even if a child holds it
// open. One that exits with success may have left the work to a child.
func (p *proxy) watch() {
	select {
	case <-p.tree.Exited():
		if p.tree.ExitCode() != 0 && !closesWithin(p.closed, proxyLag) {
			_ = p.pipes.Stdout.Close()
		}
	case <-p.closed:
	}
}

func (p *proxy) Read(b []byte) (int, error) {
	n, err := p.from.Read(b)
	if err == io.EOF {
		closesWithin(p.tree.Exited(), proxyLag) // for its exit status
	}
	return n, err
}

func (p *proxy) Write(b []byte) (int, error) { return p.to.Write(b) }

// Close ends the proxy's whole process tree. The wire calls it once.
func (p *proxy) Close() error {
	p.killed.Store(!isClosed(p.tree.Exited()))
	close(p.closed)
	_ = p.to.Close()
	_ = p.from.Close()
	p.tree.Kill(proxyGrace)
	closesWithin(p.stderrDone, proxyLag)
	p.pipes.Close()
	p.tasks.wait(proxyLag)
	return nil
}

// proxyStatus returns the exit status and stderr of c, if it is a proxy, to end a message with.
func proxyStatus(c net.Conn) string {
	p, ok := c.(*proxy)
	if !ok {
		return ""
	}
	status := "; the ProxyCommand was still running"
	if !p.killed.Load() && isClosed(p.tree.Exited()) {
		status = fmt.Sprintf("; the ProxyCommand exited with status %d", p.tree.ExitCode())
	}
	if said := excerpt(p.stderr.String()); said != "" {
		status += " and said: " + said
	}
	return status
}

func (p *proxy) LocalAddr() net.Addr  { return addr{"pipe", "local"} }
func (p *proxy) RemoteAddr() net.Addr { return addr{"pipe", "ProxyCommand"} }

// x/crypto sets no deadlines.

func (p *proxy) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (p *proxy) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (p *proxy) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
