package transporttest

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

const (
	caseLimit = time.Minute     // for a whole case
	grace     = time.Second     // every command's Limits.Grace
	slack     = 3 * time.Second // added to each of the contract's bounds, for a busy machine
	endsBy    = grace + transport.Settle + slack
)

type testCase struct {
	name string
	run  func(*check)
}

// Run checks tr against host, one subtest after another. Each dials its own
// connections, and fails after a minute even if tr never returns. A sound driver
// takes some ten seconds. Run does not close tr. The case PTY is skipped for a driver
// that refuses terminals with an error of kind [transport.ErrConfig].
func Run(t *testing.T, tr transport.Transport, host inventory.Host) {
	t.Helper()
	for _, tc := range slices.Concat(connCases(), commandCases(), streamCases(), stopCases(), jobCases()) {
		t.Run(tc.name, func(t *testing.T) { report(t, tr, host, tc.run) })
	}
}

// report runs one case, and tells t how it went.
func report(t *testing.T, tr transport.Transport, host inventory.Host, run func(*check)) {
	t.Helper()
	var skipped atomic.Value
	for _, failure := range runCase(t.Context(), tr, host, func(c *check) {
		c.skip = func(why string) { skipped.Store(why) }
		run(c)
	}) {
		t.Error(failure)
	}
	if why := skipped.Load(); why != nil {
		t.Skip(why)
	}
}

// A check is one case in progress. It collects failures itself, because a case
// that is stuck in the driver outlives its testing.T.
type check struct {
	ctx      context.Context
	tr       transport.Transport
	host     inventory.Host
	cleanups []func()
	skip     func(why string) // the case then returns

	mu       sync.Mutex
	failures []string
}

// runCase returns fn's failures.
func runCase(ctx context.Context, tr transport.Transport, host inventory.Host, fn func(*check)) []string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &check{ctx: ctx, tr: tr, host: host}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			cancel()
			for _, cleanup := range slices.Backward(c.cleanups) {
				cleanup()
			}
		}()
		fn(c)
	}()
	if !closedWithin(done, caseLimit) {
		c.errorf("the case did not finish in %v", caseLimit)
		cancel()
		closedWithin(done, endsBy)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.failures)
}

func (c *check) errorf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures = append(c.failures, fmt.Sprintf(format, args...))
}

// fatalf ends the case. Only the case's own goroutine may call it.
func (c *check) fatalf(format string, args ...any) {
	c.errorf(format, args...)
	runtime.Goexit()
}

func (c *check) cleanup(fn func()) { c.cleanups = append(c.cleanups, fn) }

func (c *check) dial() transport.Conn { return c.dialWith(c.ctx) }

func (c *check) dialWith(ctx context.Context) transport.Conn {
	conn, err := c.tr.Dial(ctx, c.host)
	if err != nil {
		c.fatalf("Dial: %v", err)
	}
	c.cleanup(func() { _ = conn.Close() })
	return conn
}

// eventually reports whether ok becomes true within d.
func eventually(d time.Duration, ok func() bool) bool {
	for deadline := time.Now().Add(d); ; time.Sleep(50 * time.Millisecond) {
		late := time.Now().After(deadline)
		if ok() {
			return true
		}
		if late {
			return false
		}
	}
}

func closedWithin(c <-chan struct{}, d time.Duration) bool {
	select {
	case <-c:
		return true
	case <-time.After(d):
		return false
	}
}
