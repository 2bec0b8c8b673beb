package localtransport

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/internal/remote/supervisor"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var errClosed = errors.New("the connection was closed")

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
	c := &conn{reaper: &t.reaper, becomes: host.Become.Enabled}
	c.supervisor = supervisor.New(c.open, host.Become)
	return c, nil
}

// Close reaps the daemons of earlier commands that have died since. That is only
// ever needed in a program that is PID 1 or a subreaper.
func (t *Transport) Close() error {
	t.reaper.Sweep()
	return nil
}

type conn struct {
	supervisor *supervisor.Host
	reaper     *proctree.Reaper
	becomes    bool
	closed     atomic.Bool

	mu       sync.Mutex // orders the start of a child against Close
	children sync.WaitGroup
}

func (c *conn) Run(ctx context.Context, cmd transport.Command) (int, error) {
	// A kept session would save no round trip here, and would hold descriptors
	// and an old environment.
	cmd.KeepSession = 0
	return c.supervisor.Run(ctx, cmd)
}

func (c *conn) Err() error {
	if c.closed.Load() {
		return errClosed
	}
	return nil
}

func (c *conn) Close() error {
	c.mu.Lock()
	c.closed.Store(true)
	c.mu.Unlock()
	c.supervisor.Close()
	c.supervisor.Wait()
	c.children.Wait()
	return nil
}
