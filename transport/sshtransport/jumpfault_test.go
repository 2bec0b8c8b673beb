package sshtransport

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

func TestAJumpHostsRefusalIsRemembered(t *testing.T) {
	t.Parallel()
	gate, target := lab.Start(t, lab.Options{Kind: lab.OpenSSHNew}), lab.StartScripted(t, lab.Script{})
	for name, tt := range map[string]struct{ key, known, outcome string }{
		"of our key": {newKey().pem(), "trusted", refused},
		"of its key": {keyOf(&gate.Endpoint).pem(), "", distrusted},
	} {
		t.Run(name, func(t *testing.T) {
			link, login := lab.StartProxy(t, gate.Addr()), gate.Endpoint
			login.KeyFile = writeFile(t, "key", tt.key)
			known := writeFile(t, "known_hosts", "")
			if tt.known != "" {
				writeFile(t, known, gate.KnownHostsLines(link.Addr()))
			}
			tr := newTransport(t, withConfig(t, "%s", hostBlock("gate", &login, link.Addr())), WithKnownHosts(known, target.KnownHosts(t)))
			for i := range 12 {
				err := dialErr(t, tr, behind("gate", target.Host("web"+strconv.Itoa(i))), patience)
				wantVia(t, wantError(t, err, tt.outcome), "gate", true)
			}
			if got := link.Stats().Total; got > 2 {
				t.Errorf("%d connections", got)
			}

			// What is mended counts at once.
			writeFile(t, known, gate.KnownHostsLines(link.Addr()))
			writeFile(t, login.KeyFile, keyOf(&gate.Endpoint).pem()+"\n")
			connect(t, tr, behind("gate", target.Host("web")))
		})
	}
}

func TestABanIsNamed(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Kind: lab.OpenSSHNew, Config: []string{"PerSourcePenalties authfail:60s min:150s"}})
	wrong := s.Host("web")
	wrong.KeyFile = writeFile(t, "key", newKey().pem())
	opts := []Option{withConfig(t, "%s", hostBlock("gate", &s.Endpoint, s.Addr())), WithKnownHosts(s.KnownHosts(t))}
	tr := newTransport(t, opts...)
	var err error
	lab.Eventually(t, "the server bans us", func() bool {
		err = dialErr(t, tr, wrong, patience)
		return !errors.Is(err, transport.ErrAuth)
	})
	wantError(t, err, "unreachable/banner/not-started", "has probably banned this address", "PerSourcePenalties")

	// Another program has seen no refusal, and OpenSSH has the same words for a ban and for its limit.
	err = dialErr(t, newTransport(t, opts...), behind("gate", s.Host("web")), 3*time.Second)
	if !errors.Is(err, transport.ErrTimeout) || !strings.Contains(err.Error(), "or has banned this address") {
		t.Errorf("got %v", err)
	}
}

func TestASilentJumpConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	g := newGated(t)
	earlier := connect(t, g.tr, g.host)
	g.link.Freeze()
	check(t, dialErr(t, g.tr, g.host, transport.Limits{}.Or(transport.Limits{}).Connect))
	wantError(t, earlier.Err(), "lost/session/not-started", "jump host gate", "silent")

	// Dials that give up sooner than the silence shows still have it replaced.
	connect(t, g.tr, g.host)
	g.link.Freeze()
	ctx := within(t, 12*time.Second)
	for before := g.link.Stats().Total; g.link.Stats().Total == before; {
		check(t, ctx.Err())
		_ = dialErr(t, g.tr, g.host, jumpSilence/2) // on a busy machine, too short even for a new connection
	}
	connect(t, g.tr, g.host)
}

func TestACutJumpLinkHasOneEffect(t *testing.T) {
	t.Parallel()
	g := newGated(t)
	wantOne := func(err error, outcome string) {
		t.Helper()
		wantError(t, err, outcome, "jump host gate")
		if n := strings.Count(err.Error(), "outcome unknown") + strings.Count(err.Error(), "command not started"); n != 1 {
			t.Errorf("%d effects in %q", n, err)
		}
	}
	hung := lab.StartScripted(t, lab.Script{Handler: func(string, ssh.Channel) int { return lab.NoExit }})
	g.tr.pinned = map[string][]ssh.PublicKey{"hung": hung.HostKeys}
	c := connect(t, g.tr, behind("gate", hung.Host("hung")))
	done := start(t.Context(), t, c, rawCommand("show"))
	g.link.Cut()
	wantOne((<-done).err, "lost/command/unknown")
	wantOne(c.Err(), "lost/session/not-started")

	for fault, phase := range map[lab.Fault]transport.Phase{lab.Mute: transport.PhaseBanner, lab.StallHandshake: transport.PhaseHandshake} {
		connect(t, g.tr, g.host)
		wantOne(cutIn(t, g, phase, lab.StartScripted(t, lab.Script{Fault: fault}).Host("db")), "unreachable/"+string(phase)+"/not-started")
	}
}

// cutIn dials host, and cuts the link to its jump host as the dial enters phase.
func cutIn(t *testing.T, g gated, phase transport.Phase, host inventory.Host) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := g.tr.Dial(transport.WithTrace(ctx, &transport.Trace{Phase: func(entered transport.Phase, _ string) {
		if entered == phase {
			g.link.Cut()
		}
	}}), behind("gate", host))
	return err
}

func TestChannelTimeoutIsNamed(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Config: []string{"ChannelTimeout session*=3s"}})
	c := connect(t, trusting(t, &s.Endpoint), s.Host("web"))
	quiet := start(within(t, patience), t, c, transport.Command{Shell: "sleep 100"})
	quietRaw := start(within(t, patience), t, c, rawCommand("sleep 100"))
	// The cure that the manual gives.
	cured := start(within(t, patience), t, c, transport.Command{Shell: "sleep 5", Limits: transport.Limits{LostAfter: 3 * time.Second}})
	wantError(t, (<-quiet).err, "lost/command/unknown", "ChannelTimeout")
	wantError(t, (<-quietRaw).err, "lost/command/unknown", "ChannelTimeout")
	check(t, (<-cured).err)
}
