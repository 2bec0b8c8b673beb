package runner

import (
	"errors"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	// descriptorReserve is left to the rest of the program.
	descriptorReserve = 32
	// A connection takes one descriptor, or four with a ProxyCommand.
	descriptorsPerConn = 4
	// A host in flight may also hold the pipes of a local command, and a file.
	descriptorsPerHost = 8
	// shrinkFor is how long the pool stays smaller after descriptors ran out.
	shrinkFor = 5 * time.Second
)

// hostsThatFit returns how many hosts the descriptor limit has room for.
func hostsThatFit(each int) int { return max(1, (descriptorLimit()-descriptorReserve)/each) }

// exhausted reports whether a driver could not begin because this machine ran out
// of something, of which closing connections may free some.
func exhausted(err error) bool {
	e, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
	}
	_, panicked := errors.AsType[*watchdog.PanicError](err)
	return e.Kind == transport.ErrLocal && e.Effect == transport.NotStarted && !panicked
}

// evictIdle closes the unused connections, and reports whether any is on its way out.
func (p *pool) evictIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireIdle()
	return p.closing > 0
}

func (p *pool) retireIdle() {
	for p.idle.Len() > 0 {
		p.retire(p.idle.Front().Value.(*conn))
	}
}

// shrink acts on a dial that found no descriptor: the unused connections go, and
// for a while a dial waits until another connection has gone. The caller holds mu.
func (p *pool) shrink() {
	p.ceiling = max(1, min(p.ceiling, p.size()))
	p.retireIdle()
	if p.lift != nil || p.closed {
		return
	}
	p.lift = time.AfterFunc(shrinkFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.ceiling, p.lift = p.policy.MaxConns, nil
		p.balance()
	})
}
