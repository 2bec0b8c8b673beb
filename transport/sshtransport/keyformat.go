package sshtransport

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/youmark/pkcs8"
	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
)

// reencrypt is the cure for a key that ssh can decrypt and this package cannot.
const reencrypt = "add it to an agent, or convert it with: ssh-keygen -p -Z aes256-ctr -f FILE"

// parseKey reads a private key, a public key or a certificate.
func parseKey(data []byte, passphrases []inventory.Secret) (*keyFile, error) {
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	signer, err := ssh.ParsePrivateKey(data)
	if err == nil {
		return &keyFile{signer.PublicKey(), func() (ssh.Signer, error) { return signer, nil }}, nil
	}
	encrypted := func(public ssh.PublicKey, open func([]byte) (ssh.Signer, error)) *keyFile {
		return &keyFile{public, sync.OnceValues(func() (ssh.Signer, error) { return decrypt(open, passphrases) })}
	}
	block, _ := pem.Decode(data)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		if cipher := openSSHCipher(block); cipher != "" && cipher != "aes256-ctr" && cipher != "aes256-cbc" {
			return unusableKey(locked.PublicKey, fmt.Errorf("is encrypted with %s, which is not supported; %s", excerpt(cipher), reencrypt)), nil
		}
		return encrypted(locked.PublicKey, func(passphrase []byte) (ssh.Signer, error) {
			signer, err := ssh.ParsePrivateKeyWithPassphrase(data, passphrase)
			if err != nil && locked.PublicKey == nil {
				err = x509.IncorrectPasswordError // PEM has no check of its own
			}
			return signer, err
		}), nil
	}
	if public, _, _, _, notPublic := ssh.ParseAuthorizedKey(data); notPublic == nil {
		return unusableKey(public, errors.New("has no private half here, and no agent holds it")), nil
	}
	switch {
	case block != nil && block.Type == "ENCRYPTED PRIVATE KEY":
		return encrypted(nil, func(passphrase []byte) (ssh.Signer, error) { return openPKCS8(block.Bytes, passphrase) }), nil
	case bytes.HasPrefix(data, []byte("PuTTY-User-Key-File-")):
		return nil, errors.New("it is in PuTTY's format; convert it with: puttygen FILE -O private-openssh -o NEW")
	case bytes.HasPrefix(data, []byte("---- BEGIN SSH2 ")):
		return nil, errors.New("it is in the SSH2 format of RFC 4716; convert it with: ssh-keygen -i -f FILE >NEW")
	}
	return nil, err
}

// unusableKey returns a key that only an agent can sign with.
func unusableKey(public ssh.PublicKey, why error) *keyFile {
	return &keyFile{public, func() (ssh.Signer, error) { return nil, why }}
}

// openSSHCipher returns the cipher that a key in OpenSSH's own format names, or "".
func openSSHCipher(block *pem.Block) string {
	var header struct {
		Cipher string
		Rest   []byte `ssh:"rest"`
	}
	if fields, ok := bytes.CutPrefix(block.Bytes, []byte("openssh-key-v1\x00")); !ok || ssh.Unmarshal(fields, &header) != nil {
		return ""
	}
	return header.Cipher
}

func openPKCS8(der, passphrase []byte) (_ ssh.Signer, err error) {
	defer func() {
		if recover() != nil { // the library does not check the lengths of the IV and the data
			err = errors.New("its PKCS#8 data is damaged")
		}
	}()
	if err := checkKDFCost(der); err != nil {
		return nil, err
	}
	key, _, err := pkcs8.ParsePrivateKey(der, passphrase)
	switch {
	case err == nil:
		return ssh.NewSignerFromKey(key)
	case strings.Contains(err.Error(), "incorrect password"):
		return nil, x509.IncorrectPasswordError
	}
	return nil, fmt.Errorf("its kind of PKCS#8 is not supported (%w); %s", err, reencrypt)
}

// checkKDFCost refuses a PKCS#8 key that would take over a few seconds or 256 MiB to
// open. Nothing can interrupt that work, and one damaged byte can ask for years of it.
func checkKDFCost(der []byte) error {
	const maxPBKDF2, maxScrypt = 10_000_000, 1 << 21
	type algorithm[T any] struct {
		ID     asn1.ObjectIdentifier
		Params T
	}
	type kdfParams struct {
		Salt []byte
		N    int64 // PBKDF2's iterations, or scrypt's cost
		R, P int64 `asn1:"optional,default:1"`
	}
	var key struct {
		Scheme algorithm[struct{ KDF algorithm[kdfParams] }]
	}
	if _, err := asn1.Unmarshal(der, &key); err != nil {
		return fmt.Errorf("its PKCS#8 data is damaged, or of a kind that is not supported; %s", reencrypt)
	}
	kdf, limit := key.Scheme.Params.KDF, maxScrypt
	if pbkdf2 := (asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}); kdf.ID.Equal(pbkdf2) {
		limit, kdf.Params.R, kdf.Params.P = maxPBKDF2, 1, 1
	}
	if cost := float64(kdf.Params.N) * float64(kdf.Params.R) * float64(kdf.Params.P); cost > float64(limit) {
		return fmt.Errorf("its PKCS#8 key derivation has a cost of %.0f, over the limit of %d; if it is not damaged, %s", cost, limit, reencrypt)
	}
	return nil
}

// decrypt tries each passphrase. Its errors follow the key's name in a message.
func decrypt(open func(passphrase []byte) (ssh.Signer, error), passphrases []inventory.Secret) (ssh.Signer, error) {
	if len(passphrases) == 0 {
		return nil, errors.New("needs a passphrase, and none was given (sshtransport.WithPassphrases)")
	}
	for _, passphrase := range passphrases {
		if passphrase.Reveal() == "" {
			continue
		}
		signer, err := open([]byte(passphrase.Reveal()))
		if err == nil {
			return signer, nil
		}
		if !errors.Is(err, x509.IncorrectPasswordError) {
			return nil, fmt.Errorf("cannot be opened: %w", err)
		}
	}
	return nil, errors.New("needs a passphrase, and none of those given opens it")
}
