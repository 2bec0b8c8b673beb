package runner

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Listener is a [Runner] that can also listen on a host, as [*Client] can. A wrapper
// has to have this method itself for [Listen] to work through it.
type Listener interface {
	Listen(ctx context.Context, host inventory.Host, network, address string) (net.Listener, error)
}

// Listen has host accept connections at address ("tcp" or "unix") and hand them to this
// program, as ssh's -R does. ctx and the start limit bound the opening alone.
//
// The listener's Addr has the port that the host chose for port 0. Accept fails once
// the link has been silent for the lost-after limit, and does not listen again. The
// listener and its connections last until they or the Client are closed.
//
// If the host was reached and would not listen, the error matches [transport.ErrForward].
// If r is no [Listener], it is of kind [transport.ErrConfig].
func Listen(ctx context.Context, r Runner, host inventory.Host, network, address string) (net.Listener, error) {
	l, ok := r.(Listener)
	if !ok {
		return nil, call.Refuse(host.Name, "listen", fmt.Errorf("the Runner, a %T, has no Listen method", r))
	}
	return l.Listen(ctx, host, network, address)
}

// Listen implements [Listener].
func (c *Client) Listen(ctx context.Context, host inventory.Host, network, address string) (net.Listener, error) {
	op := c.calls.New(call.Forward, "listen", host, Limits{})
	return openForward(ctx, op, network, address, func(ctx context.Context, slot *pool.Slot) (net.Listener, error) {
		driver, ok := slot.Conn.(transport.Listener)
		if !ok {
			return nil, call.Refuse("", "", errors.New("the transport cannot listen on a host"))
		}
		nl, err := driver.Listen(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &listener{nl, op.Hold(slot, func() { _ = nl.Close() })}, nil
	})
}

// A listener keeps its host's connection open until it is closed.
type listener struct {
	net.Listener
	hold *call.Hold
}

func (l *listener) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	hold := l.hold.Tunnel(func() { _ = nc.Close() })
	if hold == nil {
		return nil, errors.Join(net.ErrClosed, nc.Close())
	}
	return &tunnel{nc, hold}, nil
}

func (l *listener) Close() error {
	defer l.hold.Release()
	return l.Listener.Close()
}
