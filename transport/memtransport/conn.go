package memtransport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var (
	errClosed  = errors.New("the connection was closed")
	errDropped = errors.New("the host closed the connection")
)

// A conn is both ends of one connection. The fleet's mu guards it; its
// unexported methods expect that to be held.
type conn struct {
	fleet *Fleet
	host  *inventory.Host

	// dead ends when the client knows that the link is gone, and silent when
	// it stops carrying anything without telling either end.
	dead, silent context.Context
	markDead     context.CancelCauseFunc
	markSilent   context.CancelFunc

	err      error
	sessions int
	running  map[*process]struct{}
}

func newConn(f *Fleet, host inventory.Host) *conn {
	c := &conn{fleet: f, host: &host, running: map[*process]struct{}{}}
	c.dead, c.markDead = context.WithCancelCause(context.Background())
	c.silent, c.markSilent = context.WithCancel(context.Background())
	return c
}

func (c *conn) Err() error {
	c.fleet.mu.Lock()
	defer c.fleet.mu.Unlock()
	return c.err
}

func (c *conn) Close() error {
	c.fleet.mu.Lock()
	defer c.fleet.mu.Unlock()
	delete(c.fleet.conns, c)
	c.drop(errClosed)
	c.retire(errClosed)
	c.markDead(errClosed) // even if the link is silent
	return nil
}

// carries reports whether what one end sends still reaches the other. It needs no lock.
func (c *conn) carries() bool { return c.dead.Err() == nil && c.silent.Err() == nil }

// retire makes the connection refuse new commands.
func (c *conn) retire(why error) {
	if c.err == nil {
		c.err = &transport.Error{Kind: transport.ErrLost, Effect: transport.NotStarted, Err: why}
	}
}

// drop closes the link in a way that both ends notice, unless it is silent.
func (c *conn) drop(why error) {
	if !c.carries() {
		return
	}
	c.retire(why)
	c.markDead(why)
	for p := range c.running {
		p.hangUp()
	}
}

func (c *conn) silence() {
	if !c.carries() {
		return
	}
	c.markSilent()
	for p := range c.running {
		p.schedule(p.limits.LostAfter, p.hangUp)
	}
}

// A silenceError says for how long nothing was heard.
type silenceError time.Duration

func (e silenceError) Error() string { return fmt.Sprintf("link silent for %v", time.Duration(e)) }
