package sshtransport

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/transport"
)

const (
	// refusalLifetime is well above the 5 s that OpenSSH charges an address for a failed
	// login, so that those charges never add up to a ban.
	refusalLifetime = 30 * time.Second
	// banThreshold is how many failed logins it takes, by default, for OpenSSH to ban an address.
	banThreshold = 3
)

// errNotAllowed is for OpenSSH's "Not allowed at this time", which has both meanings.
var errNotAllowed = fmt.Errorf("%w, or has banned this address for failed logins (PerSourcePenalties)", transport.ErrBusy)

// bannedError is errNotAllowed after logins of our own have failed. It still matches
// [transport.ErrBusy]: a ban passes, and attempts meanwhile do not lengthen it.
type bannedError struct{}

func (bannedError) Error() string {
	return "the server has probably banned this address for its failed logins (PerSourcePenalties)"
}

func (bannedError) Unwrap() error { return transport.ErrBusy }

// refusals remembers the handshakes that ended with no login. Without it a jump host
// would get one for each host behind it, and ban this machine.
type refusals struct {
	jumps    recent[refusalKey, refusal]
	failures recent[string, int] // by endpoint
}

type refusalKey struct {
	identity, chain string
	credentials     [sha256.Size]byte
}

// A refusal is a jump host's of our login, or ours of its key.
type refusal struct {
	login   *transport.Error
	hostKey ssh.PublicKey
}

// record notes how h failed.
func (rs *refusals) record(h *handshake, err *transport.Error) {
	var r refusal
	switch err.Kind {
	case transport.ErrAuth:
		r.login = at(err, err.Phase, err.Effect)
	case transport.ErrHostKey:
		r.hostKey = h.presentedKey()
	default:
		return
	}
	rs.failures.update(h.route.endpoint(), func(n int) int { return n + 1 })
	if h.route.name != "" {
		rs.jumps.update(refusalKey{h.route.host.Identity, h.route.chain, h.credentials}, func(refusal) refusal { return r })
	}
}

// recall returns the error that h would end with, if a recent handshake tells.
// A host key is checked again, so trust that was added since counts at once.
func (rs *refusals) recall(ctx context.Context, h *handshake) *transport.Error {
	r := rs.jumps.get(refusalKey{h.route.host.Identity, h.route.chain, h.credentials})
	switch {
	case r.login != nil:
		return at(r.login, r.login.Phase, r.login.Effect)
	case r.hostKey != nil:
		transport.Enter(ctx, transport.PhaseHandshake, h.route.via())
		_, err := h.trust.check(ctx, r.hostKey)
		return err
	}
	return nil
}

// notAllowed says why r's server turned a connection away.
func (rs *refusals) notAllowed(r *route) error {
	if rs.failures.get(r.endpoint()) >= banThreshold {
		return bannedError{}
	}
	return errNotAllowed
}

// A recent is a map whose entries last for refusalLifetime after their last update.
type recent[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]recentEntry[V]
	swept   time.Time
}

type recentEntry[V any] struct {
	value   V
	expires time.Time
}

func (m *recent[K, V]) get(key K) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries[key].current()
}

func (m *recent[K, V]) deleteFunc(del func(K) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(key K, _ recentEntry[V]) bool { return del(key) })
}

func (e recentEntry[V]) current() (value V) {
	if time.Now().Before(e.expires) {
		return e.value
	}
	return value
}

func (m *recent[K, V]) update(key K, change func(V) V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.entries == nil {
		m.entries = map[K]recentEntry[V]{}
	}
	if now.Sub(m.swept) > refusalLifetime {
		maps.DeleteFunc(m.entries, func(_ K, e recentEntry[V]) bool { return now.After(e.expires) })
		m.swept = now
	}
	m.entries[key] = recentEntry[V]{change(m.entries[key].current()), now.Add(refusalLifetime)}
}
