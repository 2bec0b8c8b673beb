package supervisor

import (
	"context"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

const (
	// readyWithin is how long after the end of a command's output its session may
	// take to be ready.
	readyWithin = 150 * time.Millisecond

	// keepFirst is how long a connection's first session is kept: many hosts get
	// one command only.
	keepFirst = 2 * time.Second

	// A command sent down a link that has died unnoticed has an unknown outcome,
	// where a probe would have made it safe to retry. So the probe's round trip
	// is saved only within a burst: after burstLength commands, and within
	// burstGap of the last word from the host.
	burstLength = 3
	burstGap    = 50 * time.Millisecond
)

// An idleSession is between commands.
type idleSession struct {
	*session
	reusable bool
	readyBy  time.Time
	expiry   *time.Timer
}

// retire takes over a session whose command has exited. It lets the supervisor
// finish, so that it ends in good order, and holds it for up to keep.
func (h *Host) retire(s *session, keep time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		s.close()
		return
	}
	h.finished++
	if h.finished == 1 {
		keep = min(keep, keepFirst)
	}
	keep = min(keep, time.Until(s.expires)-leaseMargin)
	k := &idleSession{session: s, reusable: keep > 0, readyBy: time.Now().Add(readyWithin)}
	drop := func() { h.drop(func(other *idleSession) bool { return other == k }) }
	k.expiry = time.AfterFunc(max(keep, readyWithin), drop)
	h.idle = append(h.idle, k)
	h.goroutines.Go(func() {
		if r, ok := s.awaitFor(readyWithin, report.isReady); !ok || r.spent || r.ended() || !k.reusable {
			drop()
		}
	})
}

// drop closes the newest idle session that matches, and reports whether there was one.
func (h *Host) drop(match func(*idleSession) bool) bool {
	k := h.take(match)
	if k != nil {
		k.close()
	}
	return k != nil
}

// take removes and returns the newest idle session that matches, if there is one.
func (h *Host) take(match func(*idleSession) bool) *idleSession {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, k := range slices.Backward(h.idle) {
		if match(k) {
			h.idle = slices.Delete(h.idle, i, i+1)
			k.expiry.Stop()
			return k
		}
	}
	return nil
}

// CloseIdle closes the sessions that are between commands, and reports whether there were any.
func (h *Host) CloseIdle() bool {
	closedAny := false
	for h.drop(func(*idleSession) bool { return true }) {
		closedAny = true
	}
	return closedAny
}

// supervisor returns a session that is ready for a command: a kept one, or a new one.
func (h *Host) supervisor(ctx context.Context, become inventory.Become) (*session, error) {
	for ctx.Err() == nil {
		k := h.take(func(k *idleSession) bool { return k.reusable && k.become == become })
		if k == nil {
			return h.startAs(ctx, plan{become: become, script: supervisorScript})
		}
		transport.Enter(ctx, transport.PhaseSession, "")
		if k.check(ctx) {
			return k.session, nil
		}
		k.close()
	}
	return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
}

// check reports whether the session can take another command.
func (k *idleSession) check(ctx context.Context) bool {
	r, ok := k.awaitFor(time.Until(k.readyBy), report.isReady)
	if !ok || r.spent || r.ended() || time.Until(k.expires) < leaseMargin/2 {
		return false
	}
	if k.commands < burstLength || k.silence() > burstGap {
		defer context.AfterFunc(ctx, k.close)()
		k.reset()
		k.send("probe")
		if _, ok := k.await(ctx, report.isReady); !ok {
			return false
		}
	}
	k.reset()
	return true
}
