package main

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// A fault is something that the soak does to the library.
type fault string

const (
	cut      fault = "links cut"
	reset    fault = "links reset"
	halfOpen fault = "links left half open"
	blip     fault = "links paused"
	freeze   fault = "links frozen"
	blackout fault = "links frozen to new connections too"
	restart  fault = "servers stopped and restarted"
	reboot   fault = "hosts rebooted"
	starve   fault = "hosts starved of the processor"
	drop     fault = "identities dropped"
)

// A death is how a controller ends.
type death = fault

const (
	killed death = "controllers killed"
	closed death = "controllers closed in mid-call"
)

// A linkFault is a fault that waits for a byte.
type linkFault struct {
	kind      fault
	direction lab.Direction
	after     int64
	hold      time.Duration
	resets    bool // what was held is dropped, and not delivered late
}

// A link is one way to a host. To the library each is a host of its own.
type link struct {
	*lab.Proxy // nil for a local host
	host       *host
	target     target
	broken     sync.Mutex // held from arming a linkFault until the link is mended

	mu       sync.Mutex
	silences []silence
}

// A silence is a time in which the connections that a link had at its start carried nothing.
type silence struct{ from, until time.Time }

// inject waits for the byte, breaks the link and mends it. It reports whether the
// byte came before ctx ended.
func (l *link) inject(ctx context.Context, s linkFault) bool {
	// The fault runs at most once, and not after this has given up.
	var once sync.Once
	hit := false
	fired := l.After(s.direction, s.after, func() { once.Do(func() { l.apply(s); hit = true }) })
	select {
	case <-fired:
	case <-ctx.Done():
		l.After(s.direction, math.MaxInt64, func() {})
	}
	once.Do(func() {})
	if !hit || s.hold == 0 {
		return hit
	}
	pause(ctx, s.hold)
	if s.kind == halfOpen || s.kind == freeze && s.resets {
		l.Reset()
	}
	l.Thaw()
	return true
}

func (l *link) apply(s linkFault) {
	switch s.kind {
	case cut:
		l.Cut()
	case reset:
		l.Reset()
	case halfOpen:
		l.CutClient()
	case blackout:
		l.FreezeAll()
	default:
		l.Freeze()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silences = append(l.silences, silence{time.Now(), time.Now().Add(s.hold)})
}

// silentFrom returns when the first silence that lasts for d began, among those
// that caught the call at work.
func (l *link) silentFrom(r report, d time.Duration) (time.Time, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.silences {
		// The margin is for a connection that was made as the link froze.
		if at := s.from.Sub(r.Began); r.FirstByte > 0 && at > r.FirstByte+100*time.Millisecond && at < r.Took && s.until.Sub(s.from) >= d {
			return s.from, true
		}
	}
	return time.Time{}, false
}

// inflict starts the faults of p. One whose victim is already suffering is dropped.
func (r *round) inflict(p plan, l *link) {
	if len(p.linkFaults) > 0 && l.broken.TryLock() {
		r.linkFaults.Go(func() {
			defer l.broken.Unlock()
			for _, s := range p.linkFaults {
				if l.inject(r.ctx, s) {
					r.tally.fault(s.kind, l.target.Name)
				}
			}
		})
	}
	if h := l.host; p.hostFault != "" && h.faulty.TryLock() {
		r.work.Go(func() {
			defer h.faulty.Unlock()
			pause(r.ctx, p.delay)
			r.tally.fault(p.hostFault, h.name)
			r.check(h.harm(r.ctx, p.hostFault, p.lasts))
		})
	}
	if p.drops {
		r.work.Go(func() {
			pause(r.ctx, p.delay)
			r.tally.fault(drop, string(p.Identity))
			r.steady.ask(order{Verb: doDrop, Plan: p})
		})
	}
	if p.death != "" {
		r.work.Go(func() {
			pause(r.ctx, p.delay)
			r.replaceDisposable(p.death)
		})
	}
}

// harm does a fault to a whole host, and undoes it.
func (h *host) harm(ctx context.Context, f fault, lasts time.Duration) error {
	switch f {
	case reboot:
		h.power.Lock()
		defer h.power.Unlock()
		h.mu.Lock()
		h.rebootTimes = append(h.rebootTimes, time.Now())
		h.mu.Unlock()
		return h.Reboot()
	case starve:
		return h.starve(ctx, lasts)
	default:
		err := h.Stop()
		pause(ctx, lasts)
		return errors.Join(err, h.Restart())
	}
}

func (w *world) replaceDisposable(how death) {
	next, err := w.startChild()
	if err != nil {
		w.check(err)
		return
	}
	old := w.disposable.Swap(next)
	w.tally.fault(how, "the disposable one")
	if how == killed {
		w.check(old.kill())
	} else {
		w.closeChild(old)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
