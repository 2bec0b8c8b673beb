package sshtransport

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"testing"

	"github.com/youmark/pkcs8"
	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
)

// A damaged PKCS#8 key is an error, or else a key whose signatures verify. The damage
// is one byte and a cut, so that it cannot ask for hours of key derivation.
func FuzzEncryptedPKCS8(f *testing.F) {
	const passphrase = "open sesame"
	der, err := pkcs8.MarshalPrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), []byte(passphrase), nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(uint8(0), uint8(0), uint8(0))
	f.Add(uint8(90), uint8(1), uint8(0))
	f.Fuzz(func(t *testing.T, at, flip, cut uint8) {
		damaged := bytes.Clone(der)
		damaged[int(at)%len(der)] ^= flip
		text := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: damaged[:len(der)-int(cut)%len(der)]})
		var signer ssh.Signer
		file, err := parseKey(text, []inventory.Secret{inventory.NewSecret(passphrase)})
		if err == nil {
			signer, err = file.signer()
		}
		if err != nil {
			if flip == 0 && cut == 0 {
				t.Fatal(err)
			}
			return
		}
		if signature, err := signer.Sign(nil, text); err != nil || signer.PublicKey().Verify(text, signature) != nil {
			t.Errorf("the key opens, and cannot sign: %v", err)
		}
	})
}

// A channelRequest is a server's request for a channel, which cannot be answered.
type channelRequest struct {
	ssh.NewChannel
	kind string
	data []byte
}

func (r channelRequest) ChannelType() string { return r.kind }
func (r channelRequest) ExtraData() []byte   { return r.data }

// A forwarded connection is for the listener that its request names, and its origin is safe to print.
func FuzzForwardedConnection(f *testing.F) {
	f.Add("forwarded-tcpip", []byte("\x00\x00\x00\x01a\x00\x00\x00\x50\x00\x00\x00\x02b\x1b\x00\x00\x10\x00"))
	f.Add("forwarded-streamlocal@openssh.com", []byte("\x00\x00\x00\x02/s\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, kind string, data []byte) {
		a, ok := parseArrival(channelRequest{kind: kind, data: data})
		if !ok {
			return
		}
		if _, listener := a.to.request(); !bytes.HasPrefix(data, listener) || a.to.unix == (kind == "forwarded-tcpip") {
			t.Errorf("%q is taken to be for %+v", data, a.to)
		}
		if bytes.ContainsAny([]byte(a.from.String()), "\x00\x1b\r\n") {
			t.Errorf("the origin is %q", a.from)
		}
	})
}
