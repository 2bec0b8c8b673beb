package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

// secondaryLinger is how long a secondary connection outlives its channel: so that
// what was written last is not lost to a reset, and for the next to reuse it.
const secondaryLinger = 2 * time.Second

// A reservation is the state of a connection that carries one session at a time.
// The primary connection's mutex guards it.
type reservation struct {
	held  bool
	count int // how often the connection has been reserved
}

// openExclusive starts a program on a connection where no other is running.
//
// Whenever a program ends, dropbear closes every session that has none yet. It
// still runs the one that was on its way, and may then drop the connection with
// all its commands. So it is not safe to start sessions one by one, or to retry.
func (c *conn) openExclusive(ctx context.Context, req request) (*channel, *transport.Error) {
	if err := c.unavailable(); err != nil {
		return nil, err
	}
	p := c.reserveIdle()
	if p == nil {
		// One dial at a time: dropbear hangs up on the sixth.
		select {
		case c.dialing <- struct{}{}:
		case <-ctx.Done():
			return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
		}
		var err *transport.Error
		p = c.reserveIdle()
		if p == nil {
			p, err = c.dialSecondary(ctx)
		}
		<-c.dialing
		if err != nil {
			return nil, err
		}
	}
	if p != c {
		return c.openOn(ctx, p, req)
	}
	defer c.unreserve(c) // once the session is open, c.sessions keeps others out
	return c.openOnce(ctx, req)
}

// reserveIdle reserves c or a secondary connection, if one has no program, or returns nil.
func (c *conn) reserveIdle() *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range slices.AppendSeq([]*conn{c}, maps.Keys(c.secondary)) {
		if !p.reservation.held && p.sessions.Load() == 0 && (p == c || p.unavailable() == nil) {
			p.reservation = reservation{held: true, count: p.reservation.count + 1}
			return p
		}
	}
	return nil
}

func (c *conn) unreserve(p *conn) (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.reservation.held = false
	return p.reservation.count
}

// openSecondary starts a program on a new connection.
func (c *conn) openSecondary(ctx context.Context, req request) (*channel, *transport.Error) {
	p, err := c.dialSecondary(ctx)
	if err != nil {
		return nil, err
	}
	return c.openOn(ctx, p, req)
}

// dialSecondary returns a further connection to c's host, already reserved. It
// shares c's watches, and closes with c.
func (c *conn) dialSecondary(ctx context.Context) (*conn, *transport.Error) {
	if c.unshared {
		ctx = transport.WithoutSharing(ctx)
	}
	var p *conn
	err := retryWhileBusy(ctx, func() (err *transport.Error) {
		p, err = c.transport.dial(transport.WithTrace(ctx, nil), c.host)
		return err
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
		}
		err.Err = fmt.Errorf("second connection: %w", err.Err)
		if err.Kind == transport.ErrUnreachable && !errors.Is(err, transport.ErrBusy) {
			// Lost makes the runner dial again, under WaitForHost if that is set.
			err.Kind = transport.ErrLost
		}
		return nil, at(err, transport.PhaseSession, transport.NotStarted)
	}
	if !c.addSecondary(p) {
		_ = p.Close()
		return nil, c.unavailable()
	}
	return p, nil
}

func (c *conn) addSecondary(p *conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	if c.secondary == nil {
		c.secondary = map[*conn]struct{}{}
	}
	c.secondary[p], p.reservation.held = struct{}{}, true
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

// release closes p in a while, unless it is reserved again.
func (c *conn) release(p *conn) {
	count := c.unreserve(p)
	c.tasks.spawn(func() {
		closesWithin(p.dead, secondaryLinger)
		c.mu.Lock()
		unused := p.reservation.count == count
		if unused {
			delete(c.secondary, p)
		}
		c.mu.Unlock()
		if unused {
			_ = p.Close()
		}
	})
}

// watch calls lost, and retires c, if c or one of its secondary connections is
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
		for p := range c.secondary {
			f(&p.keepalive, w)
		}
	}
	each((*keepalive).add)
	return func() { each((*keepalive).remove) }
}
