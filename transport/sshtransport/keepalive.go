package sshtransport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const (
	// maxInterval is the time between keepalives unless a command wants less.
	maxInterval = 15 * time.Second
	minInterval = time.Millisecond
	// idleLostAfter is short because giving up an unused connection costs only
	// a dial, and handing out a dead one costs a command its start limit.
	idleLostAfter = 15 * time.Second
)

// A watch is one caller's limit on the link's silence.
type watch struct {
	limit time.Duration
	lost  func(cause *transport.Error) // must not block
}

func (w *watch) interval() time.Duration { return max(min(w.limit/4, maxInterval), minInterval) }

// A keepalive probes a connection from a timer, so an idle one parks no
// goroutine. Silence never closes the connection: each watch has its own limit.
type keepalive struct {
	conn     *conn
	interval time.Duration // unless a watch wants less

	mu      sync.Mutex
	timer   *time.Timer
	due     time.Time
	watches map[*watch]struct{}
	seen    counters
	probing bool      // a keepalive is unanswered
	since   time.Time // while probing, when the silence began
	stopped bool
}

func (k *keepalive) start(c *conn, wanted time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.conn, k.interval = c, min(cmp.Or(wanted, maxInterval), maxInterval)
	k.due = time.Now().Add(k.interval)
	k.timer = time.AfterFunc(k.interval, k.tick)
}

func (k *keepalive) stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopped = true
	k.timer.Stop()
}

func (k *keepalive) add(w *watch) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.watches == nil {
		k.watches = map[*watch]struct{}{}
	}
	k.watches[w] = struct{}{}
	if due := time.Now().Add(w.interval()); due.Before(k.due) && !k.stopped {
		k.due = due
		k.timer.Reset(w.interval())
	}
}

func (k *keepalive) remove(w *watch) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.watches, w)
}

func (k *keepalive) list() []*watch {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Keys(k.watches))
}

func (k *keepalive) tick() {
	k.mu.Lock()
	if k.stopped {
		k.mu.Unlock()
		return
	}
	k.conn.tasks.add()
	defer k.conn.tasks.done()

	now, current := time.Now(), k.conn.wire.counters()
	probe := !k.probing
	if probe || current.aliveSince(k.seen) {
		k.since = now
	}
	k.seen, k.probing = current, true
	silent, next := now.Sub(k.since), k.interval
	idleAndLost := len(k.watches) == 0 && silent >= idleLostAfter
	var lost []*watch
	for w := range k.watches {
		if silent >= w.limit {
			lost = append(lost, w)
			delete(k.watches, w)
		} else {
			next = min(next, w.interval(), w.limit-silent)
		}
	}
	k.due = now.Add(next)
	k.timer.Reset(next)
	k.mu.Unlock()

	if idleAndLost {
		k.conn.retire(silence(idleLostAfter))
	}
	for _, w := range lost {
		k.conn.retire(silence(w.limit))
		w.lost(silence(w.limit))
	}
	if probe {
		// Servers reply with a failure, which shows that they are alive.
		_, _, _ = k.conn.ssh.SendRequest("keepalive@openssh.com", true, nil)
		k.mu.Lock()
		k.probing = false
		k.mu.Unlock()
	}
}

func silence(limit time.Duration) *transport.Error {
	return &transport.Error{Kind: transport.ErrLost, Limit: limit, Err: fmt.Errorf("link silent for %v", limit)}
}
