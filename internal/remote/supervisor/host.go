package supervisor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/remote/become"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var errClosed = errors.New("the connection was closed")

// A Host runs commands over the channels of one connection.
type Host struct {
	open       Opener
	become     inventory.Become
	ping       bool
	goroutines sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	sessions map[*session]struct{} // every one that is open
	idle     []*idleSession        // those between commands, newest last
	finished int                   // commands that have exited
	attempts map[attemptKey]int    // which of a become method's attempts last worked
}

type attemptKey struct {
	become   inventory.Become
	terminal bool
}

// New returns a Host that opens its channels with open. If ping is set it checks
// the link while a command runs; if not, the driver has to.
func New(open Opener, as inventory.Become, ping bool) *Host {
	return &Host{open: open, become: as, ping: ping, sessions: map[*session]struct{}{}, attempts: map[attemptKey]int{}}
}

// Run implements [transport.Conn.Run]. If the driver ends ctx because the link is
// lost (see package abort), Run does not wait for the host.
func (h *Host) Run(ctx context.Context, cmd transport.Command) (int, error) {
	as, err := become.Resolve(h.become, cmd)
	if err = errors.Join(err, cmd.Validate()); err != nil {
		return 0, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	if ctx.Err() != nil {
		return 0, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
	}
	cmd.Limits = cmd.Limits.Or(transport.Limits{})
	ctx, end := abort.WithContext(ctx)
	defer end(nil)
	returned, markReturned := context.WithCancel(context.Background())
	defer markReturned()
	r := &run{host: h, cmd: cmd, become: as, mark: "INHAUL_" + token(), abort: end, returned: returned, asking: make(chan struct{}, 1)}
	if cmd.PTY {
		return r.onTerminal(ctx)
	}
	return r.onPipes(ctx)
}

// track starts reading s, unless the Host is closed.
func (h *Host) track(s *session) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return false
	}
	h.sessions[s] = struct{}{}
	var reading atomic.Int32
	reading.Store(2)
	done := func() {
		if reading.Add(-1) == 0 {
			h.drop(func(k *idleSession) bool { return k.session == s })
			h.mu.Lock()
			defer h.mu.Unlock()
			delete(h.sessions, s)
		}
	}
	h.goroutines.Go(func() { defer done(); (&stream{session: s, index: 0}).read(s.ch.Stdout()) })
	h.goroutines.Go(func() { defer done(); (&stream{session: s, index: 1}).read(s.ch.Stderr()) })
	return true
}

// Close closes every channel.
func (h *Host) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for s := range h.sessions {
		s.close()
	}
	for _, k := range h.idle {
		k.expiry.Stop()
	}
	h.idle = nil
}

// Wait waits, after Close, until the channels' Reads and the commands' writers have returned.
func (h *Host) Wait() { h.goroutines.Wait() }
