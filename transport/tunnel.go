package transport

import (
	"context"
	"net"
)

// A Tunneler is a [Conn] that can reach what its host can reach.
type Tunneler interface {
	// Tunnel has the host connect to address, on network "tcp" or "unix".
	// Names are looked up on the host. It returns promptly once ctx ends; ctx
	// has no bearing on the result afterwards. The result's deadlines work,
	// and it fails when the Conn closes or its link dies.
	Tunnel(ctx context.Context, network, address string) (net.Conn, error)
}
