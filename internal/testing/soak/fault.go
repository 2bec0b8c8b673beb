package main

import (
	"context"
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
)

// A death is how a controller ends.
type death = fault

const (
	killed death = "controllers killed"
	closed death = "controllers closed in mid-call"
)

// A strike is a fault that waits for a byte.
type strike struct {
	kind      fault
	direction lab.Direction
	after     int64
	hold      time.Duration
	resets    bool // what was held is dropped, and not delivered late
}

// A link is one way to a host. To the library each is a host of its own.
type link struct {
	*lab.Proxy
	host   *host
	target target
	struck sync.Mutex // held from arming a strike until the link is mended

	mu       sync.Mutex
	silences []silence
}

// A silence is a time in which the connections that a link had at its start carried nothing.
type silence struct{ from, until time.Time }

// strike waits for the byte, breaks the link and mends it. It reports whether the
// byte came before ctx ended.
func (l *link) strike(ctx context.Context, s strike) bool {
	// The fault runs at most once, and not after this has given up.
	var once sync.Once
	hit := false
	fired := l.After(s.direction, s.after, func() { once.Do(func() { l.apply(s); hit = true }) })
	select {
	case <-fired:
	case <-ctx.Done():
		l.After(s.direction, math.MaxInt64, func() {})
	}
	if once.Do(func() {}); !hit || s.hold == 0 {
		return hit
	}
	pause(ctx, s.hold)
	if s.kind == halfOpen || s.kind == freeze && s.resets {
		l.Reset()
	}
	l.Thaw()
	return true
}

func (l *link) apply(s strike) {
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
	if len(p.strikes) > 0 && l.struck.TryLock() {
		r.strikes.Go(func() {
			defer l.struck.Unlock()
			for _, s := range p.strikes {
				if l.strike(r.ctx, s) {
					r.tally.fault(s.kind, l.target.Name)
				}
			}
		})
	}
	if h := l.host; p.outage > 0 && h.outage.TryLock() {
		r.work.Go(func() {
			defer h.outage.Unlock()
			pause(r.ctx, p.delay)
			r.check(h.Stop())
			r.tally.fault(restart, string(h.Kind))
			pause(r.ctx, p.outage)
			r.check(h.Restart())
		})
	}
	if p.death != "" {
		r.work.Go(func() {
			pause(r.ctx, p.delay)
			r.replaceMortal(p.death)
		})
	}
}

func (w *world) replaceMortal(how death) {
	next, err := startChild(w.dir, w.env)
	if err != nil {
		w.check(err)
		return
	}
	old := w.mortal.Swap(next)
	if w.tally.fault(how, "the mortal one"); how == killed {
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
