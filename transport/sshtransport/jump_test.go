package sshtransport

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// hostBlock returns ssh_config that reaches e at addr under the given name.
func hostBlock(name string, e *lab.Endpoint, addr string) string {
	host := e.HostAt(name, addr)
	return fmt.Sprintf("Host %s\nHostName %s\nPort %d\nUser %s\nIdentityFile %s\n", name, host.Address, host.Port, e.User, e.KeyFile)
}

func behind(jump string, host inventory.Host) inventory.Host {
	host.SSHArgs = "-J " + jump
	return host
}

// A gated is a target behind the jump host "gate", which is behind link.
type gated struct {
	gate   *lab.Server
	link   *lab.Proxy
	target *lab.Scripted
	host   inventory.Host
	tr     *Transport
}

func newGated(t *testing.T) gated {
	g := gated{gate: lab.Start(t, lab.Options{}), target: lab.StartScripted(t, lab.Script{})}
	g.link = lab.StartProxy(t, g.gate.Addr())
	g.host = behind("gate", g.target.Host("web"))
	g.tr = newTransport(t, withConfig(t, "%s", hostBlock("gate", &g.gate.Endpoint, g.link.Addr())),
		WithKnownHosts(g.gate.KnownHosts(t, g.link.Addr()), g.target.KnownHosts(t)))
	return g
}

func wantVia(t *testing.T, e transport.Error, via string, itsOwn bool) {
	t.Helper()
	if e.Via != via || strings.Contains(e.Error(), "jump host:") != itsOwn {
		t.Errorf("%v: want via %s, and the jump host blamed: %v", &e, via, itsOwn)
	}
}

func TestAJumpChain(t *testing.T) {
	first, second, target := lab.Start(t, lab.Options{}), lab.Start(t, lab.Options{Kind: lab.Dropbear}), lab.Start(t, lab.Options{})
	config := withConfig(t, "%s%s", hostBlock("first", &first.Endpoint, first.Addr()), hostBlock("second", &second.Endpoint, second.Addr()))
	host := behind("first,second", target.Host("web"))
	tr := newTransport(t, config, WithKnownHosts(first.KnownHosts(t), second.KnownHosts(t), target.KnownHosts(t)))
	ctx, seen := phases(within(t, patience))
	c, err := tr.Dial(ctx, host)
	check(t, err)
	defer c.Close()
	hop := func(via string) string { return strings.ReplaceAll("dial@ banner@ handshake@ auth@ ", "@", "@"+via) }
	if want := strings.TrimSpace(hop("first") + hop("second") + hop("second")); seen() != want {
		t.Errorf("got %s, want %s", seen(), want)
	}
	if got := output(t, c, "echo $SSH_CONNECTION"); !strings.HasSuffix(got, " "+strconv.Itoa(target.Port)) {
		t.Errorf("reached %q", got)
	}

	wary := newTransport(t, config, WithKnownHosts(first.KnownHosts(t), target.KnownHosts(t)))
	wantVia(t, wantError(t, dialErr(t, wary, host, patience), distrusted), "second", true)

	check(t, tr.Close())
	lab.Eventually(t, "the connection ends with its jump hosts", func() bool { return c.Err() != nil })
}

func TestManyTargetsShareAJumpHost(t *testing.T) {
	t.Parallel()
	g := newGated(t)
	var dials errgroup.Group
	for i := range 200 {
		host := g.host
		host.Name += strconv.Itoa(i)
		dials.Go(func() error {
			c, err := g.tr.Dial(within(t, 2*patience), host)
			if err != nil {
				return err
			}
			defer c.Close()
			_, err = c.Run(within(t, 2*patience), rawCommand("true"))
			return err
		})
	}
	check(t, dials.Wait())
	if got := g.link.Stats().Total; got != 1 || len(g.target.Commands()) != 200 {
		t.Errorf("%d commands over %d connections", len(g.target.Commands()), got)
	}
	lab.Eventually(t, "the unused connection closes", func() bool { return g.link.Stats().Open == 0 })
}

