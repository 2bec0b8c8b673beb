package main

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

const fanout = 32

// greet needs no fork, and its output shows which host ran it.
const greet = "echo greeting $SSH_CONNECTION"

// checkGreetings fails unless output has so many greetings from each of so many hosts.
func checkGreetings(output []byte, hosts, each int) error {
	seen := make(map[string]int)
	for _, match := range regexp.MustCompile(`greeting [\d.]+ \d+ ([\d.]+) \d+`).FindAllSubmatch(output, -1) {
		seen[string(match[1])]++
	}
	for host, n := range seen {
		if n != each {
			return fmt.Errorf("%s ran %d commands, not %d", host, n, each)
		}
	}
	if len(seen) != hosts {
		return fmt.Errorf("%d hosts answered, not %d", len(seen), hosts)
	}
	return nil
}

func commandCases(s scale) []benchCase {
	far := warmCase(s, "warm-distant", distant, s.of(20, 10))
	far.work = "Warm commands back to back, 40 ms round trip"
	far.targets = []target{atMost(1.25, "round trips", figure(latency, inhaul).in(distant.Seconds()))}
	near := warmCase(s, "warm-loopback", 0, s.of(200, 50))
	near.work = "Warm commands back to back, loopback"
	near.targets = []target{atLeast(2, "times as fast as ControlMaster", speedup(latency, controlMaster)), atMost(1, "times x/crypto's time", cost(latency, xcrypto))}
	return []benchCase{far, near, hostCostCase(s), coldCommandCase(), coldFleetCase(s), seriesCase(s)}
}

func warmCase(s scale, name string, roundTrip time.Duration, commands int) benchCase {
	return benchCase{
		name: name, show: []measure{latency}, charted: true, rounds: s.of(3, 1),
		method: fmt.Sprintf("The median of %d commands, after one that opens the connection.", commands),
		stage: func(r *rig) []contender {
			_, site := r.oneHost(roundTrip)
			b := r.toolbox(site, shared()...)
			master := b.task(slices.Repeat([][]string{b.ssh(greet)}, commands)...).greeting(1, commands+1)
			master.Warmup = b.ssh(greet)
			return append(goClients(site, commands+1), contender{name: controlMaster, task: master})
		},
	}
}

func coldCommandCase() benchCase {
	const roundTrip = 500 * time.Millisecond
	extra := func(t table) float64 {
		return math.Round(2*(t.least(latency, inhaul)-t.least(latency, xcrypto))/roundTrip.Seconds()) / 2
	}
	return benchCase{
		name: "cold-command", work: "One command on a cold host, 500 ms round trip", show: []measure{latency}, rounds: 1,
		method:  "From before the dial to the result. The round trip is long so that the difference, to the nearest half, counts round trips and nothing else.",
		targets: []target{atMost(1, "round trip more than x/crypto", extra)},
		stage: func(r *rig) []contender {
			_, site := r.oneHost(roundTrip)
			return goClients(site, 1)
		},
	}
}

func coldFleetCase(s scale) benchCase {
	hosts := s.of(100, 32)
	return benchCase{
		name: "cold-fleet", work: fmt.Sprintf("One command on %d cold hosts, %d at once", hosts, fanout),
		show: []measure{wall, cpu}, charted: true, rounds: s.of(3, 1),
		method: "Ansible uses its raw module. The servers share the client's cores, and their work is most of the time.",
		targets: []target{
			atLeast(1.3, "times as fast as pdsh, with the tool", figure(wall, pdsh).over(figure(wall, ourTool))),
			atMost(10, "percent of its CPU", figure(cpu, ourTool).over(figure(cpu, pdsh)).percent()),
			atMost(1.5, "times x/crypto's CPU", cost(cpu, xcrypto)),
		},
		stage: func(r *rig) []contender {
			site := r.manyHosts(hosts)
			b := r.toolbox(site)
			tool := b.task(b.inhaul("run", "-f", fmt.Sprint(fanout), "-w", strings.Join(b.names, ","), "--", greet)).greeting(hosts, 1)
			return slices.Concat(goClients(site, 1), []contender{{name: ourTool, task: tool}}, parallelShells(b, 1), []contender{
				{name: ansible, once: true, task: b.task(b.ansible("ansible", fanout, "all", "-m", "raw", "-a", greet)).greeting(hosts, 1)},
			})
		},
	}
}

