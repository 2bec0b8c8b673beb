package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/crypto/ssh"
)

// A keySource is a key file that the settings name.
type keySource struct {
	path     string
	required bool // else a missing file is skipped, as ssh_config's are
	implied  bool // one of ssh's default names
	common   bool // given to every identity
}

// A userKey is a key that could be offered.
type userKey struct {
	name    string
	implied bool
	key     *keyFile
	cert    *ssh.Certificate
}

// An offer is a key to show to the server.
type offer struct {
	name   string
	signer ssh.Signer
	named  bool // the settings ask for this very key
}

// keysOf returns the cache of an identity's own key files.
func (t *Transport) keysOf(identity string) *keyFiles {
	keys, _ := t.identityKeys.Get(identity, func() (*keyFiles, error) { return &keyFiles{passphrases: t.passphrases}, nil })
	return keys
}

// loadKeys reads key files and the certificates beside them. The files
// that it skips are described in notes.
func (t *Transport) loadKeys(identity string, sources []keySource) (found []userKey, notes []string, err error) {
	for _, source := range sources {
		k := &t.keys
		// A pipe that is also among the common files could not be read a second time.
		if !slices.ContainsFunc(sources, func(s keySource) bool { return s.common && s.path == source.path }) {
			k = t.keysOf(identity)
		}
		key, err := k.get(source.path)
		if !source.required && errors.Is(err, fs.ErrNotExist) {
			if half, _ := k.get(source.path + ".pub"); half != nil {
				key, err = half, nil // the agent may hold the rest
			}
		}
		switch {
		case err == nil:
			id := userKey{name: source.path, implied: source.implied, key: key}
			id.cert, _ = k.certificate(source.path + "-cert.pub")
			found = append(found, id)
		case source.required || outOfResources(err):
			return nil, nil, fmt.Errorf("key file: %w", err)
		case !source.implied || !errors.Is(err, fs.ErrNotExist):
			notes = append(notes, "key file: "+err.Error())
		}
	}
	return found, notes, nil
}

func (k *keyFiles) certificate(path string) (*ssh.Certificate, error) {
	file, err := k.get(path)
	if err != nil {
		return nil, err
	}
	cert, ok := file.public.(*ssh.Certificate)
	if !ok {
		return nil, fmt.Errorf("%s is not a certificate", path)
	}
	return cert, nil
}

func signerKey(signer ssh.Signer) userKey {
	return userKey{key: &keyFile{signer.PublicKey(), func() (ssh.Signer, error) { return signer, nil }}}
}

// offers finds the keys in order: named ones, the agent's, and ssh's defaults.
// A server hangs up after a few wrong keys, so the order matters. Each step runs only
// when the keys before it have failed, since it may ask the agent or decrypt a key.
func (l *login) offers(ctx context.Context) []func() []offer {
	var steps []func() []offer
	add := func(implied bool, signer func(userKey) ssh.Signer) {
		for _, id := range l.keys {
			if id.implied == implied {
				steps = append(steps, func() []offer { return l.withCertificates(id, signer(id)) })
			}
		}
	}
	fromAgent := func(id userKey) ssh.Signer {
		if id.key.public == nil {
			return nil
		}
		keys := l.agentKeys(ctx)
		for _, wanted := range []ssh.PublicKey{id.key.public, bareKey(id.key.public)} {
			if i := slices.IndexFunc(keys, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), wanted) }); i >= 0 {
				return keys[i]
			}
		}
		return nil
	}
	usable := func(id userKey) ssh.Signer {
		signer, err := id.key.signer()
		if err == nil {
			return signer
		}
		if id.key.public != nil && isCertificate(id.key.public) && l.isNamed(bareKey(id.key.public)) {
			return nil // it is offered with its key
		}
		signer = fromAgent(id)
		if signer == nil {
			l.note("key " + id.name + " " + err.Error())
		}
		return signer
	}
	add(false, usable)
	add(true, fromAgent)
	steps = append(steps, func() (offers []offer) {
		if l.route.settings.IdentitiesOnly && len(l.keys) == 0 {
			return nil
		}
		for _, signer := range l.agentKeys(ctx) {
			if !l.route.settings.IdentitiesOnly || l.isNamed(bareKey(signer.PublicKey())) {
				offers = append(offers, l.withCertificates(userKey{name: "agent key " + fingerprint(signer.PublicKey()), implied: true}, signer)...)
			}
		}
		return offers
	})
	add(true, usable)
	return steps
}

// isNamed reports whether key is among the key files and signers.
func (l *login) isNamed(key ssh.PublicKey) bool {
	return slices.ContainsFunc(l.keys, func(id userKey) bool { return id.key.public != nil && sameKey(id.key.public, key) })
}

// withCertificates returns the offers for one key: its certificates, then itself.
func (l *login) withCertificates(id userKey, signer ssh.Signer) (offers []offer) {
	if signer == nil {
		return nil
	}
	if id.name == "" {
		id.name = "key " + fingerprint(signer.PublicKey())
	}
	for _, cert := range slices.Concat(l.certificates, []*ssh.Certificate{id.cert}) {
		if cert == nil {
			continue
		}
		if certified, err := ssh.NewCertSigner(cert, signer); err == nil {
			offers = append(offers, offer{"certificate for " + id.name, certified, !id.implied})
		}
	}
	return append(offers, offer{id.name, signer, !id.implied})
}

func (l *login) agentKeys(ctx context.Context) []ssh.Signer {
	if l.route.agent == "" || l.agentAsked {
		return l.agent
	}
	l.agentAsked = true
	defer l.await(ctx, "the agent at "+l.route.agent)()
	var err error
	l.agent, l.releaseAgent, err = agentKeys(ctx, l.route.agent, l.binding)
	if err != nil {
		l.note("agent " + l.route.agent + ": " + err.Error())
		if outOfResources(err) {
			l.local = err
		}
	}
	return l.agent
}

func fingerprint(key ssh.PublicKey) string { return ssh.FingerprintSHA256(bareKey(key)) }

// observed returns o's signer, which now reports its waits and errors to l:
// x/crypto drops them when there is more to try.
func (l *login) observed(ctx context.Context, o offer) ssh.Signer {
	allowed := l.route.algorithms.signatures(o.signer)
	if bareKey(o.signer.PublicKey()).Type() == ssh.KeyAlgoRSA && !slices.Contains(allowed, ssh.KeyAlgoRSA) {
		l.note("a server that takes only SHA-1 from RSA keys needs sshtransport.WithLegacyAlgorithms")
	}
	return observedSigner{o.signer, allowed, func(random io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
		defer l.await(ctx, "a signature by "+o.name)()
		if flexible, ok := o.signer.(ssh.AlgorithmSigner); ok {
			signature, err = flexible.SignWithAlgorithm(random, data, algorithm)
		} else {
			signature, err = o.signer.Sign(random, data)
		}
		if err != nil {
			l.note(o.name + " could not sign: " + err.Error())
		}
		return signature, err
	}}
}

type observedSigner struct {
	ssh.Signer
	allowed []string
	sign    func(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error)
}

func (s observedSigner) Algorithms() []string { return s.allowed }

func (s observedSigner) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	return s.sign(random, data, algorithm)
}