func TestFaultsBehindAJumpHost(t *testing.T) {
	t.Parallel()
	g := newGated(t)
	healthy := connect(t, g.tr, g.host)
	mute := lab.StartScripted(t, lab.Script{Fault: lab.Mute})
	wantVia(t, wantError(t, dialErr(t, g.tr, behind("gate", mute.Host("db")), 2*brief), "timeout/banner/not-started"), "gate", false)
	mute.Close()
	wantVia(t, wantError(t, dialErr(t, g.tr, behind("gate", keyless(mute.Host("db"))), patience), "unreachable/dial/not-started", "refused"), "gate", false)
	output(t, healthy, "true")
	connect(t, g.tr, g.host)
	if got := g.link.Stats().Total; got != 1 {
		t.Errorf("%d connections", got)
	}

	g.link.Reset()
	connect(t, g.tr, g.host)
	lab.Eventually(t, "the old target notices", func() bool { return healthy.Err() != nil })
}

func TestAMuteJumpHost(t *testing.T) {
	t.Parallel()
	g := newGated(t)
	g.link.FreezeAll()
	first, cancel := context.WithCancel(t.Context())
	dial := func(ctx context.Context) <-chan error {
		ctx, seen := phases(ctx)
		done := make(chan error, 1)
		go func() {
			c, err := g.tr.Dial(ctx, g.host)
			if err == nil {
				err = c.Close()
			}
			done <- err
		}()
		lab.Eventually(t, "it waits for the banner", func() bool { return strings.HasSuffix(seen(), "banner@gate") })
		return done
	}
	canceled, patient := dial(first), dial(t.Context())
	cancel()
	wantError(t, <-canceled, "canceled/banner/not-started")
	wantVia(t, wantError(t, dialErr(t, g.tr, g.host, brief), "timeout/banner/not-started"), "gate", true)
	g.link.Thaw()
	check(t, <-patient)
	if got := g.link.Stats().Total; got != 1 {
		t.Errorf("%d connections", got)
	}
}

func TestABusyJumpHostIsTriedAgain(t *testing.T) {
	g := newGated(t)
	busy := lab.StartScripted(t, lab.Script{Fault: lab.Hangup, Text: "Exceeded MaxStartups\r\n"})
	g.link.Retarget(busy.Addr())
	done := make(chan error)
	go func() { done <- dialErr(t, g.tr, g.host, patience) }()
	lab.Eventually(t, "it was refused twice", func() bool { return busy.Connections() >= 2 })
	g.link.Retarget(g.gate.Addr())
	check(t, <-done)
}

func TestAJumpHostInheritsNothing(t *testing.T) {
	gate := lab.Start(t, lab.Options{Password: "secret"})
	host := behind(lab.User+"@"+gate.Addr(), gate.HostAt("web", lab.StartProxy(t, gate.Addr()).Addr()))
	host.Password = inventory.NewSecret("secret")
	err := dialErr(t, trusting(t, &gate.Endpoint), host, patience)
	wantVia(t, wantError(t, err, refused, "no key or password to try"), gate.Addr(), true)
}

func TestTheDialerReachesOnlyTheFirstHop(t *testing.T) {
	gate, target := lab.Start(t, lab.Options{}), lab.StartScripted(t, lab.Script{})
	var asked []string
	tr := newTransport(t, WithUser(gate.User), WithKeyFiles(gate.KeyFile), WithKnownHosts(target.KnownHosts(t)),
		WithPinnedKeys("gate.invalid", gate.HostKeys...),
		WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			asked = append(asked, address)
			return new(net.Dialer).DialContext(ctx, network, gate.Addr())
		}))
	connect(t, tr, behind("gate.invalid", target.Host("web")))
	if len(asked) != 1 || asked[0] != "gate.invalid:22" {
		t.Errorf("dialed %q", asked)
	}
}
