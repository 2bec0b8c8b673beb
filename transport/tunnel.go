package transport

import (
	"context"
	"errors"
	"net"
	"time"
)

// A Tunneler is a [Conn] that can reach what its host can reach.
type Tunneler interface {
	// Tunnel has the host connect to address, on network "tcp" or "unix".
	// Names are looked up on the host. It returns promptly once ctx ends; ctx
	// has no bearing on the result afterwards. The result's deadlines work,
	// and it fails when the Conn closes or its link dies: see [LostAfter].
	// If the host cannot connect, the error wraps [ErrForward].
	Tunnel(ctx context.Context, network, address string) (net.Conn, error)
}

// A Listener is a [Conn] whose host can accept connections for this program.
type Listener interface {
	// Listen has the host listen at address, on network "tcp" or "unix". ctx is as for
	// Tunnel. The result's Addr has the port that the host chose for port 0. Its Accept
	// fails when the Conn closes or its link dies, and its Close does not block.
	Listen(ctx context.Context, network, address string) (net.Listener, error)
}

// ErrForward is wrapped by the [ErrUnreachable] error of a host that was reached, but
// could not connect to the address of a tunnel, or listen at that of a listener.
var ErrForward = errors.New("the host could not use the address")

type lostAfterKey struct{}

// WithLostAfter returns a context that carries [Limits.LostAfter] to Tunnel and Listen.
func WithLostAfter(ctx context.Context, limit time.Duration) context.Context {
	return context.WithValue(ctx, lostAfterKey{}, limit)
}

// LostAfter returns the limit that ctx carries, or else the default.
func LostAfter(ctx context.Context) time.Duration {
	limit, _ := ctx.Value(lostAfterKey{}).(time.Duration)
	return Limits{LostAfter: limit}.Or(Limits{}).LostAfter
}
