//go:build !firstrelease

package main

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// forward sends content through the host and back, to out. The controller is both ends:
// it runs on that host, and they meet at a Unix socket in its directory.
func (c *controller) forward(ctx context.Context, host inventory.Host, p plan, content io.Reader, out io.Writer) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithTimeout(ctx, p.Limits.Command)
	defer cancel()
	f := &forwarding{runner: c.runner, host: host, socket: controllerDir + "/" + p.tag(), content: content, helpers: &helpers}
	defer os.Remove(f.socket)
	conn, err := f.open(ctx, p.Mode)
	if err == nil {
		defer conn.Close()
		closeAfter(ctx, conn)
		var n int64
		n, err = io.Copy(out, conn)
		// As with ssh -L, a connection whose link is lost is just closed.
		if err == nil && n < int64(p.Size) && (p.Mode == localForward || ctx.Err() != nil) {
			err = io.ErrUnexpectedEOF
		}
	}
	if _, typed := errors.AsType[*transport.Error](err); err != nil && !typed {
		return &transport.Error{Kind: transport.ErrLost, Err: err}
	}
	return err
}

// A forwarding is the sockets of one forward. All of them close when its context ends.
type forwarding struct {
	runner  runner.Runner
	host    inventory.Host
	socket  string
	content io.Reader
	helpers *sync.WaitGroup
}

func closeAfter(ctx context.Context, c io.Closer) { context.AfterFunc(ctx, func() { c.Close() }) }

// open returns the connection on which the content arrives.
func (f *forwarding) open(ctx context.Context, how mode) (net.Conn, error) {
	if how == remoteForward {
		l, err := runner.Listen(ctx, f.runner, f.host, "unix", f.socket)
		if err != nil {
			return nil, err
		}
		closeAfter(ctx, l)
		f.send(ctx, func() (net.Conn, error) { return net.Dial("unix", f.socket) })
		return l.Accept()
	}
	far, err := net.Listen("unix", f.socket)
	if err != nil {
		return nil, err
	}
	closeAfter(ctx, far)
	f.send(ctx, far.Accept)
	if how == tunnel {
		return f.runner.Tunnel(ctx, f.host, "unix", f.socket)
	}
	near, err := net.Listen("unix", f.socket+".near")
	if err != nil {
		return nil, err
	}
	f.helpers.Go(func() { _ = runner.Forward(ctx, f.runner, f.host, near, "unix", f.socket) }) // It always ends in an error.
	return net.Dial("unix", f.socket+".near")
}

// send writes the content to the connection that connect gives. The reader sees any failure.
func (f *forwarding) send(ctx context.Context, connect func() (net.Conn, error)) {
	f.helpers.Go(func() {
		if conn, err := connect(); err == nil {
			defer conn.Close()
			closeAfter(ctx, conn)
			_, _ = io.Copy(conn, f.content)
		}
	})
}
