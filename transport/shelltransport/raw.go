package shelltransport

import (
	"context"
	"errors"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/remote/raw"
	"github.com/inhaul/inhaul/transport"
)

// runRaw runs cmd on a channel of its own, with no supervisor.
func (c *Conn) runRaw(ctx context.Context, cmd transport.Command) (int, error) {
	if err := raw.Validate(cmd, c.becomes); err != nil {
		return 0, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	if cmd.Terminal != (transport.Terminal{}) {
		return 0, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: errors.New("this host's driver cannot describe the Terminal of a Raw command")}
	}
	cmd.Limits = cmd.Limits.Or(transport.Limits{})
	transport.Enter(ctx, transport.PhaseSession, "")
	if !c.admitRaw() {
		return 0, abort.Lost(c.Err(), transport.PhaseSession, transport.NotStarted)
	}
	defer c.rawTasks.Done()
	ctx, end := abort.WithContext(ctx)
	defer end(nil)
	defer context.AfterFunc(c.life, func() { end(&transport.Error{Kind: transport.ErrLost, Err: errClosed}) })()
	if ctx.Err() != nil {
		return 0, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
	}

	ch, err := c.open(ctx, rawRequest(cmd))
	if err == nil {
		return raw.Run(ctx, ch, raw.Link{Go: c.rawTasks.Go}, cmd)
	}
	// Opening the channel is starting the command, so only the Opener can say that it did not.
	effect := transport.Unknown
	if known, ok := errors.AsType[*transport.Error](err); ok {
		effect = known.Effect
	}
	if ctx.Err() != nil {
		return 0, abort.Error(ctx, transport.PhaseSession, effect)
	}
	return 0, abort.Lost(err, transport.PhaseSession, effect)
}

// admitRaw adds one to c.rawTasks, unless c takes no new commands.
func (c *Conn) admitRaw() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.rawTasks.Add(1)
	}
	return c.err == nil
}

func rawRequest(cmd transport.Command) Request {
	req := Request{Args: cmd.Args, Line: cmd.String(), Terminal: cmd.PTY, Raw: true}
	switch {
	case req.Line == "":
		req.Args = []string{"/bin/sh"}
	case len(req.Args) == 0:
		req.Args = []string{"/bin/sh", "-c", " " + cmd.Shell} // the space keeps it from being an option
	}
	return req
}
