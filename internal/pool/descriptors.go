package pool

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
	// shrinkFor is how long the pool stays smaller after descriptors ran out.
	shrinkFor = 5 * time.Second
)

// RoomFor returns how many things of so many descriptors each fit in the process's limit.
func RoomFor(descriptors int) int { return max(1, (descriptorLimit()-descriptorReserve)/descriptors) }

// OutOfDescriptors reports whether a driver failed for want of a descriptor. Other
// shortages, such as that of a source address, may concern one host alone.
func OutOfDescriptors(err error) bool {
	if e, ok := errors.AsType[*transport.Error](err); err == nil || ok && e.Kind != transport.ErrLocal {
		return false
	}
	const winsockEMFILE = syscall.Errno(10024)
	lookup, _ := errors.AsType[*net.DNSError](err) // which keeps only its cause's text
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, winsockEMFILE) ||
		lookup != nil && strings.Contains(lookup.Err, syscall.EMFILE.Error())
}

// CloseIdle closes the idle connections, and reports whether any connection is being closed.
func (p *Pool) CloseIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireIdle()
	return p.closing > 0
}

func (p *Pool) retireIdle() {
	for p.idle.Len() > 0 {
		p.retire(p.idle.Front().Value.(*conn))
	}
}

// shrink follows a dial that found no descriptor. It closes the idle connections,
// and for a while makes each dial wait until another connection has closed.
func (p *Pool) shrink() {
	p.maxConns = max(1, min(p.maxConns, p.size()))
	p.retireIdle()
	if p.restore != nil || p.closed {
		return
	}
	p.restore = time.AfterFunc(shrinkFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.maxConns, p.restore = p.policy.MaxConns, nil
		p.startDials()
	})
}
