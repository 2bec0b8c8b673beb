package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/transport"
)

// A trust decides on one server's key, by the first of pins, verify and policy that is set.
type trust struct {
	server     Server
	algorithms []string // the host key algorithms to offer
	pins       []ssh.PublicKey
	verify     func(context.Context, Server, ssh.PublicKey) error
	policy     policy
	store      *hostkeys.Store
	name       string
	port       int
}

func (t *Transport) trust(ctx context.Context, r *route) (*trust, *transport.Error) {
	s := r.settings
	tr := &trust{
		server: r.server(), algorithms: r.algorithms.HostKeys, pins: t.pinned[r.host.Name], verify: t.hostKeyCheck.Verify,
		policy: t.policyFor(s), name: s.HostName, port: s.Port,
	}
	if tr.pins != nil {
		var types []string
		for _, pin := range tr.pins {
			types = append(types, bareKey(pin).Type())
		}
		tr.preferTypes(types)
		return tr, nil
	}
	if tr.verify != nil {
		return tr, tr.askKeyTypes(ctx, t.hostKeyCheck.KeyTypes, r.via())
	}
	if tr.policy == policyInsecure {
		return tr, nil
	}
	if s.HostKeyAlias != "" {
		tr.name, tr.port = s.HostKeyAlias, 0
	}
	opts := hostkeys.Options{Files: t.knownFiles(s), RevokedKeys: s.RevokedHostKeys, Hash: s.HashKnownHosts, MinRSABits: s.RequiredRSASize}
	if s.CASignatureAlgorithms != "" {
		allowed := s.CASignatureAlgorithms.Apply(ssh.SupportedAlgorithms().PublicKeyAuths, ssh.InsecureAlgorithms().PublicKeyAuths)
		opts.CAAlgorithms = append([]string{}, allowed...) // nil would allow the defaults
	}
	if s.KnownHostsCommand != "" {
		opts.Command = t.knownHostsCommand(ctx, s)
	}
	tr.store = t.known.Store(opts)
	var err error
	if tr.algorithms, err = tr.store.Algorithms(tr.name, tr.port, tr.algorithms); err != nil {
		return nil, resolveError(ctx, err)
	}
	return tr, nil
}

// preferTypes moves the algorithms for these types of key to the front.
func (tr *trust) preferTypes(types []string) {
	keyType := strings.NewReplacer(ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSA).Replace
	known := slices.DeleteFunc(slices.Clone(tr.algorithms), func(algorithm string) bool { return !slices.Contains(types, keyType(algorithm)) })
	tr.algorithms = prefer(tr.algorithms, known...)
}

func (tr *trust) askKeyTypes(ctx context.Context, keyTypes func(context.Context, Server) ([]string, error), via string) *transport.Error {
	if keyTypes == nil {
		return nil
	}
	transport.Enter(ctx, transport.PhaseHandshake, via)
	types, err := keyTypes(ctx, tr.server)
	switch {
	case ctx.Err() != nil:
		return interruptedAt(ctx, transport.PhaseHandshake, "the types of the host's keys")
	case err != nil:
		return notStarted(transport.ErrHostKey, transport.PhaseHandshake, fmt.Errorf("fetching the types of the host's keys: %w", err))
	}
	tr.preferTypes(types)
	return nil
}

func (t *Transport) policyFor(s *sshconfig.Settings) policy {
	ip, _ := netip.ParseAddr(s.HostName)
	switch {
	case t.policy != policyUnset:
		return t.policy
	case s.NoHostAuthenticationForLocalhost && s.HostKeyAlias == "" && s.ProxyJump == "" && s.ProxyCommand == "" &&
		(ip.IsLoopback() || s.HostName == "localhost"):
		return policyInsecure
	case s.StrictHostKeyChecking == sshconfig.CheckAcceptNew:
		return policyAcceptNew
	case s.StrictHostKeyChecking == sshconfig.CheckOff:
		return policyLax
	}
	return policyStrict
}

// knownFiles lists the known_hosts files, first the one that new keys go to.
func (t *Transport) knownFiles(s *sshconfig.Settings) []string {
	user, global := s.UserKnownHostsFiles, s.GlobalKnownHostsFiles
	if t.policy != policyUnset && slices.Equal(user, []string{os.DevNull}) {
		user = nil // that is the other half of StrictHostKeyChecking no, which is overruled
	}
	if t.knownHosts != nil {
		if at, _ := s.Origin("UserKnownHostsFile"); user != nil && at == (sshconfig.Position{}) {
			return user // from the host's own SSHArgs
		}
		var files []string
		for _, path := range t.knownHosts {
			if path != none {
				files = append(files, t.expandHome(path))
			}
		}
		return files
	}
	if t.userDefaults && user == nil && t.home != "" {
		user = []string{filepath.Join(t.home, ".ssh", "known_hosts"), filepath.Join(t.home, ".ssh", "known_hosts2")}
	}
	if t.userDefaults && global == nil && t.systemDir != "" {
		global = []string{filepath.Join(t.systemDir, "ssh_known_hosts"), filepath.Join(t.systemDir, "ssh_known_hosts2")}
	}
	return slices.Concat(user, global)
}

// check returns an error if key is refused. A key that is let through though it
// has changed is not trusted.
func (tr *trust) check(ctx context.Context, key ssh.PublicKey) (trusted bool, _ *transport.Error) {
	var reason HostKeyReason
	var err, panicked error
	switch {
	case tr.pins != nil:
		trusted, reason, err = true, HostKeyChanged, tr.checkPins(key)
	case tr.verify != nil:
		trusted, reason = true, HostKeyRejected
		func() {
			defer recovered(&panicked) // this is x/crypto's goroutine
			err = tr.verify(ctx, tr.server, key)
		}()
	default:
		trusted, err = tr.checkKnownHosts(ctx, key)
		reason = reasonOf(err)
	}
	switch {
	case panicked != nil:
		return false, notStarted(transport.ErrLocal, transport.PhaseHandshake, panicked)
	case ctx.Err() != nil:
		return false, abort.Error(ctx, transport.PhaseHandshake, transport.NotStarted)
	case err == nil:
		return trusted, nil
	case reason != "":
		err = &HostKeyError{Server: tr.server, Key: key, Reason: reason, Err: err}
	}
	return false, notStarted(transport.ErrHostKey, transport.PhaseHandshake, err)
}

// reasonOf returns "" for an error that is no verdict on the key, such as an unreadable file.
func reasonOf(err error) HostKeyReason {
	switch {
	case errors.Is(err, hostkeys.ErrUnknown):
		return HostKeyUnknown
	case errors.Is(err, hostkeys.ErrChanged):
		return HostKeyChanged
	case errors.Is(err, hostkeys.ErrRevoked):
		return HostKeyRevoked
	case errors.Is(err, hostkeys.ErrBadCertificate), errors.Is(err, hostkeys.ErrWeakKey):
		return HostKeyInvalid
	}
	return ""
}

func (tr *trust) checkKnownHosts(ctx context.Context, key ssh.PublicKey) (trusted bool, err error) {
	if tr.policy == policyInsecure {
		return true, nil
	}
	if tr.policy == policyAcceptNew {
		return true, tr.store.Accept(ctx, tr.name, tr.port, key)
	}
	err = tr.store.Check(tr.name, tr.port, key)
	switch unknown := errors.Is(err, hostkeys.ErrUnknown); {
	case tr.policy == policyLax && unknown:
		// ssh goes on whether or not it can record the key.
		return !errors.Is(tr.store.Accept(ctx, tr.name, tr.port, key), hostkeys.ErrChanged), nil
	case tr.policy == policyLax && errors.Is(err, hostkeys.ErrChanged):
		return false, nil
	case unknown:
		return false, fmt.Errorf("%w; add it, or accept new hosts (sshtransport.WithAcceptNewHostKeys)", err)
	}
	return true, err
}

func (tr *trust) checkPins(key ssh.PublicKey) error {
	pinned := make([]string, len(tr.pins))
	for i, pin := range tr.pins {
		if sameKey(bareKey(pin), bareKey(key)) {
			return nil
		}
		pinned[i] = fingerprint(pin)
	}
	return fmt.Errorf("host key %s %s is not among those pinned: %s (sshtransport.WithPinnedKeys)",
		bareKey(key).Type(), fingerprint(key), strings.Join(pinned, ", "))
}
