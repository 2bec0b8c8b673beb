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

	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/transport"
)

// A trust decides on one host's key.
type trust struct {
	algorithms []string // the host key algorithms to offer
	policy     policy
	pins       []ssh.PublicKey
	store      *hostkeys.Store
	name       string
	port       int
}

func (t *Transport) trust(ctx context.Context, r *route) (*trust, *transport.Error) {
	s := r.settings
	tr := &trust{algorithms: r.algorithms.HostKeys, policy: t.policyFor(s), pins: t.pinned[r.host.Name], name: s.HostName, port: s.Port}
	if tr.pins != nil {
		pinned := slices.DeleteFunc(slices.Clone(tr.algorithms), func(algorithm string) bool {
			if algorithm == ssh.KeyAlgoRSASHA256 || algorithm == ssh.KeyAlgoRSASHA512 {
				algorithm = ssh.KeyAlgoRSA
			}
			return !slices.ContainsFunc(tr.pins, func(pin ssh.PublicKey) bool { return bareKey(pin).Type() == algorithm })
		})
		tr.algorithms = prefer(tr.algorithms, pinned...)
		return tr, nil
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
func (tr *trust) check(ctx context.Context, key ssh.PublicKey) (trusted bool, err error) {
	switch {
	case tr.pins != nil:
		return true, tr.checkPins(key)
	case tr.policy == policyInsecure:
		return true, nil
	case tr.policy == policyAcceptNew:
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
