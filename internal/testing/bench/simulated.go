package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

const (
	// tenth is inhaul on a tenth of a case's hosts, to show how the cost grows.
	tenth = inhaul + ", a tenth of the hosts"
	// wideXCrypto is x/crypto with as many hosts at once as the tool has.
	wideXCrypto = xcrypto + ", 256 at once"
	// simulatedPort is only ever part of a name: the dialer goes to a server's own port.
	simulatedPort = 2222
	// defaultConcurrency is that of [runner.Each].
	defaultConcurrency = 64
	toolConcurrency    = 256
)

func nodeName(i int) string { return fmt.Sprintf("node%05d.test", i) }

func nodeAddr(i int) string { return net.JoinHostPort(nodeName(i), strconv.Itoa(simulatedPort)) }

func simulatedCase(s scale) benchCase {
	// Enough that no port runs out of client addresses, and that the tool, which dials each
	// by its own address, may have 256 handshakes under way.
	const servers = 32
	hosts := s.of(40000, 2000)
	return benchCase{
		name: "simulated", work: "One Raw command on " + thousands(hosts) + " simulated SSH hosts",
		show: []measure{wall, cpu, peak}, rounds: 1,
		method: "Real handshakes, 64 at once, with x/crypto servers that run no process. A dialer maps each name to one of them. " +
			"inhaul finds each host in known_hosts, while x/crypto compares with a key in memory. " +
			"The tool reads the hosts from an INI inventory, runs 256 at once, and prints each one's line.",
		targets: []target{
			atMost(1.5, "times x/crypto's CPU", cost(cpu, xcrypto)),
			atMost(1.25, "times its CPU at 256 at once, with the tool", figure(cpu, ourTool).over(figure(cpu, wideXCrypto))),
			within(peak, 128*mib, ourTool),
			atMost(1.2, "times the CPU a host of the smaller fleet", cost(cpuPerHost, tenth)),
		},
		stage: func(r *rig) []contender {
			var sites []site
			var keys []ssh.PublicKey
			for range servers {
				server := r.scripted(lab.Script{Handler: func(command string, channel ssh.Channel) int {
					_, _ = io.WriteString(channel, command) // The client checks that it arrives.
					return 0
				}})
				sites, keys = append(sites, r.site(&server.Endpoint, server.Addr())), append(keys, server.HostKeys[0])
			}
			fleet := func(n int) task {
				return simulatedTask{Servers: sites, KnownHosts: r.knownNodes(n, keys...), Hosts: n}
			}
			plain := func(atOnce int) task { return simulatedTask{Servers: sites, Hosts: hosts, PlainAtOnce: atOnce} }
			return []contender{
				{name: inhaul, task: fleet(hosts)}, {name: tenth, task: fleet(hosts / 10)}, {name: xcrypto, task: plain(defaultConcurrency)},
				{name: ourTool, task: r.toolOnNodes(hosts, sites, keys)}, {name: wideXCrypto, task: plain(toolConcurrency)},
			}
		},
	}
}

// toolOnNodes has the tool send a greeting to n nodes, in a group for each server.
func (r *rig) toolOnNodes(n int, servers []site, keys []ssh.PublicKey) toolTask {
	var ini, known strings.Builder
	for i, server := range servers {
		addr := server.Addrs[0]
		fmt.Fprintf(&ini, "[rack%d:vars]\nansible_host=%s\nansible_port=%d\nansible_private_key_file=%s\n[rack%[1]d]\n", i, addr.Addr(), addr.Port(), server.KeyFile)
		for node := i; node < n; node += len(servers) {
			fmt.Fprintln(&ini, nodeName(node))
		}
		fmt.Fprintln(&known, knownhosts.Line([]string{addr.String()}, keys[i]))
	}
	b := r.toolbox(servers[0])
	return b.task(b.inhaul("run", "--raw", "-f", strconv.Itoa(toolConcurrency), "-i", r.file(b.home, "hosts.ini", ini.String()),
		"--known-hosts", r.knownNodes(n, keys...), "--known-hosts", r.file(b.home, "known_hosts", known.String()),
		"--", "greeting 127.0.0.1 1 127.0.0.1 1")).greeting(1, n)
}

// knownNodes writes a known_hosts file that gives n nodes the keys in turn.
func (r *rig) knownNodes(n int, keys ...ssh.PublicKey) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, knownhosts.Line([]string{nodeAddr(i)}, keys[i%len(keys)]))
	}
	return r.file(r.dir(), "known_hosts", text.String())
}

// A simulatedTask sends each host its name as a command, and expects it back.
type simulatedTask struct {
	Servers     []site // which the hosts share in turn
	KnownHosts  string
	Hosts       int
	PlainAtOnce int // if not zero, x/crypto does the work, on so many hosts at once
}

func (t simulatedTask) run(ctx context.Context, out *outcome) error {
	visit := t.byInhaul
	if t.PlainAtOnce > 0 {
		visit = t.byXCrypto
	}
	err := visit(ctx)
	out.Figures[cpuPerHost] = ownCPU() / float64(t.Hosts)
	return err
}

func (t simulatedTask) dial(ctx context.Context, network, address string) (net.Conn, error) {
	digits, _, _ := strings.Cut(strings.TrimPrefix(address, "node"), ".")
	i, err := strconv.Atoi(digits)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, t.Servers[i%len(t.Servers)].Addrs[0].String())
}

func checkEcho(name string, output []byte, err error) error {
	if err == nil && string(output) != name {
		return fmt.Errorf("%s answered %q", name, output)
	}
	return err
}

func (t simulatedTask) byInhaul(ctx context.Context) error {
	hosts := make([]inventory.Host, t.Hosts)
	for i := range hosts {
		server := t.Servers[i%len(t.Servers)]
		hosts[i] = inventory.Host{Name: nodeName(i), Port: simulatedPort, User: server.User, KeyFile: server.KeyFile}
	}
	opts := []sshtransport.Option{sshtransport.WithKnownHosts(t.KnownHosts), sshtransport.WithDialer(t.dial)}
	return withSSHClient(opts, func(c *runner.Client) error {
		return eachHost(ctx, hosts, func(ctx context.Context, h inventory.Host) error {
			res, err := c.Run(ctx, h, runner.Command{Shell: h.Name, Raw: true})
			return checkEcho(h.Name, res.Stdout, err)
		})
	})
}

func (t simulatedTask) byXCrypto(ctx context.Context) error {
	var configs []*ssh.ClientConfig
	for _, server := range t.Servers {
		config, err := server.plainConfig()
		if err != nil {
			return err
		}
		configs = append(configs, config)
	}
	var g errgroup.Group
	g.SetLimit(t.PlainAtOnce)
	for i := range t.Hosts {
		g.Go(func() error {
			conn, err := t.dial(ctx, "tcp", nodeAddr(i))
			if err != nil {
				return err
			}
			defer conn.Close()
			c, channels, requests, err := ssh.NewClientConn(conn, nodeAddr(i), configs[i%len(configs)])
			if err != nil {
				return err
			}
			output, err := plainOutput(ssh.NewClient(c, channels, requests), nodeName(i))
			return checkEcho(nodeName(i), output, err)
		})
	}
	return g.Wait()
}