func seriesCase(s scale) benchCase {
	hosts, commands := s.of(20, 5), s.of(20, 10)
	return benchCase{
		name: "series", work: fmt.Sprintf("%d commands on each of %d hosts", commands, hosts),
		show: []measure{wall, cpu}, charted: true, rounds: s.of(3, 1),
		method: "The hosts start cold. pdsh, pssh and clush are called once for each command, over ControlMaster connections that persist; " +
			"so are the raw tasks of Ansible's one playbook, with the free strategy.",
		targets: []target{atLeast(3, "times as fast as the best tool", speedup(wall, pdsh, pssh, clush, ansible))},
		stage: func(r *rig) []contender {
			site := r.manyHosts(hosts)
			b := r.toolbox(site, shared()...)
			playbook := r.file(b.home, "series.yml", lines("- hosts: all", "  gather_facts: false", "  strategy: free", "  tasks:")+
				strings.Repeat("  - raw: "+greet+"\n", commands))
			// With -v, each result has its output twice: whole, and as lines.
			play := b.task(b.ansible("ansible-playbook", fanout, "-v", playbook)).greeting(hosts, 2*commands)
			return slices.Concat(goClients(site, commands), parallelShells(b, commands), []contender{{name: ansible, once: true, task: play}})
		},
	}
}

func goClients(s site, commands int) []contender {
	return []contender{
		{name: inhaul, task: commandTask{Site: s, Commands: commands}},
		{name: xcrypto, task: commandTask{Site: s, Commands: commands, Plain: true}},
	}
}

func parallelShells(b toolbox, commands int) []contender {
	repeat := func(argv []string) task {
		return b.task(slices.Repeat([][]string{argv}, commands)...).greeting(len(b.names), commands)
	}
	return []contender{
		{name: pdsh, task: repeat(b.pdsh(fanout, greet))},
		{name: pssh, task: repeat(b.pssh(fanout, greet))},
		{name: clush, task: repeat(b.clush(fanout, greet))},
	}
}

// A commandTask runs commands one after another on each of a site's hosts. Its
// latency leaves out each host's first command, unless that is the only one.
type commandTask struct {
	Site     site
	Commands int
	Plain    bool // by x/crypto, not inhaul
}

func (t commandTask) run(ctx context.Context, out *outcome) error {
	var (
		mu     sync.Mutex
		output []byte
		times  []float64
	)
	series := func(command func() ([]byte, error)) error {
		for i := range t.Commands {
			start := time.Now()
			text, err := command()
			if err != nil {
				return err
			}
			mu.Lock()
			if output = append(output, text...); i > 0 || t.Commands == 1 {
				times = append(times, time.Since(start).Seconds())
			}
			mu.Unlock()
		}
		return nil
	}
	visit := t.byInhaul
	if t.Plain {
		visit = t.byXCrypto
	}
	if err := visit(ctx, series); err != nil {
		return err
	}
	out.Figures[latency] = median(times)
	return checkGreetings(output, len(t.Site.Addrs), t.Commands)
}

// A seriesFunc calls one host's command as often as the task says.
type seriesFunc func(command func() ([]byte, error)) error

func (t commandTask) byInhaul(ctx context.Context, series seriesFunc) error {
	return t.Site.withClient(func(c *runner.Client) error {
		return eachHost(ctx, t.Site.hosts(), func(ctx context.Context, h inventory.Host) error {
			return series(func() ([]byte, error) {
				res, err := c.Run(ctx, h, runner.Shell(greet))
				return res.Stdout, err
			})
		}, runner.WithConcurrency(fanout))
	})
}

func (t commandTask) byXCrypto(_ context.Context, series seriesFunc) error {
	config, err := t.Site.plainConfig()
	if err != nil {
		return err
	}
	var g errgroup.Group
	g.SetLimit(fanout)
	for _, addr := range t.Site.Addrs {
		g.Go(func() error {
			var c *ssh.Client
			err := series(func() (_ []byte, err error) {
				if c == nil {
					if c, err = ssh.Dial("tcp", addr.String(), config); err != nil {
						return nil, err
					}
				}
				return plainOutput(c, greet)
			})
			if c != nil {
				c.Close()
			}
			return err
		})
	}
	return g.Wait()
}
