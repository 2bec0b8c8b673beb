package call

import (
	"errors"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/transport"
)

// ErrClosed is runner.ErrClosed.
var ErrClosed = errors.New("the runner was closed")

// A Group holds the calls in flight of one Client, and what they share. Set its
// exported fields before the first call.
type Group struct {
	Limits     transport.Limits // the Client's own; zero fields mean the default
	Pool       *pool.Pool
	Tasks      *tasks.Tracker
	Events     *events.Bus
	QuietAfter time.Duration // zero for no Quiet events

	mu     sync.Mutex
	calls  map[uint64]*Call
	lastID uint64
	closed bool
}

// add lists c and gives it its ID, or returns why c may not begin.
func (g *Group) add(c *Call) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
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
	g.mu.Unlock()
	g.Tasks.Add(-1)
}

// Close refuses further calls, and cancels those in flight with [ErrClosed]. It
// returns the longest grace limit among them.
func (g *Group) Close() (grace time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for _, c := range g.calls {
		c.cancel(ErrClosed)
		if c.own.Validate() == nil {
			grace = max(grace, c.Limits.Grace)
		}
	}
	return grace
}
