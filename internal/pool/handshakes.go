package pool

import (
	"context"
	"sync"

	"github.com/inhaul/inhaul/transport"
)

const (
	// maxHandshakes stays under OpenSSH's default MaxStartups of 10.
	maxHandshakes = 8
	// raiseAfter is how many successes in a row raise a lowered limit by one.
	raiseAfter = 32
)

// handshakeLimits caps the handshakes in flight to each endpoint.
type handshakeLimits struct {
	mu         sync.Mutex
	byEndpoint map[string]*handshakeLimit
}

// A handshakeLimit is one endpoint's semaphore, whose size can change. It exists
// while any dial has it open. Its methods take the lock of all.
type handshakeLimit struct {
	all       *handshakeLimits
	endpoint  string
	users     int
	size      int
	held      int
	successes int // since size last changed
	queue     fairQueue[chan struct{}]
}

func (ls *handshakeLimits) open(endpoint string) *handshakeLimit {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byEndpoint[endpoint]
	if l == nil {
		if ls.byEndpoint == nil {
			ls.byEndpoint = map[string]*handshakeLimit{}
		}
		l = &handshakeLimit{all: ls, endpoint: endpoint, size: maxHandshakes}
		ls.byEndpoint[endpoint] = l
	}
	l.users++
	return l
}

func (l *handshakeLimit) close() {
	l.all.mu.Lock()
	defer l.all.mu.Unlock()
	l.users--
	if l.users == 0 {
		delete(l.all.byEndpoint, l.endpoint)
	}
}

// acquire takes a place, unless ctx ends first. If it has to wait, it enters the
// queue phase, and the dial phase afterwards.
func (l *handshakeLimit) acquire(ctx context.Context, identity string) error {
	admitted := make(chan struct{})
	l.all.mu.Lock()
	place := l.queue.push(identity, admitted)
	l.admit()
	l.all.mu.Unlock()
	if isClosed(admitted) {
		return nil
	}
	transport.Enter(ctx, transport.PhaseQueue, "")
	select {
	case <-admitted:
		transport.Enter(ctx, transport.PhaseDial, "")
		return nil
	case <-ctx.Done():
	}
	l.all.mu.Lock()
	defer l.all.mu.Unlock()
	if isClosed(admitted) {
		l.held--
		l.admit()
	} else {
		l.queue.remove(place)
	}
	return transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
}

// admit gives free places to the queue. The caller holds the lock.
func (l *handshakeLimit) admit() {
	for l.held < l.size && l.queue.Len() > 0 {
		l.held++
		close(l.queue.pop())
	}
}

func (l *handshakeLimit) release() {
	l.all.mu.Lock()
	defer l.all.mu.Unlock()
	l.held--
	l.admit()
}

func (l *handshakeLimit) inFlight() int {
	l.all.mu.Lock()
	defer l.all.mu.Unlock()
	return l.held
}

// lower sets the size below a number of concurrent handshakes that the server refused.
func (l *handshakeLimit) lower(refused int) {
	l.all.mu.Lock()
	defer l.all.mu.Unlock()
	l.size, l.successes = max(1, min(l.size, refused)-1), 0
}

// succeeded counts a handshake, so that brief trouble does not slow a fleet for good.
func (l *handshakeLimit) succeeded() {
	l.all.mu.Lock()
	defer l.all.mu.Unlock()
	l.successes++
	if l.successes >= raiseAfter {
		l.size, l.successes = min(l.size+1, maxHandshakes), 0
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
