package sshtransport

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

const (
	// jumpLinger keeps a jump connection between one target and the next.
	jumpLinger = 5 * time.Second
	// jumpSilence is how long a jump connection may leave a keepalive unanswered during
	// a dial. It is short, so that a new one can be made within the connect limit. The
	// commands that pass through the old one keep their own limits.
	jumpSilence = 2 * time.Second
)

// jumps shares the connections to jump hosts.
type jumps struct {
	transport *Transport

	mu      sync.Mutex
	current map[jumpKey]*jump // the ones that new targets use
	all     map[*jump]struct{}
	closed  bool
}

// A jumpKey is what the users of a jump connection have in common.
type jumpKey struct {
	identity, chain string
	owner           *route // nil unless the connection is for one dial alone
}

// A jump is one dial to a jump host, and then its connection.
type jump struct {
	key      jumpKey
	progress progress
	cancel   context.CancelFunc
	ready    chan struct{} // closed once conn or err is set
	conn     *conn
	err      *transport.Error

	// jumps.mu guards these.
	users  int // waiters and tunnels
	linger *time.Timer
	reset  map[string]bool // the names of the hosts that were reset since it began
}

// through returns a stream to r's server by way of its last jump host.
func (js *jumps) through(ctx context.Context, r *route) (net.Conn, *transport.Error) {
	for retried := false; ; retried = true {
		j, err := js.acquire(ctx, r.jump)
		if err != nil {
			return nil, err
		}
		transport.Enter(ctx, transport.PhaseDial, r.via())
		t, err := j.tunnel(ctx, r.hostPort(), !retried)
		if err == nil {
			t.ch.release = func() { js.release(j) }
			return t, nil
		}
		js.release(j)
		if err.Kind != transport.ErrLost || ctx.Err() != nil {
			return nil, err
		}
		if retried { // a new connection was lost too
			err.Kind, err.Limit, err.Err = transport.ErrUnreachable, 0, jumpHostError(err.Err)
			return nil, err
		}
	}
}

// tunnel has the jump host connect to address. If replaceable, it fails as lost once
// the connection is silent. A second connection is not given up so: sshd is also
// silent while it looks up a name, however long that takes.
func (j *jump) tunnel(ctx context.Context, address string, replaceable bool) (*tunnel, *transport.Error) {
	if !replaceable {
		return j.conn.tunnel(ctx, "tcp", address)
	}
	watched, cancel := abort.WithContext(ctx)
	defer cancel(nil)
	stop := j.conn.watch(jumpSilence, cancel)
	t, err := j.conn.tunnel(watched, "tcp", address)
	if ctx.Err() != nil {
		time.AfterFunc(2*jumpSilence, stop) // the watch can still retire the connection for the next dial
	} else {
		stop()
	}
	return t, err
}

func (js *jumps) acquire(ctx context.Context, r *route) (*jump, *transport.Error) {
	js.mu.Lock()
	if js.closed {
		js.mu.Unlock()
		return nil, notStarted(transport.ErrCanceled, transport.PhaseDial, errClosed)
	}
	j := js.current[r.jumpKey()]
	if j == nil || isClosed(j.ready) && (j.err != nil || j.conn.Err() != nil) {
		j = js.start(ctx, r)
	}
	j.users++
	if j.linger != nil {
		j.linger.Stop()
		j.linger = nil
	}
	js.mu.Unlock()

	if !isClosed(j.ready) {
		defer j.progress.subscribe(ctx)()
	}
	select {
	case <-j.ready:
		if j.err == nil {
			return j, nil
		}
		js.release(j)
		return nil, at(j.err, j.err.Phase, transport.NotStarted)
	case <-ctx.Done():
	}
	err := j.progress.interrupted(ctx)
	err.Err = jumpHostError(err.Err)
	js.mu.Lock()
	// A dial that outlasts one waiter's limit takes no new waiters. They would keep
	// it going for ever, even after the server had recovered.
	if errors.Is(err, transport.ErrTimeout) && !isClosed(j.ready) {
		js.detach(j)
	}
	js.mu.Unlock()
	js.release(j)
	return nil, err
}

// start begins a dial that lasts for as long as anyone waits. js.mu is held.
func (js *jumps) start(ctx context.Context, r *route) *jump {
	j := &jump{key: r.jumpKey(), reset: map[string]bool{}, ready: make(chan struct{})}
	j.progress.phase, j.progress.via = transport.PhaseDial, r.via()
	ctx, j.cancel = context.WithCancel(j.progress.trace(context.WithoutCancel(ctx)))
	if js.all == nil {
		js.current, js.all = map[jumpKey]*jump{}, map[*jump]struct{}{}
	}
	js.current[j.key], js.all[j] = j, struct{}{}
	t := js.transport
	t.tasks.spawn(func() {
		defer close(j.ready)
		j.conn, j.err = bounded(ctx, t, func(ctx context.Context) (c *conn, err *transport.Error) {
			if r.jump != nil {
				// The outer hop connects first, so that its retries are not multiplied by this one's.
				outer, err := js.acquire(ctx, r.jump)
				if err != nil {
					return nil, err
				}
				defer js.release(outer)
			}
			err = retryWhileBusy(ctx, func() *transport.Error {
				c, err = t.connect(ctx, r)
				if err != nil {
					j.progress.failed(cmp.Or(errors.Unwrap(err.Err), err.Err)) // without "jump host:"
				}
				return err
			})
			return c, err
		}, func(late *conn) { _ = late.Close() })
	})
	return j
}

func (js *jumps) release(j *jump) {
	js.mu.Lock()
	defer js.mu.Unlock()
	j.users--
	if j.users > 0 {
		return
	}
	if js.current[j.key] != j || j.key.owner != nil || !isClosed(j.ready) || j.err != nil {
		js.drop(j)
		return
	}
	var linger *time.Timer
	linger = time.AfterFunc(jumpLinger, func() {
		js.mu.Lock()
		defer js.mu.Unlock()
		if j.linger == linger {
			js.drop(j)
		}
	})
	j.linger = linger
}

// drop ends j, in the background. js.mu is held.
func (js *jumps) drop(j *jump) {
	if _, live := js.all[j]; !live {
		return
	}
	delete(js.all, j)
	if js.current[j.key] == j {
		delete(js.current, j.key)
	}
	if j.linger != nil {
		j.linger.Stop()
	}
	j.cancel()
	js.transport.tasks.spawn(func() {
		<-j.ready
		if j.err == nil {
			_ = j.conn.Close()
		}
	})
}

func (js *jumps) close() {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.closed = true
	for j := range js.all {
		js.drop(j)
	}
}
