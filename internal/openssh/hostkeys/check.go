package hostkeys

import (
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
)

const minRSABits = 1024

// Check returns nil if key belongs to the host, one of the Err values if it is
// refused, and another error if a file cannot be read.
//
// As in ssh, a certificate that no authority vouches for counts as the key
// inside it, and a host unknown under [host]:port may show the key known for host.
func (s *Store) Check(host string, port int, key ssh.PublicKey) error {
	_, err := s.check(host, port, key)
	return err
}

func (s *Store) check(host string, port int, key ssh.PublicKey) (hostEntries, error) {
	name, bare := entryName(host, port), entryName(host, 0)
	if bits, least := rsaBits(plainKey(key)), max(s.opts.MinRSABits, minRSABits); bits != 0 && bits < least {
		return hostEntries{}, refuse(ErrWeakKey, name, key, nil, fmt.Sprintf("it has %d bits, and %d are required", bits, least))
	}
	k, err := s.lookup(name, key)
	if err != nil {
		return k, err
	}
	err = s.verify(k, name, bare, key)
	if name == bare || !errors.Is(err, ErrUnknown) {
		return k, err
	}
	portless, lookupErr := s.lookup(bare, key)
	if lookupErr != nil {
		return k, lookupErr
	}
	// A different key for port 22 does not mean that this one has changed.
	if other := s.verify(portless, name, bare, key); !errors.Is(other, ErrChanged) && !errors.Is(other, ErrUnknown) {
		return k, other
	}
	return k, err
}

func (s *Store) verify(k hostEntries, name, principal string, key ssh.PublicKey) error {
	cert, _ := key.(*ssh.Certificate)
	if e := findKey(k.revoked, plainKey(key)); e != nil {
		return refuse(ErrRevoked, name, key, e, "")
	}
	for _, e := range k.krls {
		if what := e.krl.revokes(key); what != "" {
			return refuse(ErrRevoked, name, key, nil, e.file+" revokes "+what)
		}
	}
	var certErr error
	if cert != nil {
		if e := findKey(k.revoked, cert.SignatureKey); e != nil {
			return refuse(ErrRevoked, name, key, e, "that is the authority that signed its certificate")
		}
		if e := findKey(k.authorities, cert.SignatureKey); e != nil {
			problem := s.certificateProblem(cert, principal)
			if problem == "" {
				return nil
			}
			certErr = refuse(ErrBadCertificate, name, key, e, problem)
		}
	}
	switch key = plainKey(key); {
	case findKey(k.keys, key) != nil:
		return nil
	case certErr != nil:
		return certErr
	case len(k.keys) > 0:
		sameType := slices.IndexFunc(k.keys, func(e *entry) bool { return e.key.Type() == key.Type() })
		return refuse(ErrChanged, name, key, k.keys[max(sameType, 0)], "")
	}
	return refuse(ErrUnknown, name, key, nil, s.describeSearch(k, cert))
}

func findKey(entries []*entry, key ssh.PublicKey) *entry {
	if i := slices.IndexFunc(entries, func(e *entry) bool { return e.holds(key) }); i >= 0 {
		return entries[i]
	}
	return nil
}

// certificateProblem says what is wrong with a certificate from a trusted authority, if anything.
func (s *Store) certificateProblem(cert *ssh.Certificate, host string) string {
	signature := cert.Signature.Format
	allowed := slices.Contains(s.opts.CAAlgorithms, signature) ||
		s.opts.CAAlgorithms == nil && signature != ssh.KeyAlgoRSA && signature != "ssh-dss"
	principal := slices.IndexFunc(cert.ValidPrincipals, func(p string) bool { return sshpattern.Match(host, p) })
	now := uint64(max(time.Now().Unix(), 0))
	switch {
	case cert.CertType != ssh.HostCert:
		return "it is not a host certificate"
	case !allowed:
		return fmt.Sprintf("it is signed with %.64q, which CASignatureAlgorithms does not allow", signature)
	case principal < 0:
		return fmt.Sprintf("it is for %.64q, not %q", cert.ValidPrincipals[:min(len(cert.ValidPrincipals), 8)], host)
	case now < cert.ValidAfter:
		return "it is not valid before " + timestamp(cert.ValidAfter)
	case now >= cert.ValidBefore:
		return "it expired at " + timestamp(cert.ValidBefore)
	}
	if err := new(ssh.CertChecker).CheckCert(cert.ValidPrincipals[principal], cert); err != nil {
		return strings.TrimPrefix(err.Error(), "ssh: ")
	}
	return ""
}

func timestamp(seconds uint64) string {
	const lastYear = 253402300799 // the end of 9999
	return time.Unix(int64(min(seconds, lastYear)), 0).UTC().Format(time.RFC3339)
}

func rsaBits(key ssh.PublicKey) int {
	if key, ok := key.(ssh.CryptoPublicKey); ok {
		if key, ok := key.CryptoPublicKey().(*rsa.PublicKey); ok {
			return key.N.BitLen()
		}
	}
	return 0
}

func (s *Store) describeSearch(k hostEntries, cert *ssh.Certificate) string {
	sources := s.opts.Files
	if s.opts.Command != nil {
		sources = append(slices.Clip(sources), commandSource)
	}
	notes := []string{"searched " + cmp.Or(strings.Join(sources, ", "), "no files")}
	if cert != nil {
		notes = append(notes, "its certificate's authority "+ssh.FingerprintSHA256(cert.SignatureKey)+" is not trusted for it")
	}
	if k.denied != nil {
		notes = append(notes, k.denied.Error())
	}
	for _, line := range k.skipped[:min(len(k.skipped), maxNotes)] {
		notes = append(notes, "skipped "+line)
	}
	return strings.Join(notes, "; ")
}

// refuse words a refusal. matched is the line that decided, if one did.
func refuse(reason error, name string, key ssh.PublicKey, matched *entry, detail string) error {
	describe := func(key ssh.PublicKey) string {
		return plainKey(key).Type() + " " + ssh.FingerprintSHA256(plainKey(key))
	}
	text := name + " showed " + describe(key)
	if matched != nil {
		text += fmt.Sprintf("; %s:%d has %s", matched.file, matched.line, describe(matched.key))
	}
	if detail != "" {
		text += "; " + detail
	}
	return fmt.Errorf("%w: %s", reason, text)
}
