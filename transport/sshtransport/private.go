package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

// privateLinger is how long a private connection outlives its channel: so that
// what was written last is not lost to a reset, and for the next to reuse it.
const privateLinger = 2 * time.Second

// A tenancy says who has a connection that carries one session at a time. The
// mutex of the connection that the runner sees guards it.
type tenancy struct {
	taken bool
	turns int // how often it has been taken
}

// openAlone starts a program where no other is running.
//
// Whenever a program ends, dropbear closes every session that has none yet. It
// still runs the one that was on its way, and may then drop the connection with
// all its commands. Neither taking turns nor trying again is safe.
func (c *conn) openAlone(ctx context.Context, req request) (*channel, *transport.Error) {
	if err := c.refusal(); err != nil {
		return nil, err
	}
	p := c.takeVacant()
	if p == nil {
		// One dial at a time: dropbear hangs up on the sixth.
		select {
		case c.dialing <- struct{}{}:
		case <-ctx.Done():
			return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
		}
		var err *transport.Error
		if p = c.takeVacant(); p == nil {
			p, err = c.dialPrivate(ctx)
		}
		if <-c.dialing; err != nil {
			return nil, err
		}
	}
	if p != c {
		return c.openOn(ctx, p, req)
	}
	defer c.vacate(c) // from here on, its count of sessions keeps others out
	return c.openOnce(ctx, req)
}

// takeVacant returns c or one of its private connections, if one has no program.
func (c *conn) takeVacant() *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	take := func(p *conn) bool {
		if p.tenancy.taken || p.sessions.Load() > 0 || p != c && p.refusal() != nil {
			return false
		}
		p.tenancy = tenancy{taken: true, turns: p.tenancy.turns + 1}
		return true
	}
	if take(c) {
		return c
	}
	for p := range c.private {
		if take(p) {
			return p
		}
	}
	return nil
}

func (c *conn) vacate(p *conn) (turn int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.tenancy.taken = false
	return p.tenancy.turns
}

// openPrivate starts a program on a new connection.
func (c *conn) openPrivate(ctx context.Context, req request) (*channel, *transport.Error) {
	p, err := c.dialPrivate(ctx)
	if err != nil {
		return nil, err
	}
	return c.openOn(ctx, p, req)
}

// dialPrivate returns a further connection to c's host, already taken. It
// shares c's watches, and closes with c.
func (c *conn) dialPrivate(ctx context.Context) (*conn, *transport.Error) {
	var p *conn
	err := patiently(ctx, func() (err *transport.Error) {
		p, err = c.transport.dial(transport.WithTrace(ctx, nil), c.host)
		return err
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
		}
		err.Err = fmt.Errorf("second connection: %w", err.Err)
		if err.Kind == transport.ErrUnreachable && !errors.Is(err, transport.ErrBusy) {
			// So that the runner dials afresh, and waits for the host if it is to.
			err.Kind = transport.ErrLost
		}
		return nil, at(err, transport.PhaseSession, transport.NotStarted)
	}
	if !c.adopt(p) {
		_ = p.Close()
		return nil, c.refusal()
	}
	return p, nil
}

func (c *conn) adopt(p *conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	if c.private == nil {
		c.private = map[*conn]struct{}{}
	}
	c.private[p], p.tenancy.taken = struct{}{}, true
	for _, w := range c.keepalive.list() {
		p.keepalive.add(w)
	}
	return true
}

func (c *conn) openOn(ctx context.Context, p *conn, req request) (*channel, *transport.Error) {
	ch, err := p.openOnce(ctx, req)
	if err != nil {
		c.release(p)
		return nil, err
	}
	ch.release = func() { c.release(p) }
	return ch, nil
}

// release closes p in a while, unless it is taken again.
func (c *conn) release(p *conn) {
	turn := c.vacate(p)
	c.tasks.spawn(func() {
		closesWithin(p.dead, privateLinger)
		c.mu.Lock()
		unused := p.tenancy.turns == turn
		if unused {
			delete(c.private, p)
		}
		c.mu.Unlock()
		if unused {
			_ = p.Close()
		}
	})
}

// watch calls lost, and retires c, if c or one of its private connections is
// silent for limit: any of them may carry the command.
func (c *conn) watch(limit time.Duration, lost abort.Func) (stop func()) {
	w := &watch{limit: limit, lost: func(cause *transport.Error) {
		c.retire(cause)
		lost(cause)
	}}
	each := func(f func(*keepalive, *watch)) {
		c.mu.Lock()
		defer c.mu.Unlock()
		f(&c.keepalive, w)
		for p := range c.private {
			f(&p.keepalive, w)
		}
	}
	each((*keepalive).add)
	return func() { each((*keepalive).remove) }
}
