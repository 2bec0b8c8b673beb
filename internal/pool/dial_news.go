package runner

import (
	"time"

	"github.com/inhaul/inhaul/transport"
)

// A step is one piece of news from a dial.
type step struct {
	phase     transport.Phase
	via       string
	failed    error // an attempt that is being repeated
	connected bool
	took      time.Duration // to connect
}

func (d *dial) announce(s step) {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	d.tell(s)
}

// tell passes s to the dial's waiters. The caller holds the pool's lock.
func (d *dial) tell(s step) {
	if d.host.dial != d {
		return
	}
	if s.phase != "" {
		d.phases = append(d.phases, s)
	} else { // never none: a waiter's limits run by its phase
		d.phases = []step{{phase: transport.PhaseDial}}
	}
	for e := d.host.waiters.Front(); e != nil; e = e.Next() {
		w := e.Value.(*waiter)
		w.news = append(w.news, s)
		w.notify()
	}
}

// follow keeps the operation in step with its host's dials. served says that it has
// its slot.
func (op *operation) follow(news []step, served bool) {
	for _, s := range news {
		switch {
		case s.connected && served:
			op.connected()
		case s.connected:
			op.passedOver(s.took)
		case s.failed != nil:
			op.failedAttempt(s.failed)
		default:
			op.enter(s.phase, s.via)
		}
	}
}
