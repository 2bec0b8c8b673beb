package runner

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/transport"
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

// exhausted reports whether a driver could not begin for want of a descriptor. Other
// shortages, such as that of a source address, may concern one host alone.
func exhausted(err error) bool {
	if e, ok := errors.AsType[*transport.Error](err); ok && (e.Kind != transport.ErrLocal || e.Effect != transport.NotStarted) {
		return false
	}
	const winsockEMFILE = syscall.Errno(10024)
	lookup, _ := errors.AsType[*net.DNSError](err) // which keeps only its cause's text
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, winsockEMFILE) ||
		lookup != nil && strings.Contains(lookup.Err, syscall.EMFILE.Error())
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
