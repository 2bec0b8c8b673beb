package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// ErrClosed is matched by the error of an operation that [Client.Close] ended or
// came before. Its kind is [transport.ErrCanceled].
var ErrClosed = errors.New("the runner was closed")

// A Client is a [Runner] with a pool of connections. It is safe for concurrent
// use, and meant to be made once and shared.
type Client struct {
	limits Limits // as given: zero fields are filled in for each operation
	pool   *pool
	work   *tracker
	events events
	owned  io.Closer // the default transport, if that is in use

	polling atomic.Int64 // reads of jobs that pause between two polls

	closed    context.Context
	markClose context.CancelCauseFunc
	closeDone chan struct{} // not a sync.Once, whose lock would stop fake time
	closeErr  error

	mu         sync.Mutex
	operations map[*operation]struct{}
	lastID     uint64
}

// New returns a Client. It connects to nothing yet. A bad option gives an error of
// kind [transport.ErrConfig].
func New(opts ...Option) (*Client, error) {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	if err := s.validate(); err != nil {
		return nil, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	c := &Client{limits: s.limits, work: newTracker(s.watchdog), operations: map[*operation]struct{}{}}
	if s.transport == nil {
		t, err := newDefaultTransport(s.ssh, s.detectLocal)
		if err != nil {
			return nil, err
		}
		s.transport, c.owned = t, t
	}
	c.pool = newPool(s.transport, s.multiplex.withDefaults(), c.work)
	c.closed, c.markClose = context.WithCancelCause(context.Background())
	c.events.start(s.hooks, s.quietAfter, c.work)
	c.closeDone = make(chan struct{})
	return c, nil
}

// Reset retires the connections to the hosts with these names, or to every host
// if none is given, so that the next operation logs in afresh: after a change of
// groups, say. Operations under way finish on the old connections.
func (c *Client) Reset(hosts ...inventory.Host) { c.pool.reset(hosts) }

// Stats returns the state of the pool, and counts of what has happened.
func (c *Client) Stats() Stats {
	s := c.pool.stats()
	s.DroppedEvents = c.events.dropped.Load()
	return s
}

// Close ends the operations under way as canceled, which ends their commands on
// the hosts, and closes every connection. It returns within the longest grace
// limit among them plus 2 seconds. Its error names the goroutines that are stuck
// in the caller's own reader, writer, hook or transport, and a hook that has
// panicked; nothing else is left. Further calls return the same.
func (c *Client) Close() error {
	c.mu.Lock()
	first := c.closed.Err() == nil
	c.markClose(ErrClosed)
	var grace time.Duration
	for op := range c.operations {
		op.abort(ErrClosed)
		if op.own.Validate() == nil {
			grace = max(grace, op.limits.Grace)
		}
	}
	c.mu.Unlock()
	if first {
		c.closeErr = c.close(grace)
		close(c.closeDone)
	}
	<-c.closeDone
	return c.closeErr
}

func (c *Client) close(grace time.Duration) error {
	by := time.Now().Add(grace + closeWithin)
	c.work.closeBy.Store(&by)
	ctx, cancel := context.WithDeadline(context.Background(), by)
	defer cancel()
	c.pool.close()
	c.work.calls.awaitZero(ctx)
	if c.owned != nil {
		c.work.spawn(task{name: "close the transport"}, func() { _ = c.owned.Close() }, nil)
		c.work.calls.awaitZero(ctx)
	}
	err := c.events.close(ctx)
	if stuck := c.work.stragglers(ctx); len(stuck) > 0 {
		err = errors.Join(fmt.Errorf("%s: %w", strings.Join(stuck, ", "), watchdog.ErrAbandoned), err)
	}
	if err != nil {
		return &transport.Error{Op: "close", Kind: transport.ErrLocal, Err: err}
	}
	return nil
}

// admit registers op, unless the Client is closed. The caller calls the function
// that it returns once op is over.
func (c *Client) admit(op *operation) (done func(), ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Err() != nil {
		return nil, false
	}
	c.lastID++
	op.id = c.lastID
	c.operations[op] = struct{}{}
	c.work.calls.add(1)
	return func() {
		c.mu.Lock()
		delete(c.operations, op)
		c.mu.Unlock()
		c.work.calls.add(-1)
	}, true
}
