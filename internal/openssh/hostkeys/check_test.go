package hostkeys_test

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
)

func TestCheck(t *testing.T) {
	key, other := newKey(), newKey()
	future := "h ssh-future " + base64.StdEncoding.EncodeToString(ssh.Marshal(struct{ Type, Key string }{"ssh-future", "k"}))
	utf16 := "\xfe\xff" + strings.TrimSuffix(strings.ReplaceAll(line("h", key), "", "\x00"), "\x00")
	for name, tt := range map[string]struct {
		text string
		port int
		want error
	}{
		"one of several names":       {line("a,H,b", key), 22, nil},
		"one of several keys":        {line("h", other) + line("h", key), 0, nil},
		"hashed":                     {line(knownhosts.HashHostname("h"), key), 22, nil},
		"hashed with a port":         {line(knownhosts.HashHostname("[h]:2"), key), 2, nil},
		"pattern":                    {line("?", key), 22, nil},
		"negated":                    {line("*,!h", key), 22, hostkeys.ErrUnknown},
		"other port only":            {line("[h]:2", key), 22, hostkeys.ErrUnknown},
		"same key without the port":  {line("h", key), 2, nil},
		"other key without the port": {line("h", other), 2, hostkeys.ErrUnknown},
		"changed on its port":        {line("h", key) + line("[h]:2", other), 2, hostkeys.ErrChanged},
		"changed type":               {line("h", ecSigner().PublicKey()), 22, hostkeys.ErrChanged},
		"known by a newer type":      {future, 22, hostkeys.ErrChanged},
		"revoked though listed":      {line("h", key) + line("@revoked *", key), 22, hostkeys.ErrRevoked},
		"revoked without the port":   {line("@revoked h", key), 2, hostkeys.ErrRevoked},
		"another key revoked":        {line("@revoked h", other), 22, hostkeys.ErrUnknown},
		"an authority is no key":     {line("@cert-authority h", key), 22, hostkeys.ErrUnknown},
		"commented out":              {line(" #h,h", key), 22, hostkeys.ErrUnknown},
		"after bad lines":            {"x\n\x00\x00\n|1|a|b c d\n" + line("h", key), 22, nil},
		"BOM, tabs and CRLF":         {"\ufeff" + strings.NewReplacer(" ", "\t", "\n", " note\r\n").Replace(line("h", key)), 22, nil},
		"CR alone":                   {"# note\r" + line("h", key), 22, nil},
		"UTF-16":                     {utf16, 22, nil},
	} {
		t.Run(name, func(t *testing.T) {
			want(t, store("missing", tempFile(t, tt.text)).Check("H", tt.port, key), tt.want)
		})
	}
}

func TestErrorsSayWhereAndWhichKeys(t *testing.T) {
	key, old := newKey(), newKey()
	path := tempFile(t, line("h", ecSigner().PublicKey()), "# note\n", line("h", old), "new ssh-ed25519 AAAA\n", "@oops a b c\n")
	shown := "ssh-ed25519 " + ssh.FingerprintSHA256(key)
	want(t, store(path).Check("h", 22, key), hostkeys.ErrChanged, "h showed "+shown+"; "+path+":3 has ssh-ed25519 "+ssh.FingerprintSHA256(old))
	want(t, store(path).Check("new", 22, key), hostkeys.ErrUnknown, shown, path+":4: malformed key", path+":5: unknown marker")
	mentions(t, store(t.TempDir()).Check("h", 22, key), "it is a directory")
}

