package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

type requestKey struct{}

func hostKeyError(t *testing.T, err error) *HostKeyError {
	t.Helper()
	wantError(t, err, distrusted)
	refusal, ok := errors.AsType[*HostKeyError](err)
	if !ok {
		t.Fatalf("%v holds no HostKeyError", err)
	}
	return refusal
}

func TestTrustInADatabase(t *testing.T) {
	gate := lab.Start(t, lab.Options{})
	target := lab.Start(t, lab.Options{HostKeys: []string{ssh.KeyAlgoED25519, ssh.KeyAlgoRSA}})
	errNotOnRecord := errors.New("not on record")
	var mu sync.Mutex
	var asked []string
	database := map[string]ssh.PublicKey{}
	tr := newTransport(t, withConfig(t, "StrictHostKeyChecking no\n%s", hostBlock("gate", &gate.Endpoint, gate.Addr())),
		WithKnownHosts(gate.KnownHosts(t)), WithHostKeyCheck(HostKeyCheck{
			Verify: func(ctx context.Context, s Server, key ssh.PublicKey) error {
				mu.Lock()
				defer mu.Unlock()
				asked = append(asked, fmt.Sprint(ctx.Value(requestKey{}), " ", s.Host.Identity, " ", s.Host, " ", s.Address, " ", s.Jump, " ", s.Via, " ", s.Target))
				if known := database[s.Host.Name]; known == nil || !sameKey(known, key) {
					return errNotOnRecord
				}
				return nil
			},
			KeyTypes: func(_ context.Context, s Server) ([]string, error) {
				mu.Lock()
				defer mu.Unlock()
				if known := database[s.Host.Name]; known != nil {
					return []string{known.Type()}, nil
				}
				return nil, nil
			},
		}))
	host := behind("gate", target.Host("web"))
	host.Identity = "acme"
	dial := func() error {
		c, err := tr.Dial(context.WithValue(within(t, patience), requestKey{}, "request-1"), host)
		if err == nil {
			return c.Close()
		}
		return err
	}

	err := dial()
	refusal := hostKeyError(t, err)
	if !errors.Is(err, errNotOnRecord) || refusal.Reason != HostKeyRejected || !refusal.Server.Jump || refusal.Fingerprint() != ssh.FingerprintSHA256(gate.HostKeys[0]) {
		t.Errorf("got %+v", *refusal)
	}
	wantVia(t, wantError(t, err, distrusted, refusal.Fingerprint(), "not on record"), "gate", true)
	database["gate"] = refusal.Key
	if refusal = hostKeyError(t, dial()); refusal.Server.Jump || !sameKey(refusal.Key, target.HostKeys[0]) {
		t.Errorf("got %+v", *refusal)
	}
	database["web"] = target.HostKeys[1] // not the type that comes first by default
	check(t, dial())
	want := []string{"request-1 acme gate " + gate.Addr() + " true  web", "request-1 acme web " + target.Addr() + " false gate web"}
	if got := slices.Compact(asked); !slices.Equal(got, want) {
		t.Errorf("asked %q, want %q", got, want)
	}
}

func TestAHostKeyCheckThatMisbehaves(t *testing.T) {
	t.Parallel()
	s := lab.StartScripted(t, lab.Script{})
	dial := func(verify func(context.Context) error, types error, limit time.Duration) error {
		return dialErr(t, newTransport(t, WithHostKeyCheck(HostKeyCheck{
			Verify:   func(ctx context.Context, _ Server, _ ssh.PublicKey) error { return verify(ctx) },
			KeyTypes: func(context.Context, Server) ([]string, error) { return nil, types },
		})), s.Host("web"), limit)
	}
	wantError(t, dial(nil, errors.New("the database is down"), patience), distrusted, "the database is down")
	if n := s.Connections(); n > 0 {
		t.Errorf("%d connections", n)
	}
	wantError(t, dial(func(context.Context) error { panic("oops") }, nil, patience), "local/handshake/not-started", "panic: oops")
	wantError(t, dial(func(ctx context.Context) error { <-ctx.Done(); return nil }, nil, 4*brief), "timeout/handshake/not-started", "the check of the host key")
	free := make(chan struct{})
	defer close(free)
	wantError(t, dial(func(context.Context) error { <-free; return nil }, nil, 4*brief), "timeout/handshake/not-started")

	_, err := New(WithHostKeyCheck(HostKeyCheck{}))
	wantError(t, err, "config//not-started", "Verify")
}

func TestEveryRefusalOfAKeyIsAHostKeyError(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{HostKeys: []string{ssh.KeyAlgoRSA}})
	known := func(lines string) Option { return WithKnownHosts(writeFile(t, "known_hosts", lines)) }
	acceptAll := WithHostKeyCheck(HostKeyCheck{Verify: func(context.Context, Server, ssh.PublicKey) error { return nil }})
	for _, tt := range []struct {
		want HostKeyReason
		opts []Option
	}{
		{HostKeyUnknown, nil},
		{HostKeyChanged, []Option{known("* " + publicLine(newKey().PublicKey()))}},
		{HostKeyChanged, []Option{WithPinnedKeys("web", newKey().PublicKey()), acceptAll}},
		{HostKeyRevoked, []Option{known("@revoked * " + publicLine(s.HostKeys[0])), WithAcceptNewHostKeys()}},
		{HostKeyInvalid, []Option{withConfig(t, "RequiredRSASize 4096")}},
	} {
		refusal := hostKeyError(t, dialErr(t, newTransport(t, tt.opts...), s.Host("web"), patience))
		if refusal.Reason != tt.want || !sameKey(refusal.Key, s.HostKeys[0]) || refusal.Server.Address != s.Addr() {
			t.Errorf("got %+v, want %s", *refusal, tt.want)
		}
	}
}
