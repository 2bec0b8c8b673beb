package call

import (
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Hold stands for a tunnel or a listener, which outlasts the call that opened it. It
// keeps the host's connection open, and is listed, until it is released.
type Hold struct {
	// Release ends the hold. A second call does nothing.
	Release func()

	group  *Group
	source events.Source
	host   inventory.Host
	pin    *pool.Pin
	end    func() // closes what is held, in the background, and then releases it
}

// Hold returns the hold for what c has opened on slot's connection. If the group ends
// that first, it calls closeIt.
func (c *Call) Hold(slot *pool.Slot, closeIt func()) *Hold {
	g := c.group
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.hold(&Hold{source: *c.source(), host: c.host, pin: slot.Pin()}, closeIt)
}

// Tunnel returns the hold for a connection that h's listener has accepted, or nil if h is released.
func (h *Hold) Tunnel(closeIt func()) *Hold {
	g := h.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, open := g.holds[h]; !open {
		return nil
	}
	g.lastID++
	source := h.source
	source.ID, source.Op, source.Start = g.lastID, "tunnel", time.Now()
	return g.hold(&Hold{source: source, host: h.host, pin: h.pin.Another()}, closeIt)
}

// hold completes and lists h. The caller holds mu.
func (g *Group) hold(h *Hold, closeIt func()) *Hold {
	g.Tasks.Add(1) // so that Close waits for the connection to go
	h.group = g
	h.Release = sync.OnceFunc(func() {
		g.mu.Lock()
		delete(g.holds, h)
		g.mu.Unlock()
		g.Events.Send(events.Event{Source: &h.source, Kind: events.Closed, Attempt: 1, Age: time.Since(h.source.Start), Phase: transport.PhaseOpen})
		h.pin.Release()
		g.Tasks.Add(-1)
	})
	name := tasks.Name{Host: h.source.Host, Op: map[string]string{"tunnel": "close the tunnel", "listen": "close the listener"}[h.source.Op]}
	h.end = sync.OnceFunc(func() { g.Tasks.Cleanup(name, closeIt, h.Release) })
	if g.holds == nil {
		g.holds = map[*Hold]struct{}{}
	}
	g.holds[h] = struct{}{}
	if g.closed {
		h.end()
	}
	return h
}

func (h *Hold) activity(now time.Time) Activity {
	s := h.source
	return Activity{ID: s.ID, Host: s.Host, Op: s.Op, Command: s.Address, Phase: transport.PhaseOpen, Age: now.Sub(s.Start), Attempt: 1}
}

// Holds counts the open tunnels and listeners.
func (g *Group) Holds() (tunnels, listeners int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for h := range g.holds {
		if h.source.Op == "listen" {
			listeners++
		}
	}
	return len(g.holds) - listeners, listeners
}

func (c *Call) source() *events.Source {
	return &events.Source{
		ID: c.id, Host: hosttext.Line(c.host.Name), Op: c.op, Address: hosttext.Line(c.Address),
		Start: c.start, Context: c.caller, Cancel: c.cancel,
	}
}
