package localtransport

import (
	"context"
	"net"

	"github.com/inhaul/inhaul/transport"
)

// Tunnel implements [transport.Tunneler]: from this machine, it is a plain dial.
func (c *conn) Tunnel(ctx context.Context, network, address string) (net.Conn, error) {
	nc, err := new(net.Dialer).DialContext(ctx, network, address)
	switch {
	case err == nil:
		return nc, nil
	case ctx.Err() != nil:
		return nil, transport.Interrupted(ctx, transport.PhaseSession, transport.NotStarted)
	}
	return nil, &transport.Error{Kind: transport.ErrUnreachable, Phase: transport.PhaseSession, Effect: transport.NotStarted, Err: err}
}
