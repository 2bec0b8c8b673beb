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
	detached bool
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
	if s.detached {
		c.detached--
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

// Detach is for a session that may last for hours without being the caller's work. It still
// takes room on its connection, but the host may have further connections in its place.
func (s *Slot) Detach() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !s.released && !s.detached {
		s.detached = true
		s.conn.detached++
		p.update(s.conn.host)
	}
}

// A Pin keeps a connection open without taking a session. The zero Pin keeps none.
type Pin struct {
	pool *Pool
	conn *conn
}

// Pin returns a Pin on the slot's connection, or the zero Pin if the slot has been released.
func (s *Slot) Pin() *Pin {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.released {
		return &Pin{}
	}
	s.conn.pins++
	return &Pin{s.pool, s.conn}
}

// Another returns a further Pin on the same connection. pin must not have been released.
func (pin *Pin) Another() *Pin {
	if pin.conn != nil {
		pin.pool.mu.Lock()
		defer pin.pool.mu.Unlock()
		pin.conn.pins++
	}
	return new(*pin)
}

// Release lets go of the connection. It is called once.
func (pin *Pin) Release() {
	if p, c := pin.pool, pin.conn; c != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.pins--
		p.closeIfDone(c)
		p.update(c.host)
	}
}
