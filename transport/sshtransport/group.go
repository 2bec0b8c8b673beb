package sshtransport

import (
	"context"
	"sync"
	"time"
)

// A group owns goroutines. Unlike a WaitGroup it can be waited for with a
// limit, and be added to meanwhile.
type group struct {
	mu      sync.Mutex
	running int
	idle    chan struct{} // made by a waiter; closed when running reaches zero
}

func (g *group) add() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running++
}

func (g *group) done() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 && g.idle != nil {
		close(g.idle)
		g.idle = nil
	}
}

func (g *group) spawn(f func()) {
	g.add()
	go func() {
		defer g.done()
		f()
	}()
}

// wait reports whether every goroutine ended within limit.
func (g *group) wait(limit time.Duration) bool {
	g.mu.Lock()
	if g.running == 0 {
		g.mu.Unlock()
		return true
	}
	if g.idle == nil {
		g.idle = make(chan struct{})
	}
	idle := g.idle
	g.mu.Unlock()
	return closesWithin(idle, limit)
}

func closesWithin(c <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-c:
		return true
	case <-timer.C:
		return isClosed(c)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// pause waits for d, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool { return !closesWithin(ctx.Done(), d) }
