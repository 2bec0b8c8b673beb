package hostkeys

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
)

const (
	markAuthority = "@cert-authority"
	markRevoked   = "@revoked"
	hashPrefix    = "|1|"
)

// An entry is one line. Its key is parsed when first needed, which for most is never.
type entry struct {
	file   string
	line   int
	marker string
	krl    *krl // set for a file that is a KRL, whose only entry this is

	names      string // as written
	patterns   []string
	salt, hash []byte

	keyType, keyText string
	parse            sync.Once
	key              ssh.PublicKey
	keyErr           error
}

// parseEntry takes the fields of a line that is not blank or a comment.
func parseEntry(fields []string) (*entry, error) {
	e := &entry{}
	if strings.HasPrefix(fields[0], "@") {
		e.marker, fields = fields[0], fields[1:]
		if e.marker != markAuthority && e.marker != markRevoked {
			return nil, errors.New("unknown marker")
		}
	}
	if len(fields) < 3 {
		return nil, errors.New("host names, a key type and a key are needed")
	}
	e.names, e.keyType, e.keyText = fields[0], fields[1], fields[2]
	if !strings.HasPrefix(e.names, "|") {
		e.patterns = strings.Split(sshpattern.Lower(e.names), ",")
		return e, nil
	}
	salt, hash, _ := strings.Cut(strings.TrimPrefix(e.names, hashPrefix), "|")
	var saltErr, hashErr error
	e.salt, saltErr = base64.StdEncoding.DecodeString(salt)
	e.hash, hashErr = base64.StdEncoding.DecodeString(hash)
	if saltErr != nil || hashErr != nil || len(e.salt) != sha1.Size || len(e.hash) != sha1.Size {
		return nil, errors.New("malformed hashed name")
	}
	return e, nil
}

// isPlain reports whether the entry is for exactly the names that it lists.
func (e *entry) isPlain() bool { return e.salt == nil && !strings.ContainsAny(e.names, "*?!") }

func (e *entry) matches(name string) bool {
	if e.salt == nil {
		return sshpattern.MatchAny(name, e.patterns)
	}
	mac := hmac.New(sha1.New, e.salt)
	mac.Write([]byte(name))
	return bytes.Equal(mac.Sum(nil), e.hash)
}

func (e *entry) publicKey() (ssh.PublicKey, error) {
	e.parse.Do(func() { e.key, e.keyErr = parseKey(e.keyType, e.keyText) })
	return e.key, e.keyErr
}

func parseKey(declared, text string) (ssh.PublicKey, error) {
	blob, err := base64.StdEncoding.DecodeString(text)
	var header struct {
		Type string
		Rest []byte `ssh:"rest"`
	}
	if err != nil || ssh.Unmarshal(blob, &header) != nil {
		return nil, errors.New("malformed key")
	}
	if header.Type != declared && header.Type != keyTypeOf(declared) {
		return nil, errors.New("the key is not of the type that the line names")
	}
	key, err := ssh.ParsePublicKey(blob)
	if err == nil {
		return key, nil
	}
	if isCertAlgorithm(declared) || slices.Contains(ssh.SupportedAlgorithms().PublicKeyAuths, declared) ||
		slices.Contains(ssh.InsecureAlgorithms().PublicKeyAuths, declared) ||
		strings.ContainsFunc(declared, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("malformed key")
	}
	return unknownTypeKey{header.Type, blob}, nil
}

// An unknownTypeKey is of a type that only a newer ssh knows. It still shows that
// the host is known, so that another key is not taken for a first contact.
type unknownTypeKey struct {
	keyType string
	blob    []byte
}

func (k unknownTypeKey) Type() string    { return k.keyType }
func (k unknownTypeKey) Marshal() []byte { return k.blob }

func (unknownTypeKey) Verify([]byte, *ssh.Signature) error { return errors.ErrUnsupported }

const certSuffix = "-cert-v01@openssh.com"

func isCertAlgorithm(algorithm string) bool { return strings.HasSuffix(algorithm, certSuffix) }

// keyTypeOf returns the type of the plain key that a signature or certificate algorithm uses.
func keyTypeOf(algorithm string) string {
	name := strings.TrimSuffix(algorithm, certSuffix)
	if name == ssh.KeyAlgoRSASHA256 || name == ssh.KeyAlgoRSASHA512 {
		return ssh.KeyAlgoRSA
	}
	return name
}

func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

// holds reports whether the entry, whose key has parsed, is for key.
func (e *entry) holds(key ssh.PublicKey) bool {
	return bytes.Equal(plainKey(e.key).Marshal(), key.Marshal())
}
