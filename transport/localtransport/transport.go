package localtransport

import (
	"context"
	"errors"
	"runtime"
	"strings"

	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/internal/remote/raw"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// A Transport runs every host's commands on this machine. Of a host's settings
// it uses Become alone.
type Transport struct {
	reaper proctree.Reaper
}

// New returns a Transport.
func New() *Transport { return &Transport{} }

// Dial implements [transport.Transport]. It starts nothing.
func (t *Transport) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	if runtime.GOOS == "windows" {
		return nil, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: errors.New("local commands need /bin/sh, which Windows lacks")}
	}
	if transport.Enter(ctx, transport.PhaseDial, ""); ctx.Err() != nil {
		return nil, transport.Interrupted(ctx, transport.PhaseDial, transport.NotStarted)
	}
	c := &conn{reaper: &t.reaper, children: proctree.Channels{Reaper: &t.reaper}, becomes: host.Become.Enabled}
	c.Conn = shelltransport.NewConn(host, c.open, shelltransport.WithoutPing(), shelltransport.WithClose(c.children.Close))
	return c, nil
}

// Close reaps the daemons of earlier commands that have died since. That is only
// ever needed in a program that is PID 1 or a subreaper.
func (t *Transport) Close() error {
	t.reaper.Sweep()
	return nil
}

type conn struct {
	*shelltransport.Conn
	reaper   *proctree.Reaper
	children proctree.Channels
	becomes  bool
}

func (c *conn) Run(ctx context.Context, cmd transport.Command) (int, error) {
	// This machine has an sh, so even a Raw command can be supervised.
	if cmd.Raw {
		if err := raw.Validate(cmd, c.becomes); err != nil {
			return 0, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
		}
		cmd.Raw = false
		if len(cmd.Args) == 0 && strings.TrimSpace(cmd.Shell) == "" {
			cmd.Shell = "exec /bin/sh"
		}
	}
	// An idle session would save no round trip here, and would hold descriptors
	// and an old environment.
	cmd.KeepSession = 0
	return c.Conn.Run(ctx, cmd)
}

func (c *conn) open(_ context.Context, req shelltransport.Request) (shelltransport.Channel, error) {
	ch, err := c.children.Open(req.Args, req.Terminal)
	switch {
	case errors.Is(err, proctree.ErrClosed):
		return nil, &transport.Error{Kind: transport.ErrLost, Err: err}
	case err != nil:
		return nil, &transport.Error{Kind: transport.ErrLocal, Err: err}
	}
	return ch, nil
}
