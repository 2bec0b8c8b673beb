package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
)

func inventoryCase(s scale) benchCase {
	const peer = "ansible-inventory"
	hosts := s.of(40000, 2000)
	return benchCase{
		name: "inventory", work: "Load and resolve an inventory of " + thousands(hosts) + " hosts",
		show: []measure{wall, peak}, rounds: s.of(5, 1),
		method: "An INI file with groups of 400 and three variables a host, and a template in group_vars. " +
			"inhaul returns every host's settings and variables; `ansible-inventory --list` runs once.",
		targets: []target{
			atLeast(50, "times as fast as "+peer, speedup(wall, peer)),
			within(peak, 150*mib),
			atMost(13, "times the time of the smaller one", cost(wall, tenth)),
		},
		stage: func(r *rig) []contender {
			source := r.inventory(hosts)
			list := toolTask{Home: r.dir(), Steps: [][]string{{peer, "-i", source, "--list"}}}
			return []contender{
				{name: inhaul, task: inventoryTask{source, hosts}},
				{name: tenth, task: inventoryTask{r.inventory(hosts / 10), hosts / 10}},
				{name: peer, task: list, once: true, verify: func() error { return checkListing(list.outputFile(), hosts) }},
			}
		},
	}
}

func nodeIP(i int) string { return fmt.Sprintf("10.0.%d.%d", i/256, i%256) }

// inventory writes one of n hosts, to which nothing connects, and returns its path.
func (r *rig) inventory(n int) string {
	var text strings.Builder
	for i := range n {
		if i%400 == 0 {
			fmt.Fprintf(&text, "[rack%d]\n", i/400)
		}
		fmt.Fprintf(&text, "%s ansible_host=%s ansible_port=%d role=web\n", nodeName(i), nodeIP(i), simulatedPort)
	}
	dir := r.dir()
	r.file(dir, "group_vars/all.yml", `ansible_user: "{{ role }}-admin"`+"\n")
	return r.file(dir, "hosts", text.String())
}

func checkListing(file string, hosts int) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var listing struct {
		Meta struct{ HostVars map[string]json.RawMessage } `json:"_meta"`
	}
	if err := json.Unmarshal(text, &listing); err != nil {
		return err
	}
	if n := len(listing.Meta.HostVars); n != hosts {
		return fmt.Errorf("it listed %d hosts, not %d", n, hosts)
	}
	return nil
}

type inventoryTask struct {
	Source string
	Hosts  int
}

func (t inventoryTask) run(ctx context.Context, _ *outcome) error {
	inv, err := inventory.Load(ctx, []string{t.Source})
	if err != nil {
		return err
	}
	hosts := inv.Hosts()
	if len(hosts) != t.Hosts {
		return fmt.Errorf("it loaded %d hosts, not %d", len(hosts), t.Hosts)
	}
	for i, h := range hosts {
		if h.Address != nodeIP(i) || h.Port != simulatedPort || h.User != "web-admin" || h.Vars()["role"] != "web" {
			return fmt.Errorf("host %d is wrong: %#v", i, h)
		}
	}
	return nil
}

func knownHostsCase(s scale) benchCase {
	hosts := s.of(40000, 4000)
	return benchCase{
		name: "known-hosts", work: "Look a host up in a known_hosts of " + thousands(hosts) + " plain lines",
		show: []measure{latency}, rounds: s.of(3, 1),
		method:  "The median of 400 lookups of different names, spread over the file. The peer is x/crypto's knownhosts package.",
		targets: []target{atMost(2, "times the time in the smaller file", cost(latency, tenth))},
		stage: func(r *rig) []contender {
			key := r.scripted(lab.Script{}).HostKeys[0]
			lookup := func(n int, plain bool) task { return lookupTask{r.knownNodes(n, key), key.Marshal(), n, plain} }
			return []contender{{name: inhaul, task: lookup(hosts, false)}, {name: tenth, task: lookup(hosts/10, false)}, {name: xcrypto, task: lookup(hosts, true)}}
		},
	}
}

type lookupTask struct {
	File  string
	Key   []byte
	Hosts int
	Plain bool // by x/crypto, not inhaul
}

func (t lookupTask) run(_ context.Context, out *outcome) error {
	const lookups = 400
	key, err := ssh.ParsePublicKey(t.Key)
	if err != nil {
		return err
	}
	store := new(hostkeys.Cache).Store(hostkeys.Options{Files: []string{t.File}})
	check := func(i int) error { return store.Check(nodeName(i), simulatedPort, key) }
	if t.Plain {
		callback, err := knownhosts.New(t.File)
		if err != nil {
			return err
		}
		check = func(i int) error { return callback(nodeAddr(i), &net.TCPAddr{IP: net.IPv6loopback}, key) }
	}
	var times []float64
	for i := range lookups {
		start := time.Now()
		if err := check(i * t.Hosts / lookups); err != nil {
			return err
		}
		times = append(times, time.Since(start).Seconds())
	}
	out.Figures[latency] = median(times)
	if check(t.Hosts) == nil {
		return fmt.Errorf("%s passed, but is not in the file", nodeName(t.Hosts))
	}
	return nil
}
