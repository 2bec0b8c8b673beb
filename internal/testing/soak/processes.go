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

// A watchList knows, by their tags, which work on a host ought to be over.
type watchList struct {
	mu        sync.Mutex
	ended     map[string]ending
	firstSeen map[string]time.Time
}

type ending struct {
	op    *operation
	since time.Time // when the host had cause to end it
}

// mayLinger reports whether the library is allowed to leave the work running, as long
// as it does not say "stopped". The soak then ends it.
func (op *operation) mayLinger() bool {
	return op.plan.Raw && op.link.target.Route != local || op.link.host.blind() || op.plan.Script.Daemon
}

// expectGone holds the host to the effect that a call reported.
func (op *operation) expectGone(effect transport.Effect, since time.Time) {
	h, tag := op.link.host, op.plan.tag()
	if effect == transport.Stopped {
		for _, p := range op.processes(h) {
			// A job's wrapper is not of its tree, and ends just after it has told of that.
			if slices.Contains(p.Argv, tag) && !slices.Contains(p.Argv, "inhaul-job") {
				op.breach(falseStop, "there is %v: %s", p, op.last.Err)
			}
		}
	}
	h.watchList.mu.Lock()
	defer h.watchList.mu.Unlock()
	h.watchList.ended[tag] = ending{op, since}
}

func (w *world) processes(h *host) []lab.Process {
	h.power.RLock()
	defer h.power.RUnlock()
	live, err := h.Server.Processes()
	w.check(err)
	return live
}

// watchProcesses looks for work that outlives its time, until ctx ends.
func (w *world) watchProcesses(ctx context.Context) {
	for ; ctx.Err() == nil; pause(ctx, time.Second) {
		for _, h := range w.hosts {
			w.scan(h, time.Now())
		}
	}
}

// scan returns h's processes, and judges those that are tagged.
func (w *world) scan(h *host, now time.Time) []lab.Process {
	live := w.processes(h)
	for _, p := range live {
		if i := slices.IndexFunc(p.Argv, func(arg string) bool { return strings.HasPrefix(arg, tagPrefix) }); i >= 0 {
			h.judgeProcess(p, p.Argv[i], now)
		}
	}
	return live
}

func (h *host) judgeProcess(p lab.Process, tag string, now time.Time) {
	list := &h.watchList
	list.mu.Lock()
	defer list.mu.Unlock()
	if _, seen := list.firstSeen[tag]; !seen {
		list.firstSeen[tag] = now
	}
	switch e, ended := list.ended[tag]; {
	case !ended:
	case e.op.mayLinger():
		h.kill(p)
	// Work of unknown effect may begin late, when a frozen link delivers it.
	case now.Sub(h.runningSince(e.since)) > endWithin+e.op.slack && now.Sub(list.firstSeen[tag]) > endWithin+e.op.slack:
		e.op.breach(leftover, "%v after its end there is %v: %s", now.Sub(e.since), p, e.op.last.Err)
	}
}

func (h *host) kill(p lab.Process) {
	_ = h.Signal(p.PID, syscall.SIGKILL) // It may have just ended.
}

// awaitEmptyHosts waits until no host has a process, of the work or of the library.
// It kills those that it has to count, so that each is counted once.
func (w *world) awaitEmptyHosts(ctx context.Context) {
	deadline := time.Now().Add(keepIdle + endWithin + w.slack)
	var hosts sync.WaitGroup
	defer hosts.Wait()
	for _, h := range w.hosts {
		hosts.Go(func() {
			// A process that forks and exits can slip through a single scan.
			for empty := 0; empty < 2 && ctx.Err() == nil; pause(ctx, 100*time.Millisecond) {
				now := time.Now()
				live := w.scan(h, now)
				empty++
				if len(live) > 0 {
					empty = 0
				}
				if len(live) > 0 && now.After(deadline) {
					for _, p := range live {
						w.tally.breach(leftover, fmt.Sprint(h.name, " at rest, pid ", p.PID), "%v", p)
						h.kill(p)
					}
					return
				}
			}
		})
	}
}
