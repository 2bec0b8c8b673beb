package sshtransport

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"
	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
)

func runTool(t *testing.T, name string, args ...string) string {
	t.Helper()
	lab.Need(t, name)
	said, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", name, err, said)
	}
	return string(said)
}

func TestACertificateAsAnIdentityFile(t *testing.T) {
	ca, key := newKey(), newKey()
	s := lab.Start(t, lab.Options{Config: []string{"TrustedUserCAKeys /run/ca.pub"}})
	s.MustRun(t, "echo "+strings.TrimSpace(publicLine(ca.PublicKey()))+" >/run/ca.pub")
	signed := writeFile(t, "signed.pub", publicLine(ca.certify(t, key.PublicKey(), ssh.UserCert, lab.User)))
	private := writeFile(t, "key", key.pem())
	known, host := WithKnownHosts(s.KnownHosts(t)), keyless(s.Host("web"))
	for name, opts := range map[string][]Option{
		"before its key":      {withConfig(t, "IdentityFile %s\nIdentityFile %s", signed, private)},
		"after its key":       {withConfig(t, "IdentityFile %s\nIdentityFile %s", private, signed)},
		"with the agent's":    {withConfig(t, "IdentitiesOnly yes\nIdentityFile %s", signed), WithAgent(startAgent(t, newKey(), key))},
		"among the key files": {WithKeyFiles(signed, private)},
	} {
		if err := dialErr(t, newTransport(t, append(opts, known)...), host, patience); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	wantError(t, dialErr(t, newTransport(t, known, WithKeyFiles(signed)), host, patience), refused, signed+" has no private half")
}

func TestKeyFormats(t *testing.T) {
	const passphrase = "open sesame"
	s := lab.Start(t, lab.Options{})
	known := WithKnownHosts(s.KnownHosts(t))
	right, wrong := inventory.NewSecret(passphrase), inventory.NewSecret("open barley")
	generate := func(t *testing.T, args ...string) inventory.Host {
		host := s.Host("web")
		host.KeyFile = filepath.Join(t.TempDir(), "key")
		runTool(t, "ssh-keygen", append([]string{"-q", "-t", "ecdsa", "-a", "1", "-C", "test", "-N", passphrase, "-f", host.KeyFile}, args...)...)
		s.MustRun(t, "echo "+strings.TrimSpace(string(must(os.ReadFile(host.KeyFile+".pub"))))+" >>/home/lab/.ssh/authorized_keys")
		check(t, os.Remove(host.KeyFile+".pub"))
		return host
	}
	for _, format := range []string{"PKCS8", "PEM"} {
		t.Run("encrypted "+format, func(t *testing.T) {
			host := generate(t, "-m", format)
			wantError(t, dialErr(t, newTransport(t, known), host, patience), refused, "needs a passphrase, and none was given")
			wantError(t, dialErr(t, newTransport(t, known, WithPassphrases(wrong)), host, patience), refused, "none of those given opens it")
			connect(t, newTransport(t, known, WithPassphrases(wrong, right)), host)
		})
	}
	for _, cipher := range []string{"aes256-gcm@openssh.com", "chacha20-poly1305@openssh.com", "aes128-ctr"} {
		t.Run(cipher, func(t *testing.T) {
			host, tr := generate(t, "-Z", cipher), newTransport(t, known, WithPassphrases(right))
			wantError(t, dialErr(t, tr, host, patience), refused, cipher, "ssh-keygen -p -Z aes256-ctr -f")
			runTool(t, "ssh-keygen", "-p", "-Z", "aes256-ctr", "-f", host.KeyFile, "-a", "1", "-P", passphrase, "-N", passphrase)
			connect(t, tr, host)
		})
	}
	t.Run("PKCS8 with an old cipher", func(t *testing.T) {
		host := generate(t, "-m", "PKCS8")
		old := host.KeyFile + ".old"
		runTool(t, "openssl", "pkcs8", "-topk8", "-v1", "PBE-SHA1-3DES", "-in", host.KeyFile, "-passin", "pass:"+passphrase, "-passout", "pass:"+passphrase, "-out", old)
		host.KeyFile = old
		wantError(t, dialErr(t, newTransport(t, known, WithPassphrases(right)), host, patience), refused, "PKCS#8", "ssh-keygen -p -Z aes256-ctr -f")
	})
	t.Run("PKCS8 with scrypt", func(t *testing.T) {
		host := generate(t, "-m", "PKCS8")
		runTool(t, "openssl", "pkcs8", "-topk8", "-scrypt", "-in", host.KeyFile, "-passin", "pass:"+passphrase, "-passout", "pass:"+passphrase, "-out", host.KeyFile+".new")
		host.KeyFile += ".new"
		connect(t, newTransport(t, known, WithPassphrases(right)), host)
	})
	t.Run("PuTTY", func(t *testing.T) {
		host := s.Host("web")
		host.KeyFile = filepath.Join(t.TempDir(), "key.ppk")
		runTool(t, "puttygen", s.KeyFile, "-O", "private", "-o", host.KeyFile)
		wantError(t, dialErr(t, newTransport(t, known), host, patience), "config//not-started", "PuTTY", "puttygen FILE -O private-openssh -o NEW")
		runTool(t, "puttygen", host.KeyFile, "-O", "private-openssh", "-o", host.KeyFile+".new")
		host.KeyFile += ".new"
		connect(t, newTransport(t, known), host)
	})
	t.Run("RFC 4716", func(t *testing.T) {
		_, err := New(WithKeyFiles(writeFile(t, "key", runTool(t, "ssh-keygen", "-e", "-f", s.KeyFile))))
		wantError(t, err, "config//not-started", "SSH2", "ssh-keygen -i -f")
	})
}

func TestAKeyThatWouldTakeTooLongToOpenIsRefused(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for name, tc := range map[string]struct {
		kdf     pkcs8.KDFOpts
		was, is string // the DER of its numbers
	}{
		"PBKDF2": {pkcs8.PBKDF2Opts{SaltSize: 8, IterationCount: 0x2710, HMACHash: crypto.SHA256}, "\x02\x02\x27\x10", "\x02\x07\x27\x10"},
		"scrypt": {pkcs8.ScryptOpts{SaltSize: 8, CostParameter: 0x400, BlockSize: 8, ParallelizationParameter: 1}, "\x02\x02\x04\x00\x02\x01\x08\x02\x01\x01", "\x02\x02\x40\x00\x02\x01\x7f\x02\x01\x7f"},
	} {
		der, err := pkcs8.MarshalPrivateKey(key, []byte("secret"), &pkcs8.Opts{Cipher: pkcs8.AES256CBC, KDFOpts: tc.kdf})
		check(t, err)
		_, err = openPKCS8(bytes.Replace(der, []byte(tc.was), []byte(tc.is), 1), []byte("secret"))
		if err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
