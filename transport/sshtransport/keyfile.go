package sshtransport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
)

// maxKeyFile is far above the 13 KB of the largest RSA key.
const maxKeyFile = 1 << 20

// A keyFile is a private key, a public key or a certificate.
type keyFile struct {
	public ssh.PublicKey // nil for an encrypted key in PEM with no .pub file
	// signer decrypts the key on first use. It fails for one that only an agent can use.
	signer func() (ssh.Signer, error)
}

// keyFiles parses each file once, and again when it changes, as a short-lived
// certificate does.
type keyFiles struct {
	passphrases []inventory.Secret

	mu    sync.Mutex
	files map[string]cachedKey
}

type cachedKey struct {
	info fs.FileInfo
	load func() (*keyFile, error)
}

func (k *keyFiles) get(path string) (*keyFile, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	k.mu.Lock()
	cached, ok := k.files[path]
	// A pipe, as from a shell's <(…), can be read only once.
	if !ok || info.Mode().IsRegular() && !unchanged(cached.info, info) {
		cached = cachedKey{info, sync.OnceValues(func() (*keyFile, error) { return k.read(path) })}
		if k.files == nil {
			k.files = map[string]cachedKey{}
		}
		k.files[path] = cached
	}
	k.mu.Unlock()
	key, err := cached.load()
	if _, unread := errors.AsType[*fs.PathError](err); unread {
		k.mu.Lock()
		delete(k.files, path) // it may have been for want of a descriptor
		k.mu.Unlock()
	}
	return key, err
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func (k *keyFiles) read(path string) (*keyFile, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxKeyFile))
	if err != nil {
		return nil, err
	}
	key, err := parseKey(data, k.passphrases)
	if err == nil && key.public != nil {
		return key, nil
	}
	// The public half tells which of the agent's keys this is.
	var public ssh.PublicKey
	half, _ := k.get(path + ".pub")
	if half != nil {
		public = half.public
	}
	switch {
	case err == nil:
		return &keyFile{public, key.signer}, nil
	case public != nil && strings.HasPrefix(public.Type(), "sk-"):
		return half, nil // a security key's file holds only a handle
	}
	return nil, fmt.Errorf("%s is not a usable key: %w", path, err)
}

func isCertificate(key ssh.PublicKey) bool { return strings.Contains(key.Type(), "-cert-") }

// bareKey returns the key that a certificate is for, or else key itself.
func bareKey(key ssh.PublicKey) ssh.PublicKey {
	if isCertificate(key) {
		// An agent's keys are only blobs.
		parsed, _ := ssh.ParsePublicKey(key.Marshal())
		if cert, ok := parsed.(*ssh.Certificate); ok {
			return cert.Key
		}
	}
	return key
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }
