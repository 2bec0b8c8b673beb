package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Tunnel implements [Runner].
func (c *Client) Tunnel(ctx context.Context, host inventory.Host, network, address string) (net.Conn, error) {
	opened := make(chan net.Conn, 1)
	op := c.calls.New(call.Forward, "tunnel", host, Limits{})
	err := op.Do(ctx, call.Plan{Invalid: validateTunnel(network, address), Work: func(ctx context.Context, slot *pool.Slot) error {
		t, ok := slot.Conn.(transport.Tunneler)
		if !ok {
			return call.Refuse("", "", errors.New("the transport cannot dial through a host"))
		}
		nc, err := t.Tunnel(ctx, network, address)
		if err != nil {
			return err
		}
		nc = c.hold(host, slot, nc)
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

func (c *Client) hold(host inventory.Host, slot *pool.Slot, nc net.Conn) net.Conn {
	unpin := slot.Pin()
	c.calls.Tasks.Add(1) // so that Close waits for the connection to go
	release := sync.OnceFunc(func() { unpin(); c.calls.Tasks.Add(-1) })
	stop := context.AfterFunc(c.closed, func() {
		c.calls.Tasks.Cleanup(tasks.Name{Host: host.Name, Op: "close the tunnel"}, func() { _ = nc.Close() }, nil)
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
