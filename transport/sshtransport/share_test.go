package sshtransport

import (
	"context"
	"os"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A twoHops reaches one target by way of two jump hosts, which refuse the identity "intruder".
type twoHops struct {
	*Transport
	t            *testing.T
	outer, inner *lab.Proxy
	target       *lab.Scripted
}

func newTwoHops(t *testing.T, gate *lab.Server, target *lab.Scripted) twoHops {
	outer, inner, wrong := lab.StartProxy(t, gate.Addr()), lab.StartProxy(t, gate.Addr()), newKey()
	known := WithKnownHosts(gate.KnownHosts(t, outer.Addr(), inner.Addr()), target.KnownHosts(t))
	credentials := WithCredentials(func(_ context.Context, host inventory.Host) (Credentials, error) {
		if host.Identity == "intruder" || host.Identity == "another intruder" {
			return Credentials{Signers: []ssh.Signer{wrong}}, nil
		}
		return Credentials{Signers: []ssh.Signer{gate.Signer}}, nil
	})
	return twoHops{newTransport(t, WithUser(lab.User), known, credentials), t, outer, inner, target}
}

// host returns the target, whose own key file logs in whatever the identity.
func (h twoHops) host(name, identity string) inventory.Host {
	host := behind(h.outer.Addr()+","+h.inner.Addr(), h.target.Host(name))
	host.Identity = identity
	return host
}

func (h twoHops) connect(name, identity string) *conn {
	h.t.Helper()
	return connect(h.t, h.Transport, h.host(name, identity))
}

func (h twoHops) wantLogins(outer, inner int) {
	h.t.Helper()
	if o, i := h.outer.Stats().Total, h.inner.Stats().Total; o != outer || i != inner {
		h.t.Errorf("%d and %d connections to the two hops, want %d and %d", o, i, outer, inner)
	}
}

func TestSharingOfJumpConnections(t *testing.T) {
	gate, target := lab.Start(t, lab.Options{}), lab.StartScripted(t, lab.Script{})
	t.Run("ends at the identity", func(t *testing.T) {
		h := newTwoHops(t, gate, target)
		h.connect("web", "acme")
		h.connect("db", "acme")
		h.wantLogins(1, 1)
		for _, identity := range []string{"intruder", "intruder", "another intruder"} {
			wantVia(t, wantError(t, dialErr(t, h.Transport, h.host("web", identity), patience), refused), h.outer.Addr(), true)
		}
		h.wantLogins(3, 1)
		h.connect("web", "")
		h.wantLogins(4, 2)
	})
	t.Run("ends at a reset", func(t *testing.T) {
		h := newTwoHops(t, gate, target)
		earlier := h.connect("web", "acme")
		h.Reset(h.host("db", "acme"), h.host("web", "other"))
		h.connect("web", "acme")
		h.wantLogins(1, 1)
		h.connect("db", "acme")
		h.connect("db", "acme")
		h.wantLogins(2, 2)
		h.Reset()
		h.connect("web", "acme")
		h.wantLogins(3, 3)
		output(t, earlier, "true")

		for range 2 {
			wantError(t, dialErr(t, h.Transport, h.host("web", "intruder"), patience), refused)
			h.Reset(h.host("web", "intruder"))
		}
		h.wantLogins(5, 3)
	})
	t.Run("ends for every identity at a reset that names none", func(t *testing.T) {
		h := newTwoHops(t, gate, target)
		for range 2 {
			h.connect("web", "acme")
			wantError(t, dialErr(t, h.Transport, h.host("web", "intruder"), patience), refused)
			h.Reset(inventory.Host{Name: "web"})
		}
		h.wantLogins(4, 2)
	})
	t.Run("can be turned off for a dial", func(t *testing.T) {
		h := newTwoHops(t, gate, target)
		h.connect("web", "acme")
		alone := must(h.Dial(transport.WithoutSharing(within(t, patience)), h.host("web", "acme")))
		h.connect("web", "acme")
		h.wantLogins(2, 2)
		check(t, alone.Close())
		lab.Eventually(t, "its jump connections close", func() bool { return h.outer.Stats().Open == 1 })
	})
	t.Run("a dropped identity keeps them only for its open connections", func(t *testing.T) {
		h := newTwoHops(t, gate, target)
		dropped, kept := h.connect("web", "acme"), h.connect("web", "other")
		h.DropIdentity("acme")
		output(t, dropped, "true") // as a cancel has to get through
		check(t, dropped.Close())
		lab.Eventually(t, "its jump connections close", func() bool { return h.outer.Stats().Open == 1 })
		output(t, kept, "true")
		h.connect("web", "acme")
		h.wantLogins(3, 3)
	})
}

func TestIdentitiesShareNoCachedKey(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{})
	tr, host := trusting(t, &s.Endpoint), s.Host("web")
	host.KeyFile, host.Identity = writeFile(t, "key", keyOf(&s.Endpoint).pem()), "acme"
	connect(t, tr, host)
	// Another key of the same size and time is not noticed by whoever has the file cached.
	modified := must(os.Stat(host.KeyFile)).ModTime()
	writeFile(t, host.KeyFile, newKey().pem())
	check(t, os.Chtimes(host.KeyFile, modified, modified))
	connect(t, tr, host)

	other := host
	other.Identity = "other"
	wantError(t, dialErr(t, tr, other, patience), refused)
	tr.DropIdentity("acme")
	wantError(t, dialErr(t, tr, host, patience), refused)
}
