package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Tunnel implements [Runner].
func (c *Client) Tunnel(ctx context.Context, host inventory.Host, network, address string) (net.Conn, error) {
	op := c.newOperation("tunnel", host, Limits{})
	op.phaseOfWork = transport.PhaseSession
	opened := make(chan net.Conn, 1)
	err := op.perform(ctx, plan{invalid: validateTunnel(network, address), work: func(ctx context.Context, conn transport.Conn) error {
		t, ok := conn.(transport.Tunneler)
		if !ok {
			return op.refuse(errors.New("the transport cannot dial through a host"))
		}
		nc, err := t.Tunnel(ctx, network, address)
		if err != nil {
			return err
		}
		nc = c.hold(op, nc)
		if ctx.Err() != nil {
			_ = nc.Close()
			return transport.Interrupted(ctx, transport.PhaseSession, transport.NotStarted)
		}
		opened <- nc
		return nil
	}})
	if err != nil {
		return nil, err
	}
	return <-opened, nil
}

func validateTunnel(network, address string) error {
	switch network {
	case "tcp", "tcp4", "tcp6":
		_, _, err := net.SplitHostPort(address)
		return err
	case "unix":
		if address == "" {
			return errors.New("the socket's path is empty")
		}
		return nil
	}
	return fmt.Errorf("network %q cannot be tunneled: use tcp or unix", network)
}

// A tunnel keeps its host's connection open until it is closed.
type tunnel struct {
	net.Conn
	release func()
}

func (c *Client) hold(op *operation, nc net.Conn) net.Conn {
	op.mu.Lock()
	unpin := op.slot.pin()
	op.mu.Unlock()
	c.work.calls.add(1) // so that Close waits for the connection to go
	release := sync.OnceFunc(func() { unpin(); c.work.calls.add(-1) })
	stop := context.AfterFunc(c.closed, func() {
		c.work.spawn(task{host: op.host.Name, name: "close the tunnel"}, func() { _ = nc.Close() }, nil)
		release()
	})
	return &tunnel{Conn: nc, release: func() { stop(); release() }}
}

func (t *tunnel) Close() error {
	defer t.release()
	return t.Conn.Close()
}

// CloseWrite ends the sending half, as on a [net.TCPConn].
func (t *tunnel) CloseWrite() error {
	if half, ok := t.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
