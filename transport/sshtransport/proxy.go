package sshtransport

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/proctree"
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
	tree   *proctree.Tree
	pipes  proctree.Pipes
	tasks  group
	quiet  chan struct{} // its stderr has ended
	closed chan struct{}

	mu     sync.Mutex
	stderr []byte
	killed bool // it was still running when closed
}

func (t *Transport) startProxy(r *route) (net.Conn, *transport.Error) {
	cmd, err := r.settings.ProxyCmd()
	if err != nil {
		return nil, configError(err)
	}
	tree, pipes, err := proctree.StartPiped(cmd, proctree.DieWithCaller(), proctree.WithReaper(&t.reaper))
	if err != nil {
		return nil, notStarted(transport.ErrLocal, transport.PhaseDial, fmt.Errorf("starting the ProxyCommand: %w", err))
	}
	p := &proxy{tree: tree, pipes: pipes, quiet: make(chan struct{}), closed: make(chan struct{})}
	p.tasks.spawn(p.collect)
	p.tasks.spawn(p.watch)
	return p, nil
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

// collect keeps the end of the proxy's stderr.
func (p *proxy) collect() {
	defer close(p.quiet)
	buf := make([]byte, smallBuffer)
	for {
		n, err := p.pipes.Stderr.Read(buf)
		p.mu.Lock()
		p.stderr = append(p.stderr, buf[:n]...)
		p.stderr = p.stderr[max(0, len(p.stderr)-maxProxyStderr):]
		p.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (p *proxy) Read(b []byte) (int, error) {
	n, err := p.pipes.Stdout.Read(b)
	if err == io.EOF {
		closesWithin(p.tree.Exited(), proxyLag) // for its exit status
	}
	return n, err
}

func (p *proxy) Write(b []byte) (int, error) { return p.pipes.Stdin.Write(b) }

// Close ends the proxy's whole process tree. The wire calls it once.
func (p *proxy) Close() error {
	p.mu.Lock()
	p.killed = !isClosed(p.tree.Exited())
	p.mu.Unlock()
	close(p.closed)
	_ = p.pipes.Stdin.Close()
	_ = p.pipes.Stdout.Close()
	p.tree.Kill(proxyGrace)
	closesWithin(p.quiet, proxyLag)
	p.pipes.Close()
	p.tasks.wait(proxyLag)
	return nil
}

// proxyWords returns, for the end of a message, how c fared if it is a proxy.
func proxyWords(c net.Conn) string {
	p, ok := c.(*proxy)
	if !ok {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	words := "; the ProxyCommand was still running"
	if !p.killed && isClosed(p.tree.Exited()) {
		words = fmt.Sprintf("; the ProxyCommand exited with status %d", p.tree.ExitCode())
	}
	if said := excerpt(string(p.stderr)); said != "" {
		words += " and said: " + said
	}
	return words
}

func (p *proxy) LocalAddr() net.Addr  { return addr{"pipe", "local"} }
func (p *proxy) RemoteAddr() net.Addr { return addr{"pipe", "ProxyCommand"} }

// x/crypto sets no deadlines.

func (p *proxy) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (p *proxy) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (p *proxy) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
