package runner

import (
	"container/list"
	"context"
	"sync"
)

const (
	// handshakesPerEndpoint stays under OpenSSH's default MaxStartups of 10.
	handshakesPerEndpoint = 8
	// widenAfter is how many handshakes in a row win back one place at a narrowed gate.
	widenAfter = 32
)

// gates caps the handshakes in flight to each endpoint.
type gates struct {
	mu     sync.Mutex
	byName map[string]*gate
}

// A gate is a semaphore that can be narrowed. It lasts while any dial has it open.
type gate struct {
	all      *gates
	endpoint string
	users    int
	width    int
	inside   int
	streak   int       // handshakes since the width last changed
	queue    list.List // of chan struct{}
}

func (gs *gates) open(endpoint string) *gate {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.byName[endpoint]
	if g == nil {
		if gs.byName == nil {
			gs.byName = map[string]*gate{}
		}
		g = &gate{all: gs, endpoint: endpoint, width: handshakesPerEndpoint}
		gs.byName[endpoint] = g
	}
	g.users++
	return g
}

func (g *gate) close() {
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	if g.users--; g.users == 0 {
		delete(g.all.byName, g.endpoint)
	}
}

// acquire takes a place, calling queued first if it has to wait. It reports false
// if ctx ended instead.
func (g *gate) acquire(ctx context.Context, queued func()) bool {
	turn := make(chan struct{})
	g.all.mu.Lock()
	place := g.queue.PushBack(turn)
	g.admit()
	g.all.mu.Unlock()
	select {
	case <-turn:
		return true
	default:
		queued()
	}
	select {
	case <-turn:
		return true
	case <-ctx.Done():
	}
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	select {
	case <-turn:
		g.inside--
		g.admit()
	default:
		g.queue.Remove(place)
	}
	return false
}

func (g *gate) admit() {
	for g.inside < g.width && g.queue.Len() > 0 {
		g.inside++
		close(g.queue.Remove(g.queue.Front()).(chan struct{}))
	}
}

func (g *gate) release() {
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	g.inside--
	g.admit()
}

func (g *gate) inFlight() int {
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	return g.inside
}

// narrow acts on the news that refused handshakes at once were too many.
func (g *gate) narrow(refused int) {
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	g.width, g.streak = max(1, min(g.width, refused)-1), 0
}

// passed counts a handshake that succeeded, so that a moment's trouble does not
// slow a whole fleet for good.
func (g *gate) passed() {
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	if g.streak++; g.streak >= widenAfter {
		g.width, g.streak = min(g.width+1, handshakesPerEndpoint), 0
	}
}
