package sshtransport

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

// algorithms are what is offered, each list in order of preference.
type algorithms ssh.Algorithms

// defaultAlgorithms is what x/crypto holds secure, with Curve25519 ahead of the
// NIST curves. Those cost several times the CPU, and dropbear aborts when
// offered host key types first that it has no key for.
func defaultAlgorithms(legacy bool) algorithms {
	a := algorithms(ssh.SupportedAlgorithms())
	a.KeyExchanges = prefer(a.KeyExchanges, ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519, ssh.KeyExchangeECDHP256)
	a.HostKeys = prefer(a.HostKeys, ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.CertAlgoED25519v01)
	if legacy {
		old := ssh.InsecureAlgorithms()
		a.KeyExchanges = slices.Concat(a.KeyExchanges, old.KeyExchanges)
		a.Ciphers = slices.Concat(a.Ciphers, []string{ssh.InsecureCipherAES128CBC, ssh.InsecureCipherTripleDESCBC})
		a.MACs = slices.Concat(a.MACs, old.MACs)
		a.HostKeys = slices.Concat(a.HostKeys, old.HostKeys)
		a.PublicKeyAuths = slices.Concat(a.PublicKeyAuths, old.PublicKeyAuths)
	}
	return a
}

// prefer returns list with those of first that it has moved to the front.
func prefer(list []string, first ...string) []string {
	ordered := make([]string, 0, len(list))
	for _, name := range slices.Concat(first, list) {
		if slices.Contains(list, name) && !slices.Contains(ordered, name) {
			ordered = append(ordered, name)
		}
	}
	return ordered
}

// configured returns a as ssh_config changes it. Naming a legacy algorithm there opts in to it.
func (a *algorithms) configured(s *sshconfig.Settings) (algorithms, error) {
	c := *a
	if s.KexAlgorithms+s.Ciphers+s.MACs+s.HostKeyAlgorithms+s.PubkeyAcceptedAlgorithms == "" {
		return c, nil
	}
	all := defaultAlgorithms(true)
	for _, list := range []struct {
		keyword   string
		written   sshconfig.Algorithms
		names     *[]string
		supported []string
	}{
		{"KexAlgorithms", s.KexAlgorithms, &c.KeyExchanges, append(all.KeyExchanges, "curve25519-sha256@libssh.org")},
		{"Ciphers", s.Ciphers, &c.Ciphers, all.Ciphers},
		{"MACs", s.MACs, &c.MACs, all.MACs},
		{"HostKeyAlgorithms", s.HostKeyAlgorithms, &c.HostKeys, all.HostKeys},
		{"PubkeyAcceptedAlgorithms", s.PubkeyAcceptedAlgorithms, &c.PublicKeyAuths, slices.Concat(all.PublicKeyAuths, all.HostKeys)},
	} {
		*list.names = list.written.Apply(*list.names, list.supported)
		if len(*list.names) == 0 {
			return c, fmt.Errorf("%s %s leaves none of the supported algorithms: %s", list.keyword, list.written, strings.Join(list.supported, ","))
		}
	}
	return c, nil
}

func (a *algorithms) config() ssh.Config {
	return ssh.Config{KeyExchanges: a.KeyExchanges, Ciphers: a.Ciphers, MACs: a.MACs}
}

// explain lists both sides' algorithms, and the option if it would help.
func (a *algorithms) explain(e *ssh.AlgorithmNegotiationError) error {
	list := func(names []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return strings.HasPrefix(name, "ext-info-") || strings.HasPrefix(name, "kex-strict-")
		}), ",")
	}
	all, usual := defaultAlgorithms(true), defaultAlgorithms(false)
	hint := ""
	for _, name := range e.RequestedAlgorithms {
		if all.has(name) && !usual.has(name) && !a.has(name) {
			hint = "; sshtransport.WithLegacyAlgorithms allows " + name
			break
		}
	}
	theirs := list(e.RequestedAlgorithms)
	return fmt.Errorf("no common algorithm for %s: the server offers %s; we offer %s%s",
		e.What, theirs[:min(len(theirs), 1000)], list(e.SupportedAlgorithms), hint)
}

func (a *algorithms) has(name string) bool {
	return slices.Contains(slices.Concat(a.KeyExchanges, a.Ciphers, a.MACs, a.HostKeys), name)
}

// signatures returns the algorithms that signer can and may sign with.
func (a *algorithms) signatures(signer ssh.Signer) []string {
	able := []string{bareKey(signer.PublicKey()).Type()}
	if multi, ok := signer.(ssh.MultiAlgorithmSigner); ok {
		able = slices.Clone(multi.Algorithms())
	} else if _, ok := signer.(ssh.AlgorithmSigner); ok && able[0] == ssh.KeyAlgoRSA {
		able = []string{ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSA}
	}
	certified := isCertificate(signer.PublicKey())
	return slices.DeleteFunc(able, func(name string) bool {
		return !slices.Contains(a.PublicKeyAuths, name) && (!certified || !slices.Contains(a.PublicKeyAuths, name+"-cert-v01@openssh.com"))
	})
}
