package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// ErrClosed is matched by the error of an operation that [Client.Close] ended or
// came before. Its kind is [transport.ErrCanceled].
var ErrClosed = call.ErrClosed

// ErrIdentityDropped is matched by the error of an operation that [Client.DropIdentity]
// ended. Its kind is [transport.ErrCanceled].
var ErrIdentityDropped = call.ErrIdentityDropped

// A Client is a [Runner] with a pool of connections. It is safe for concurrent
// use, and meant to be made once and shared.
type Client struct {
	calls  call.Group
	vias   call.Group // the programs that drivers run on via hosts; they end with their connections
	policy Multiplex
	sharer transport.Sharer // nil unless the transport is one
	owned  io.Closer        // the default transport, if that is in use

	polling atomic.Int64 // reads of jobs that pause between two polls

	closing   atomic.Bool
	closed    context.Context // ends when Close begins
	markClose context.CancelFunc
	closeDone chan struct{} // not a sync.Once, whose lock would stop fake time
	closeErr  error
}

// Stats describes a [Client]'s pool at one moment.
type Stats struct {
	Conns   int // open connections
	Idle    int // those of them that are unused
	Dialing int // connections being made
	Active  int // operations that have a session
	Waiting int // operations that wait for one, or for a connection

	Tunnels   int // open ones, and connections that listeners have accepted
	Listeners int // open ones

	Dials  int64 // attempts to connect so far
	Reuses int64 // operations so far that were given a connection which was already open

	DroppedEvents int64 // events so far that hooks were too slow for
}

// New returns a Client. It connects to nothing yet. A bad option gives an error of
// kind [transport.ErrConfig].
func New(opts ...Option) (*Client, error) {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	if err := s.validate(); err != nil {
		return nil, call.Refuse("", "", err)
	}
	c := &Client{policy: s.multiplex.withDefaults(), closeDone: make(chan struct{})}
	if s.transport == nil {
		t, err := newDefaultRouter(s.ssh, s.detectLocal)
		if err != nil {
			return nil, err
		}
		s.transport, c.owned = t, t
	}
	tracker := tasks.NewTracker(s.watchdog)
	c.calls = call.Group{
		Limits: s.limits, QuietAfter: s.quietAfter, Tasks: tracker,
		Pool: pool.New(s.transport, c.policy.forPool(), tracker, c.runVia), Events: events.NewBus(s.hooks, tracker),
	}
	c.vias = call.Group{Limits: s.limits, Tasks: tracker, Pool: c.calls.Pool, Events: events.NewBus(nil, tracker)}
	c.sharer, _ = s.transport.(transport.Sharer)
	c.closed, c.markClose = context.WithCancel(context.Background())
	return c, nil
}

// Reset retires the connections to the hosts with these names, or to every host
// if none is given, so that the next operation logs in afresh, at its jump hosts too:
// after a change of groups, say. A host without an Identity stands for that name under
// every identity. Operations under way finish on the old connections.
func (c *Client) Reset(hosts ...inventory.Host) {
	type key struct{ name, identity string }
	named := make(map[key]bool, len(hosts))
	for _, h := range hosts {
		named[key{h.Name, h.Identity}] = true
	}
	c.calls.Pool.Reset(func(h inventory.Host) bool {
		return len(hosts) == 0 || named[key{h.Name, h.Identity}] || named[key{h.Name, ""}]
	})
	if c.sharer != nil {
		c.sharer.Reset(hosts...)
	}
}

// DropIdentity ends all that the Client has of an identity, on every host: for a user whose
// access is revoked. Its operations are canceled, which ends their commands, and its tunnels,
// listeners, connections and jump connections are closed. That takes in a container whose
// via host has the identity. Its jobs run on. It does not wait, and does not stop a later
// operation from logging in again.
func (c *Client) DropIdentity(identity string) {
	_ = c.calls.Report(context.Background(), "", "drop identity", func(context.Context) error {
		c.calls.DropIdentity(identity)
		c.calls.Pool.Reset(func(h inventory.Host) bool { return call.UsesIdentity(h, identity) })
		if c.sharer != nil {
			c.sharer.DropIdentity(identity)
		}
		return nil
	})
}

// Stats returns the state of the pool, and counts of what has happened.
func (c *Client) Stats() Stats {
	s := c.calls.Pool.Stats()
	tunnels, listeners := c.calls.Holds()
	return Stats{
		Tunnels: tunnels, Listeners: listeners,
		Conns: s.Conns, Idle: s.Idle, Dialing: s.Dialing, Active: s.Active, Waiting: s.Waiting,
		Dials: s.Dials, Reuses: s.Reuses, DroppedEvents: c.calls.Events.Dropped(),
	}
}

// Shutdown takes no new operations, lets those under way finish until ctx ends, and then
// calls [Client.Close]. It is for a handler of SIGTERM. Tunnels and listeners work until
// then, and are not waited for. Work that takes several operations, such as following
// a job, fails with [ErrClosed] at its next one.
//
// If ctx ends first, the error matches its cause as well as any error of Close.
func (c *Client) Shutdown(ctx context.Context) error {
	err := c.calls.Report(ctx, "", "shutdown", c.drain)
	if err == nil {
		return c.Close()
	}
	e := transport.ErrorOf(err) // a copy, as hooks have the first
	e.Err = errors.Join(e.Err, c.Close())
	return e
}

// drain refuses new operations, and waits for those under way.
func (c *Client) drain(ctx context.Context) error {
	if finished := c.calls.Drain(ctx); finished {
		return nil
	}
	e := transport.Interrupted(ctx, "", transport.Unknown)
	e.Op, e.Err = "close", fmt.Errorf("operations were still under way, and were ended: %w", e.Err)
	return e
}

// Close ends the operations under way as canceled, which ends their commands on
// the hosts, and closes every connection. It returns within the longest grace
// limit among them plus 2 seconds. Its error names the goroutines that are stuck
// in the caller's own reader, writer, hook or transport, and a hook that has
// panicked. Nothing else is left, but for the supervisor of a local command whose
// effect is unknown, which goes on ending its tree. Further calls return the same.
func (c *Client) Close() error {
	if again := c.closing.Swap(true); !again {
		c.closeErr = c.close()
		close(c.closeDone)
	}
	<-c.closeDone
	return c.closeErr
}

func (c *Client) close() error {
	tracker := c.calls.Tasks
	deadline := time.Now().Add(c.calls.Close() + tasks.CloseWithin)
	tracker.SetDeadline(deadline)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	c.markClose()
	c.calls.Pool.Close(ErrClosed)
	// A program on a via host ends with its connection, unless the link to that host is dead.
	defer time.AfterFunc(time.Until(deadline)-tasks.CloseWithin/4, c.calls.Pool.CloseDetached).Stop()
	tracker.Wait(ctx)
	c.vias.Close()
	if c.owned != nil {
		tracker.Cleanup(tasks.Name{Op: "close the transport"}, func() { _ = c.owned.Close() }, nil)
		tracker.Wait(ctx)
	}
	err := c.calls.Events.Close(ctx)
	if stuck := tracker.Stuck(ctx); len(stuck) > 0 {
		err = errors.Join(fmt.Errorf("%s: %w", strings.Join(stuck, ", "), watchdog.ErrAbandoned), err)
	}
	if err != nil {
		return &transport.Error{Op: "close", Kind: transport.ErrLocal, Err: err}
	}
	return nil
}
