package transport

import (
	"context"

	"github.com/inhaul/inhaul/inventory"
)

// A ViaRunner is [Conn.Run] for any host, over a connection from the runner's pool. With
// it a driver runs its program on a host's [inventory.Host.Via]. The command may last as
// long as the driver's Conn, and does not keep other work from that host.
type ViaRunner func(ctx context.Context, host inventory.Host, cmd Command) (status int, err error)

type viaKey struct{}

// WithViaRunner returns a context that carries run to a driver's Dial.
func WithViaRunner(ctx context.Context, run ViaRunner) context.Context {
	return context.WithValue(ctx, viaKey{}, run)
}

// ViaRunnerOf returns what the context of a Dial carries, or nil.
func ViaRunnerOf(ctx context.Context) ViaRunner {
	run, _ := ctx.Value(viaKey{}).(ViaRunner)
	return run
}
