package pool

import (
	"time"

	"github.com/inhaul/inhaul/transport"
)

// A Slot is the right to one session on a connection, until it is released.
type Slot struct {
	Conn     transport.Conn
	DialTime time.Duration
	// Reused says that the connection was not made for this request, so it may have died unnoticed.
	Reused bool

	pool     *Pool
	conn     *conn
	alone    bool // it was the only slot on its connection when granted
	serial   int  // among the connection's grants
	parked   bool
	released bool
}

// Health is what the use of a slot has shown about its connection.
type Health int

// The states of health.
const (
	Healthy Health = iota
	Full           // the server had no session to spare
	Broken         // it must not be used again
	Dead           // its link is lost, so the host's idle connections are suspect too
)

// Release gives the slot back; a second call does nothing. It reports whether the
// connection was Full because of the pool's other sessions on it, which is no fault of the host.
func (s *Slot) Release(health Health) (crowded bool) {
	p, c, h := s.pool, s.conn, s.conn.host
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.released {
		return false
	}
	s.released = true
	crowded = health == Full && (!s.alone || s.serial != c.grants)
	switch {
	case health == Healthy:
		c.served = true
	case crowded:
		if c.active > 1 { // otherwise the others have ended, and their number is not known
			h.sessions = min(h.sessions, c.active-1)
		}
	case health == Dead:
		for _, other := range h.conns {
			if other.unused() || other == c {
				p.retire(other)
			}
		}
	default: // Broken, or Full of closed sessions whose processes live on
		p.retire(c)
	}
	if s.parked {
		h.parked--
		p.parked--
	}
	p.stats.Active--
	c.active--
	p.closeIfDone(c)
	p.update(h)
	return crowded
}

// TryPark asks to use the slot for a long wait. Parked slots may be half of a host's
// sessions and half of the pool's connections, so that other work finds room.
func (s *Slot) TryPark() bool {
	p, h := s.pool, s.conn.host
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.released || h.parked >= h.sessions*p.policy.ConnsPerHost/2 || p.parked >= p.maxConns/2 {
		return false
	}
	s.parked = true
	h.parked++
	p.parked++
	return true
}

// Pin keeps the connection open after the slot's release, until unpin is called.
// It does nothing if the slot has been released.
func (s *Slot) Pin() (unpin func()) {
	p, c := s.pool, s.conn
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.released {
		return func() {}
	}
	c.pins++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.pins--
		p.closeIfDone(c)
		p.update(c.host)
	}
}