func TestCertificates(t *testing.T) {
	ca, key := edSigner(), newKey()
	trust := line("@cert-authority *", ca.PublicKey())
	s := store(tempFile(t, trust))
	for fault, change := range map[string]func(*ssh.Certificate){
		`for ["x"], not "h"`:     func(c *ssh.Certificate) { c.ValidPrincipals = []string{"x"} },
		"expired at 1970":        func(c *ssh.Certificate) { c.ValidBefore = 1 },
		"not valid before 9999":  func(c *ssh.Certificate) { c.ValidAfter = 1 << 63 },
		"not a host certificate": func(c *ssh.Certificate) { c.CertType = ssh.UserCert },
		"critical option":        func(c *ssh.Certificate) { c.CriticalOptions = map[string]string{"x": ""} },
	} {
		want(t, s.Accept(t.Context(), "h", 22, certify(ca, key, change)), hostkeys.ErrBadCertificate, fault, "known_hosts:1")
	}
	good, forged := certify(ca, key, nil), certify(ca, key, nil)
	forged.Key = newKey()
	want(t, s.Check("h", 22, forged), hostkeys.ErrBadCertificate, "signature")
	forged.ValidPrincipals = nil
	want(t, s.Check("h", 22, forged), hostkeys.ErrBadCertificate, `for [], not "h"`)
	want(t, s.Check("h", 2222, good), nil)
	want(t, s.Check("a.test", 22, certify(ca, key, func(c *ssh.Certificate) { c.ValidPrincipals = []string{"*.test"} })), nil)
	want(t, s.Check("h", 22, certify(edSigner(), key, nil)), hostkeys.ErrUnknown, "is not trusted")
	want(t, store(tempFile(t, line("h", key))).Check("h", 22, good), nil)
	want(t, store(tempFile(t, trust, line("@revoked *", key))).Check("h", 22, good), hostkeys.ErrRevoked)
	want(t, store(tempFile(t, trust, line("@revoked *", ca.PublicKey()))).Check("h", 22, good), hostkeys.ErrRevoked)
}

func TestWeakKeysAndSignatures(t *testing.T) {
	rsa := rsaSigner()
	sha1 := must(ssh.NewSignerWithAlgorithms(rsa.(ssh.AlgorithmSigner), []string{ssh.KeyAlgoRSA}))
	cert := certify(sha1, newKey(), nil)
	files := []string{tempFile(t, line("@cert-authority h", rsa.PublicKey()), line("r", rsa.PublicKey()))}
	lenient := new(hostkeys.Cache).Store(hostkeys.Options{Files: files, CAAlgorithms: []string{ssh.KeyAlgoRSA}})
	strict := new(hostkeys.Cache).Store(hostkeys.Options{Files: files, MinRSABits: 2048})
	want(t, lenient.Check("h", 22, cert), nil)
	want(t, strict.Check("h", 22, cert), hostkeys.ErrBadCertificate, "CASignatureAlgorithms")
	want(t, lenient.Check("r", 22, rsa.PublicKey()), nil)
	want(t, strict.Check("r", 22, rsa.PublicKey()), hostkeys.ErrWeakKey, "1024 bits")
}

func TestRevokedKeyFiles(t *testing.T) {
	key := newKey()
	check := func(revoked string) error {
		opts := hostkeys.Options{Files: []string{tempFile(t, line("h", key))}, RevokedKeys: []string{revoked}}
		return new(hostkeys.Cache).Store(opts).Check("h", 22, key)
	}
	want(t, check(tempFile(t, line("", newKey()))), nil)
	want(t, check(tempFile(t, "# gone\n", line("", key))), hostkeys.ErrRevoked, "known_hosts:2")
	want(t, check("missing"), fs.ErrNotExist)
	mentions(t, check(tempFile(t, "ssh-ed25519 AAAA\n")), "known_hosts:1: malformed key")
	mentions(t, check(tempFile(t, "SSHKRL\n\x00")), "revocation list is cut short")
}

