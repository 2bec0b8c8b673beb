package shelltransport

import (
	"context"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Func is a [transport.Transport] for hosts that need no connection besides their
// channels. It is an [Opener] that is also told the host.
type Func func(ctx context.Context, host inventory.Host, req Request) (Channel, error)

// Dial implements [transport.Transport]. It opens nothing, so a host that cannot be
// reached fails its first command.
func (f Func) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	transport.Enter(ctx, transport.PhaseDial, "")
	if ctx.Err() != nil {
		return nil, transport.Interrupted(ctx, transport.PhaseDial, transport.NotStarted)
	}
	return NewConn(host, func(ctx context.Context, req Request) (Channel, error) { return f(ctx, host, req) }), nil
}
