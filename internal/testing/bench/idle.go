package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/runner"
)

func idleCase(s scale) benchCase {
	const kept = inhaul + ", with a session kept"
	hosts := s.of(100, 40)
	return benchCase{
		name: "idle", work: "An idle pooled connection", show: []measure{held}, rounds: 1,
		method: fmt.Sprintf("The mean of %d connections that have each run two commands. inhaul then keeps a session ready, "+
			"which it does not for a host that got one command, or with `FreshSessions`, as in its first figure. "+
			"For Go it is the growth of the live heap and the stacks; for ssh, a master's proportional set size.", hosts),
		targets: []target{within(held, 64*kib), within(held, 64*kib, kept).saying("the same with a session kept")},
		stage: func(r *rig) []contender {
			site := r.manyHosts(hosts)
			b := r.toolbox(site, shared()...)
			masters := b.task(b.pdsh(fanout, greet), b.pdsh(fanout, greet)).greeting(hosts, 2)
			masters.Weigh = true
			return []contender{
				{name: inhaul, task: idleTask{Site: site, Fresh: true}},
				{name: kept, task: idleTask{Site: site}},
				{name: xcrypto, task: idleTask{Site: site, Plain: true}},
				{name: controlMaster, task: masters},
			}
		},
	}
}

type idleTask struct {
	Site  site
	Fresh bool // keep no session
	Plain bool // by x/crypto, not inhaul
}

func liveMemory() float64 {
	var m runtime.MemStats
	for range 4 { // Each halves a stack at most.
		runtime.GC()
	}
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

func (t idleTask) run(ctx context.Context, out *outcome) error {
	n := len(t.Site.Addrs)
	// The first connection pays for what all share, and is not counted.
	weigh := func(use func(i int) error) error {
		var before float64
		for i := range n {
			if err := use(i); err != nil {
				return err
			}
			if i == 0 {
				before = liveMemory()
			}
		}
		out.Figures[held] = (liveMemory() - before) / float64(n-1)
		return nil
	}
	if t.Plain {
		return t.byXCrypto(weigh)
	}
	hosts := t.Site.hosts()
	return t.Site.withClient(func(c *runner.Client) error {
		err := weigh(func(i int) error {
			_, first := c.Run(ctx, hosts[i], runner.Shell(greet))
			_, second := c.Run(ctx, hosts[i], runner.Shell(greet))
			return errors.Join(first, second)
		})
		if idle := c.Stats().Idle; err == nil && idle != n {
			err = fmt.Errorf("%d connections are idle, not %d", idle, n)
		}
		return errors.Join(err, out.profileHeap())
	}, runner.WithMultiplex(runner.Multiplex{FreshSessions: t.Fresh}))
}

func (t idleTask) byXCrypto(weigh func(use func(int) error) error) error {
	config, err := t.Site.plainConfig()
	if err != nil {
		return err
	}
	// The connections end with this process.
	clients := make([]*ssh.Client, len(t.Site.Addrs))
	defer runtime.KeepAlive(clients)
	return weigh(func(i int) (err error) {
		if clients[i], err = ssh.Dial("tcp", t.Site.Addrs[i].String(), config); err != nil {
			return err
		}
		_, first := plainOutput(clients[i], greet)
		_, second := plainOutput(clients[i], greet)
		return errors.Join(first, second)
	})
}
