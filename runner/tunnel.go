package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Tunnel implements [Runner].
func (c *Client) Tunnel(ctx context.Context, host inventory.Host, network, address string) (net.Conn, error) {
	op := c.calls.New(call.Forward, "tunnel", host, Limits{})
	return openForward(ctx, op, network, address, func(ctx context.Context, slot *pool.Slot) (net.Conn, error) {
		t, ok := slot.Conn.(transport.Tunneler)
		if !ok {
			return nil, call.Refuse("", "", errors.New("the transport cannot dial through a host"))
		}
		nc, err := t.Tunnel(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &tunnel{nc, op.Hold(slot, func() { _ = nc.Close() })}, nil
	})
}

// openForward carries out op, which opens a tunnel or a listener.
func openForward[T io.Closer](ctx context.Context, op *call.Call, network, address string, open func(context.Context, *pool.Slot) (T, error)) (none T, _ error) {
	op.Address = network + " " + address
	opened := make(chan T, 1)
	err := op.Do(ctx, call.Plan{Invalid: validateAddress(network, address), Work: func(ctx context.Context, slot *pool.Slot) error {
		forward, err := open(transport.WithLostAfter(ctx, op.Limits.LostAfter), slot)
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			_ = forward.Close()
			return transport.Interrupted(ctx, transport.PhaseSession, transport.NotStarted)
		}
		opened <- forward
		return nil
	}})
	if err != nil {
		return none, err
	}
	return <-opened, nil
}

func validateAddress(network, address string) error {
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
	hold *call.Hold
}

func (t *tunnel) Close() error {
	defer t.hold.Release()
	return t.Conn.Close()
}

// CloseWrite ends the sending half, as on a [net.TCPConn].
func (t *tunnel) CloseWrite() error { return closeWrite(t.Conn) }

func closeWrite(nc net.Conn) error {
	if half, ok := nc.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
