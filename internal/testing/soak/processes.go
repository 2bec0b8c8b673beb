package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

// A census knows, by their tags, which work on a host ought to be over.
type census struct {
	mu    sync.Mutex
	over  map[string]ending
	first map[string]time.Time // when a tag was first seen
}

type ending struct {
	op    *operation
	since time.Time // when the host had cause to end it
}

// expectGone holds the host to the effect that a call reported.
func (op *operation) expectGone(effect transport.Effect, since time.Time) {
	h, tag := op.link.host, op.plan.tag()
	h.census.mu.Lock()
	h.census.over[tag] = ending{op, since}
	h.census.mu.Unlock()
	if effect != transport.Stopped {
		return
	}
	for _, p := range op.processes(h) {
		// A job's wrapper is not of its tree, and ends just after it has told of that.
		if slices.Contains(p.Argv, tag) && !slices.Contains(p.Argv, "inhaul-job") {
			op.breach(leftover, "it was said to be stopped, and there is %v: %s", p, op.last.Err)
		}
	}
}

func (w *world) processes(h *host) []lab.Process {
	live, err := h.Processes()
	w.check(err)
	return live
}

// watchProcesses looks for work that outlives its time, until ctx ends.
func (w *world) watchProcesses(ctx context.Context) {
	for ; ctx.Err() == nil; pause(ctx, 500*time.Millisecond) {
		for _, h := range w.hosts {
			w.scan(h, time.Now())
		}
	}
}

// scan returns h's processes, and tells its census of those that are tagged.
func (w *world) scan(h *host, now time.Time) []lab.Process {
	live := w.processes(h)
	for _, p := range live {
		if i := slices.IndexFunc(p.Argv, func(arg string) bool { return strings.HasPrefix(arg, tagPrefix) }); i >= 0 {
			h.census.saw(p, p.Argv[i], now)
		}
	}
	return live
}

func (c *census) saw(p lab.Process, tag string, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, seen := c.first[tag]; !seen {
		c.first[tag] = now
	}
	// Work of unknown effect may begin late, when a frozen link delivers it.
	if e, ok := c.over[tag]; ok && now.Sub(e.since) > endWithin && now.Sub(c.first[tag]) > endWithin {
		e.op.breach(leftover, "%v after its end there is %v: %s", now.Sub(e.since), p, e.op.last.Err)
	}
}

// awaitEmptyHosts waits until no host has a process, of the work or of the library.
// It kills those that it has to count, so that each is counted once.
func (w *world) awaitEmptyHosts(ctx context.Context) {
	deadline := time.Now().Add(keepIdle + endWithin)
	for _, h := range w.hosts {
		// A process that forks and exits can slip through a single scan.
		for empty := 0; empty < 2 && ctx.Err() == nil; pause(ctx, 50*time.Millisecond) {
			now := time.Now()
			late, live := now.After(deadline), w.scan(h, now)
			if empty++; len(live) > 0 {
				empty = 0
			}
			if late && len(live) > 0 {
				for _, p := range live {
					w.tally.breach(leftover, fmt.Sprint(h.Kind, " at rest, pid ", p.PID), "%v", p)
					_ = h.Signal(p.PID, syscall.SIGKILL) // It may have just ended.
				}
				break
			}
		}
	}
}
