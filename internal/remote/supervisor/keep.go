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
	// readyWithin is how long after a command's exit its session may take to be
	// ready. Past it, a background process is taken to be holding the output.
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

// A kept session is between commands.
type kept struct {
	*session
	reusable bool
	readyBy  time.Time
	expiry   *time.Timer
}

func isReady(r report) bool { return r.ready }

// retire takes over a session whose command has exited. It lets the supervisor
// finish, so that it ends in good order, and holds it for up to keep.
func (h *Host) retire(s *session, keep time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		s.close()
		return
	}
	if h.finished++; h.finished == 1 {
		keep = min(keep, keepFirst)
	}
	keep = min(keep, time.Until(s.expires)-leaseMargin)
	k := &kept{session: s, reusable: keep > 0, readyBy: time.Now().Add(readyWithin)}
	drop := func() { h.drop(func(other *kept) bool { return other == k }) }
	k.expiry = time.AfterFunc(max(keep, readyWithin), drop)
	h.kept = append(h.kept, k)
	h.goroutines.Go(func() {
		if r, ok := s.awaitFor(readyWithin, isReady); !ok || r.spent || r.closed() || !k.reusable {
			drop()
		}
	})
}

// drop closes the newest kept session that suits, and reports whether there was one.
func (h *Host) drop(suits func(*kept) bool) bool {
	k := h.claim(suits)
	if k != nil {
		k.close()
	}
	return k != nil
}

// claim removes and returns the newest kept session that suits, if there is one.
func (h *Host) claim(suits func(*kept) bool) *kept {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, k := range slices.Backward(h.kept) {
		if suits(k) {
			h.kept = slices.Delete(h.kept, i, i+1)
			k.expiry.Stop()
			return k
		}
	}
	return nil
}

// Yield closes the sessions that are kept ready, and reports whether there were any.
func (h *Host) Yield() bool {
	yielded := false
	for h.drop(func(*kept) bool { return true }) {
		yielded = true
	}
	return yielded
}

// supervisor returns a session that is ready for a command: a kept one, or a new one.
func (h *Host) supervisor(ctx context.Context, become inventory.Become) (*session, error) {
	for ctx.Err() == nil {
		k := h.claim(func(k *kept) bool { return k.reusable && k.become == become })
		if k == nil {
			return h.startSupervisor(ctx, become, false)
		}
		transport.Enter(ctx, transport.PhaseSession, "")
		if k.revive(ctx) {
			return k.session, nil
		}
		k.close()
	}
	return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
}

// revive reports whether the session can take another command.
func (k *kept) revive(ctx context.Context) bool {
	r, ok := k.awaitFor(time.Until(k.readyBy), isReady)
	if !ok || r.spent || r.closed() || time.Until(k.expires) < leaseMargin/2 {
		return false
	}
	if k.commands < burstLength || k.silence() > burstGap {
		defer context.AfterFunc(ctx, k.close)()
		k.reset()
		k.send("probe")
		if _, ok := k.await(ctx, isReady); !ok {
			return false
		}
	}
	k.reset()
	return true
}

func (s *session) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.progress = progress{}
	s.noise = [2][]byte{}
}