// A server with every kind of key must be verified by whichever one is known.
func TestTheOfferFollowsWhatIsKnown(t *testing.T) {
	ca, certified := edSigner(), ecSigner()
	signers := []ssh.Signer{edSigner(), ecSigner(), rsaSigner(), must(ssh.NewCertSigner(certify(ca, certified.PublicKey(), nil), certified))}
	server := &ssh.ServerConfig{NoClientAuth: true}
	for _, signer := range signers {
		server.AddHostKey(signer)
	}
	for text, reason := range map[string]error{
		line("h", signers[0].PublicKey()):         nil,
		line("h", signers[1].PublicKey()):         nil,
		line("[h]:2", signers[2].PublicKey()):     nil,
		line("@cert-authority h", ca.PublicKey()): nil,
		line("[h]:2", newKey()):                   hostkeys.ErrChanged,
	} {
		s := store(tempFile(t, text))
		allowed := ssh.SupportedAlgorithms().HostKeys
		offer := must(s.Algorithms("h", 2, allowed))
		if !slices.Equal(slices.Sorted(slices.Values(offer)), slices.Sorted(slices.Values(allowed))) {
			t.Errorf("offer %q", offer)
		}
		want(t, handshake(server, &ssh.ClientConfig{
			HostKeyAlgorithms: offer,
			HostKeyCallback:   func(_ string, _ net.Addr, key ssh.PublicKey) error { return s.Check("h", 2, key) },
		}), reason)
	}
	offer := must(store(tempFile(t, line("h", signers[2].PublicKey()))).Algorithms("h", 22, []string{"ssh-ed25519", "rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"}))
	if offer[3] != "ssh-ed25519" {
		t.Errorf("for an RSA key: %q", offer)
	}
}

func handshake(server *ssh.ServerConfig, client *ssh.ClientConfig) error {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if conn, _, _, err := ssh.NewServerConn(must(l.Accept()), server); err == nil {
			_ = conn.Wait()
		}
	}()
	conn, err := ssh.Dial("tcp", l.Addr().String(), client)
	if err == nil {
		conn.Close()
	}
	<-done
	return err
}

// However a file is edited, and however fast, a store that has read it before
// answers like one that has not.
func TestAStoreFollowsEveryEdit(t *testing.T) {
	keys := []ssh.PublicKey{newKey(), newKey()}
	pieces := []string{"\n", "# note", "\r\n", "\r", "bad\n"}
	for _, key := range keys {
		for _, names := range []string{"a", "b", "*", "@revoked a", knownhosts.HashHostname("b")} {
			pieces = append(pieces, line(names, key), strings.TrimSpace(line(names, key)))
		}
	}
	path := tempFile(t)
	rapid.Check(t, func(rt *rapid.T) {
		var text []string
		s := store(path)
		for range 12 {
			piece := rapid.SampledFrom(pieces).Draw(rt, "piece")
			at := rapid.IntRange(0, 3*len(text)).Draw(rt, "at")
			if at < len(text) {
				text[at] = piece
			} else {
				text = append(text, piece)
			}
			if write(t, path, text...); rapid.IntRange(0, 9).Draw(rt, "remove") == 9 {
				os.Remove(path)
			}
			for _, host := range []string{"a", "b"} {
				if got, fresh := s.Check(host, 22, keys[0]), store(path).Check(host, 22, keys[0]); fmt.Sprint(got) != fmt.Sprint(fresh) {
					rt.Fatalf("got %v, want %v", got, fresh)
				}
			}
		}
	})
}

func FuzzKnownHosts(f *testing.F) {
	key := newKey()
	f.Add(line("@cert-authority *,!a", newKey()) + line(knownhosts.HashHostname("h"), newKey()) + "[h]:2 ssh-rsa AAAA")
	path := tempFile(f)
	f.Fuzz(func(t *testing.T, text string) {
		s := store(write(t, path, text))
		if s.Check("h", 2, key) == nil {
			t.Fatal("a key that is not in the file was accepted")
		}
		if s.Accept(t.Context(), "h", 2, key) == nil {
			want(t, store(path).Check("h", 2, key), nil)
		}
	})
}

func BenchmarkCheck(b *testing.B) {
	key := newKey()
	for _, n := range []int{400, 40000} {
		for kind, name := range map[string]func(string) string{"plain": strings.Clone, "hashed": knownhosts.HashHostname} {
			b.Run(fmt.Sprint(kind, "-", n), func(b *testing.B) {
				lines := make([]string, n)
				for i := range lines {
					lines[i] = line(name(fmt.Sprint("h", i)), key)
				}
				s := store(tempFile(b, lines...))
				err := s.Check("h0", 22, key)
				for i := 1; err == nil && b.Loop(); i++ {
					err = s.Check(fmt.Sprint("h", i%n), 22, key)
				}
				want(b, err, nil)
			})
		}
	}
}
