package supervisor

import (
	"fmt"
	"sync"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// maxPingInterval is the longest silence before a ping, unless lost-after wants less.
const maxPingInterval = 15 * time.Second

// watchLink ends the run as lost if the host stays silent for the lost-after limit,
// although it is pinged. The function that it returns stops the watching.
func (r *run) watchLink() (stop func()) {
	if !r.host.ping {
		return func() {}
	}
	limit := r.cmd.Limits.LostAfter
	interval := max(min(limit/4, maxPingInterval), time.Millisecond)
	began, stopped := time.Now(), make(chan struct{})
	r.host.goroutines.Go(func() {
		var pinging sync.Mutex // a ping can be stuck behind input that the host does not take
		for wait := interval; sleep(wait, stopped); {
			silent := min(time.Since(began), r.control.silence())
			if silent >= limit {
				r.abort(&transport.Error{Kind: transport.ErrLost, Limit: limit, Err: fmt.Errorf("link silent for %v", limit)})
				return
			}
			if silent >= interval && pinging.TryLock() {
				r.host.goroutines.Go(func() {
					defer pinging.Unlock()
					r.control.send("ping")
				})
			}
			wait = min(interval, limit-silent)
		}
	})
	return func() { close(stopped) }
}

// sleep reports whether d passed before stopped was closed.
func sleep(d time.Duration, stopped <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-stopped:
		return false
	}
}
