package shelltransport

import (
	"context"
	"errors"
	"sync"

	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/internal/remote/supervisor"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/internal/transfer/shellstore"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var errClosed = errors.New("the connection was closed")

// A Conn is a [transport.Conn] over the channels of one [Opener]. A driver's Dial
// returns it, or a type of its own that adds to it.
type Conn struct {
	open       Opener
	becomes    bool
	supervisor *supervisor.Host
	close      func() error

	life     context.Context // ends with Close
	rawTasks sync.WaitGroup

	mu  sync.Mutex
	err error // why it takes no new commands
}

var _ interface {
	transport.Conn
	transport.Declarer
	transport.Transferer
	transport.JobKeeper
} = (*Conn)(nil)

// An Option changes a [Conn].
type Option func(*options)

type options struct {
	noPing  bool
	onClose func() error
}

// WithoutPing turns off the check of the link, for a driver whose link cannot fail
// silently or that applies [transport.Limits.LostAfter] itself. By default a quiet
// command's supervisor is pinged every 15 seconds, or four times within that limit.
func WithoutPing() Option { return func(o *options) { o.noPing = true } }

// WithClose has [Conn.Close] call f, once every channel has been closed, to release
// whatever the channels shared.
func WithClose(f func() error) Option { return func(o *options) { o.onClose = f } }

// NewConn returns a Conn to host, of whose settings it uses Become. It opens no
// channel until one is needed.
func NewConn(host inventory.Host, open Opener, opts ...Option) *Conn {
	o := options{onClose: func() error { return nil }}
	for _, opt := range opts {
		opt(&o)
	}
	life, end := context.WithCancel(context.Background())
	c := &Conn{open: open, becomes: host.Become.Enabled, life: life}
	c.supervisor = supervisor.New(func(ctx context.Context, req supervisor.Request) (supervisor.Channel, error) {
		return open(ctx, Request(req))
	}, host.Become, !o.noPing)
	c.close = sync.OnceValue(func() error {
		c.retire(errClosed)
		end()
		defer c.rawTasks.Wait()
		c.supervisor.Close()
		defer c.supervisor.Wait()
		return o.onClose()
	})
	return c
}

// Run implements [transport.Conn]. A Raw command is handed to the Opener as it is, so
// nothing ends it on the host or checks its link.
func (c *Conn) Run(ctx context.Context, cmd transport.Command) (int, error) {
	if cmd.Raw {
		return c.runRaw(ctx, cmd)
	}
	status, err := c.supervisor.Run(ctx, cmd)
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Kind == transport.ErrLost && e.Limit > 0 {
		c.retire(e.Err) // its idle sessions are on the same silent link
	}
	return status, err
}

// Upload implements [transport.Transferer], with commands for the host's sh.
func (c *Conn) Upload(ctx context.Context, up transport.Upload) (transport.TransferResult, error) {
	return shellstore.Transferer{Run: c.Run}.Upload(ctx, up)
}

// Download implements [transport.Transferer], with commands for the host's sh.
func (c *Conn) Download(ctx context.Context, down transport.Download) (transport.TransferResult, error) {
	return shellstore.Transferer{Run: c.Run}.Download(ctx, down)
}

// Job implements [transport.JobKeeper].
func (c *Conn) Job(ctx context.Context, req transport.JobRequest) (transport.JobReply, error) {
	return hostjob.Host{Run: c.Run}.Job(ctx, req)
}

// Can implements [transport.Declarer].
func (c *Conn) Can(ability transport.Ability) bool {
	switch ability {
	case transport.CanDrain, transport.CanMergeStderr, transport.CanCgroup, transport.CanTerminal, transport.CanControl:
		return true
	}
	return transfer.Can(ability)
}

// CloseIdle closes the channels that are kept between commands, and reports whether
// there were any. An Opener may call it when the host has no room for another.
func (c *Conn) CloseIdle() bool { return c.supervisor.CloseIdle() }

// Err implements [transport.Conn]. It is nil until Close, or until the link has been
// silent for a command's lost-after limit.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Conn) retire(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = why
	}
}

// Close implements [transport.Conn]. It closes every channel, and waits for their
// Reads to return.
func (c *Conn) Close() error { return c.close() }
