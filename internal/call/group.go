package call

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// These are runner.ErrClosed and runner.ErrIdentityDropped.
var (
	ErrClosed          = errors.New("the runner was closed")
	ErrIdentityDropped = errors.New("the identity was dropped")
)

// A Group holds the calls in flight of one Client, and what they share. Set its
// exported fields before the first call.
type Group struct {
	Limits     transport.Limits // the Client's own; zero fields mean the default
	Pool       *pool.Pool
	Tasks      *tasks.Tracker
	Events     *events.Bus
	QuietAfter time.Duration // zero for no Quiet events

	mu      sync.Mutex
	calls   map[uint64]*Call
	holds   map[*Hold]struct{}
	lastID  uint64
	drained chan struct{} // made when it begins to refuse calls, and closed when the last has ended
	closed  bool
}

// add lists c and gives it its ID, or returns why c may not begin.
func (g *Group) add(c *Call) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.drained != nil {
		return ErrClosed
	}
	if g.calls == nil {
		g.calls = map[uint64]*Call{}
	}
	g.lastID++
	c.id = g.lastID
	g.calls[c.id] = c
	g.Tasks.Add(1)
	return nil
}

func (g *Group) remove(c *Call) {
	g.mu.Lock()
	delete(g.calls, c.id)
	if g.drained != nil && len(g.calls) == 0 {
		close(g.drained)
	}
	g.mu.Unlock()
	g.Tasks.Add(-1)
}

// Drain refuses further calls, and reports whether those in flight ended before ctx did.
func (g *Group) Drain(ctx context.Context) bool {
	g.mu.Lock()
	drained, none := g.refuseCalls(), len(g.calls) == 0
	g.mu.Unlock()
	select {
	case <-drained:
		return true
	case <-ctx.Done():
		return none
	}
}

func (g *Group) refuseCalls() <-chan struct{} {
	if g.drained == nil {
		g.drained = make(chan struct{})
		if len(g.calls) == 0 {
			close(g.drained)
		}
	}
	return g.drained
}

// Close refuses further calls, cancels those in flight with [ErrClosed], and closes the
// tunnels and listeners. It returns the longest grace limit among the calls.
func (g *Group) Close() (grace time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.refuseCalls()
	g.closed = true
	return g.end(ErrClosed, func(inventory.Host) bool { return true })
}

// DropIdentity cancels the identity's calls, and closes its tunnels and listeners.
func (g *Group) DropIdentity(identity string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.end(ErrIdentityDropped, func(h inventory.Host) bool { return UsesIdentity(h, identity) })
}

// UsesIdentity reports whether h has the identity, or is reached via a host that has it.
func UsesIdentity(h inventory.Host, identity string) bool {
	via, ok := h.Via()
	return h.Identity == identity || ok && UsesIdentity(via, identity)
}

func (g *Group) end(cause error, match func(inventory.Host) bool) (grace time.Duration) {
	for _, c := range g.calls {
		if !match(c.host) {
			continue
		}
		c.cancel(cause)
		if c.own.Validate() == nil {
			grace = max(grace, c.Limits.Grace)
		}
	}
	for h := range g.holds {
		if match(h.host) {
			h.end()
		}
	}
	return grace
}
