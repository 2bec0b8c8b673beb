package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// The servers offer nothing else, so every contender uses the same.
const (
	keyExchange = ssh.KeyExchangeCurve25519
	cipher      = ssh.CipherAES128GCM
	hostKeyType = ssh.KeyAlgoED25519
)

// distant is the round trip of the cases that are not on loopback.
const distant = 40 * time.Millisecond

// A rig holds one case's servers, proxies and files. Like a test's helpers, its
// methods return no errors: the first failure ends [rig.try].
type rig struct{ cleanups []func() }

type rigFailure struct{ error }

func newRig() *rig { return new(rig) }

// try calls stage, and returns the failure that ended it early, if any.
func (r *rig) try(stage func()) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case rigFailure:
			err = failure.error
		default:
			panic(failure)
		}
	}()
	stage()
	return nil
}

func (r *rig) check(err error) {
	if errors.Is(err, lab.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", errLeftOut, err)
	}
	if err != nil {
		panic(rigFailure{err})
	}
}

func (r *rig) cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *rig) close() {
	for _, f := range slices.Backward(r.cleanups) {
		f()
	}
}

// dir returns a new directory. Its path is short enough to hold sockets.
func (r *rig) dir() string {
	dir, err := os.MkdirTemp("", "bench")
	r.check(err)
	r.cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// file writes a file in dir, and returns its path.
func (r *rig) file(dir, name, content string) string {
	path := filepath.Join(dir, name)
	r.check(os.MkdirAll(filepath.Dir(path), 0o755))
	r.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// server starts a real sshd that stands for so many hosts, each with an address.
func (r *rig) server(hosts int, o lab.Options) *lab.Server {
	for i := 1; i < hosts; i++ {
		o.Addresses = append(o.Addresses, fmt.Sprintf("127.1.%d.%d", i/250, i%250+1))
	}
	o.HostKeys = []string{hostKeyType}
	// Sixteen hosts share a daemon, and so its limit on handshakes.
	o.Config = append(o.Config, "KexAlgorithms "+keyExchange, "Ciphers "+cipher, "MaxStartups 160")
	s, err := lab.NewServer(o)
	r.check(err)
	r.cleanup(func() { s.Close() })
	return s
}

func (r *rig) scripted(script lab.Script) *lab.Scripted {
	script.HostKeys = []string{hostKeyType}
	script.Algorithms = ssh.Config{KeyExchanges: []string{keyExchange}, Ciphers: []string{cipher}}
	s, err := lab.NewScripted(script)
	r.check(err)
	r.cleanup(s.Close)
	return s
}

func (r *rig) proxy(target string, roundTrip time.Duration) *lab.Proxy {
	p, err := lab.NewProxy(target)
	r.check(err)
	r.cleanup(p.Close)
	p.SetRoundTrip(roundTrip)
	return p
}

// site describes the server e, as reached at addrs.
func (r *rig) site(e *lab.Endpoint, addrs ...string) site {
	return r.reroute(site{User: e.User, KeyFile: e.KeyFile, HostKey: e.HostKeys[0].Marshal()}, addrs...)
}

// reroute returns s as reached at other addresses.
func (r *rig) reroute(s site, addrs ...string) site {
	key, err := ssh.ParsePublicKey(s.HostKey)
	r.check(err)
	s.Addrs = nil
	var known []string
	for _, addr := range addrs {
		s.Addrs = append(s.Addrs, netip.MustParseAddrPort(addr))
		known = append(known, knownhosts.Line([]string{addr}, key))
	}
	s.KnownHosts = r.file(r.dir(), "known_hosts", lines(known...))
	return s
}

// oneHost starts a real host at the given distance, or with no proxy if that is zero.
func (r *rig) oneHost(roundTrip time.Duration) (*lab.Server, site) {
	s := r.server(1, lab.Options{})
	if roundTrip == 0 {
		return s, r.site(&s.Endpoint, s.Addr())
	}
	return s, r.site(&s.Endpoint, r.proxy(s.Addr(), roundTrip).Addr())
}

func (r *rig) manyHosts(n int) site {
	s := r.server(n, lab.Options{})
	return r.site(&s.Endpoint, s.Addrs()...)
}

// eventually waits up to limit until done returns true, and reports whether it did.
func eventually(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
