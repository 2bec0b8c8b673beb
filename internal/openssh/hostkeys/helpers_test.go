package hostkeys_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
)

func TestMain(m *testing.M) {
	if path := os.Getenv(writerVar); path != "" {
		actAsWriter(path)
		return
	}
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func edSigner() ssh.Signer {
	_, key, _ := ed25519.GenerateKey(nil)
	return must(ssh.NewSignerFromKey(key))
}

func ecSigner() ssh.Signer {
	return must(ssh.NewSignerFromKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
}

func rsaSigner() ssh.Signer {
	return must(ssh.NewSignerFromKey(must(rsa.GenerateKey(rand.Reader, 1024))))
}

func newKey() ssh.PublicKey { return edSigner().PublicKey() }

func line(names string, key ssh.PublicKey) string {
	return names + " " + string(ssh.MarshalAuthorizedKey(key))
}

func certify(ca ssh.Signer, key ssh.PublicKey, change func(*ssh.Certificate)) *ssh.Certificate {
	cert := &ssh.Certificate{Key: key, CertType: ssh.HostCert, ValidPrincipals: []string{"h"}, ValidBefore: ssh.CertTimeInfinity}
	if change != nil {
		change(cert)
	}
	return must(cert, cert.SignCert(rand.Reader, ca))
}

func write(t testing.TB, path string, lines ...string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tempFile(t testing.TB, lines ...string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "known_hosts"), lines...)
}

func store(paths ...string) *hostkeys.Store {
	return new(hostkeys.Cache).Store(hostkeys.Options{Files: paths})
}

func want(t testing.TB, got, reason error, texts ...string) {
	t.Helper()
	if !errors.Is(got, reason) {
		t.Errorf("got %v, want %v", got, reason)
		return
	}
	if len(texts) > 0 {
		mentions(t, got, texts...)
	}
}

func mentions(t testing.TB, got error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got == nil || !strings.Contains(got.Error(), text) {
			t.Errorf("got %v, want an error with %q", got, text)
		}
	}
}
