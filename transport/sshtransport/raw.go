package sshtransport

import (
	"context"

	"github.com/inhaul/inhaul/internal/remote/raw"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// runRaw runs a command with no supervisor. Unlike other channels, SSH's can carry a signal.
func (c *conn) runRaw(ctx context.Context, cmd transport.Command) (int, error) {
	if err := raw.Validate(cmd, c.host.Become.Enabled); err != nil {
		return 0, configError(err)
	}
	transport.Enter(ctx, transport.PhaseSession, "")
	ch, err := c.open(ctx, request{Request: shelltransport.Request{Line: cmd.String(), Terminal: cmd.PTY, Raw: true}, terminal: cmd.Terminal})
	if err != nil {
		return 0, err
	}
	link := raw.Link{Go: c.tasks.spawn, Signal: ch.signal, Resize: ch.resize, Signaled: ch.signaled.Load, Down: c.wire.down}
	return raw.Run(ctx, ch, link, cmd)
}
