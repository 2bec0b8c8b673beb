package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func nodes(n int) []inventory.Host {
	hosts := make([]inventory.Host, n)
	for i := range hosts {
		hosts[i].Name = nodeName(i)
	}
	return hosts
}

func eventsCase(s scale) benchCase {
	const watched = inhaul + ", watched"
	hosts := s.of(10000, 2000)
	added := func(t table) float64 { return 100 * (t.least(wall, watched)/t.least(wall, inhaul) - 1) }
	return benchCase{
		name: "events", work: "Events and snapshots, on " + thousands(hosts) + " in-memory hosts",
		show: []measure{wall, cpu}, rounds: s.of(31, 3),
		method:  "Hosts that answer at once, which is the worst case. The watched run has every hook set, and takes ten snapshots a second. The target compares the fastest rounds.",
		targets: []target{atMost(5, "percent added to the time", added)},
		stage: func(*rig) []contender {
			return []contender{{name: inhaul, task: eventsTask{Hosts: hosts}}, {name: watched, task: eventsTask{Hosts: hosts, Watched: true}}}
		},
	}
}

type eventsTask struct {
	Hosts   int
	Watched bool
}

func (t eventsTask) run(ctx context.Context, _ *outcome) error {
	fleet := memtransport.New()
	fleet.StopRecording()
	fleet.On("*", "uptime", memtransport.Reply("up\n"))
	opts := []runner.Option{runner.WithTransport(fleet)}
	var results atomic.Int64
	if t.Watched {
		ignore := func(runner.Event) {}
		opts = append(opts, runner.WithQuietAfter(time.Minute), runner.WithHooks(runner.Hooks{
			Start: ignore, Phase: ignore, Retry: ignore, Kill: ignore, Quiet: ignore, Result: func(runner.Event) { results.Add(1) },
		}))
	}
	err := withRunner(func(c *runner.Client) error {
		if t.Watched {
			defer every(100*time.Millisecond, func() { c.Snapshot() })()
		}
		return eachHost(ctx, nodes(t.Hosts), func(ctx context.Context, h inventory.Host) error {
			_, err := c.Run(ctx, h, runner.Exec("uptime"))
			return err
		})
	}, opts...)
	if n := int(results.Load()); err == nil && t.Watched && n != t.Hosts {
		return fmt.Errorf("the hook saw %d results, not %d", n, t.Hosts)
	}
	return err
}

// every calls f at intervals, until stop is called.
func every(interval time.Duration, f func()) (stop func()) {
	var wg sync.WaitGroup
	done := make(chan struct{})
	wg.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				f()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		wg.Wait()
	}
}
