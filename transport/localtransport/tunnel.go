package localtransport

import (
	"context"
	"net"

	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/transport"
)

// Tunnel implements [transport.Tunneler]: from this machine, it is a plain dial.
func (c *conn) Tunnel(ctx context.Context, network, address string) (net.Conn, error) {
	nc, err := new(net.Dialer).DialContext(ctx, network, address)
	return nc, forwardError(ctx, err)
}

// Listen implements [transport.Listener].
func (c *conn) Listen(ctx context.Context, network, address string) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, network, address)
	return l, forwardError(ctx, err)
}

func forwardError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return transport.Interrupted(ctx, transport.PhaseSession, transport.NotStarted)
	}
	err = errtext.New(err.Error(), err, transport.ErrForward)
	return &transport.Error{Kind: transport.ErrUnreachable, Phase: transport.PhaseSession, Effect: transport.NotStarted, Err: err}
}
