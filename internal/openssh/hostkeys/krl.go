package hostkeys

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"golang.org/x/crypto/ssh"
)

const krlMagic = "SSHKRL\n\x00"

// The sections of a KRL, from OpenSSH's PROTOCOL.krl.
const (
	krlCertificates = 1
	krlKeys         = 2
	krlSHA1         = 3
	krlSignature    = 4
	krlSHA256       = 5
	krlExtension    = 255

	// Within krlCertificates.
	krlSerialList    = 0x20
	krlSerialRange   = 0x21
	krlSerialBitmap  = 0x22
	krlKeyIDs        = 0x23
	krlCertExtension = 0x39
)

var errDamagedKRL = errors.New("the key revocation list is cut short or damaged")

// A krl is a key revocation list, as ssh-keygen -k writes it.
type krl struct {
	keys        map[krlKey]bool
	authorities map[string]*revokedCerts // by the authority's key; "" is for every authority
}

// A krlKey is a revoked key, or its hash, with the section that listed it.
type krlKey struct {
	section byte
	value   string
}

// revokedCerts are one authority's revoked certificates.
type revokedCerts struct {
	ids     map[string]bool
	serials map[uint64]bool
	ranges  []serialRange
	bitmaps []serialBitmap
}

type serialRange struct{ Min, Max uint64 }

type serialBitmap struct {
	Offset uint64
	Bits   *big.Int
}

func parseKRL(data []byte) (*krl, error) {
	var header struct {
		Format               uint32
		Version, Date, Flags uint64
		Reserved, Comment    []byte
		Sections             []byte `ssh:"rest"`
	}
	if fields, ok := bytes.CutPrefix(data, []byte(krlMagic)); !ok || ssh.Unmarshal(fields, &header) != nil {
		return nil, errDamagedKRL
	}
	if header.Format != 1 {
		return nil, fmt.Errorf("the key revocation list has format %d, and only 1 is known", header.Format)
	}
	k := &krl{keys: map[krlKey]bool{}, authorities: map[string]*revokedCerts{}}
	return k, eachSection(header.Sections, k.addSection)
}

func (k *krl) addSection(section byte, data []byte) error {
	switch section {
	case krlCertificates:
		var certs struct {
			Authority, Reserved []byte
			Sections            []byte `ssh:"rest"`
		}
		if ssh.Unmarshal(data, &certs) != nil {
			return errDamagedKRL
		}
		authority := string(certs.Authority)
		if k.authorities[authority] == nil {
			k.authorities[authority] = &revokedCerts{ids: map[string]bool{}, serials: map[uint64]bool{}}
		}
		return eachSection(certs.Sections, k.authorities[authority].addSection)
	case krlKeys, krlSHA1, krlSHA256:
		return eachString(data, func(value string) { k.keys[krlKey{section, value}] = true })
	case krlSignature:
		return nil // ssh does not check it either
	case krlExtension:
		return checkExtension(data)
	}
	return fmt.Errorf("the key revocation list has a section of unknown type %d", section)
}

func (c *revokedCerts) addSection(section byte, data []byte) error {
	switch section {
	case krlSerialList:
		if len(data)%8 != 0 {
			return errDamagedKRL
		}
		for serial := range slices.Chunk(data, 8) {
			c.serials[binary.BigEndian.Uint64(serial)] = true
		}
	case krlSerialRange:
		var r serialRange
		if ssh.Unmarshal(data, &r) != nil || r.Min > r.Max {
			return errDamagedKRL
		}
		c.ranges = append(c.ranges, r)
	case krlSerialBitmap:
		var b serialBitmap
		if ssh.Unmarshal(data, &b) != nil || b.Bits.Sign() < 0 {
			return errDamagedKRL
		}
		c.bitmaps = append(c.bitmaps, b)
	case krlKeyIDs:
		return eachString(data, func(id string) { c.ids[id] = true })
	case krlCertExtension:
		return checkExtension(data)
	default:
		return fmt.Errorf("the key revocation list has a certificate section of unknown type %d", section)
	}
	return nil
}

// checkExtension fails for an extension that may not be skipped. None is defined yet.
func checkExtension(data []byte) error {
	var extension struct {
		Name     string
		Critical bool
		Contents []byte
	}
	if ssh.Unmarshal(data, &extension) != nil {
		return errDamagedKRL
	}
	if extension.Critical {
		return fmt.Errorf("the key revocation list needs the unknown extension %.64q", extension.Name)
	}
	return nil
}

func eachSection(data []byte, add func(section byte, data []byte) error) error {
	for len(data) > 0 {
		section := data[0]
		body, rest, ok := cutString(data[1:])
		if ok && section == krlSignature { // the signer's key, and then the signature
			_, rest, ok = cutString(rest)
		}
		if !ok {
			return errDamagedKRL
		}
		if err := add(section, body); err != nil {
			return err
		}
		data = rest
	}
	return nil
}

func eachString(data []byte, add func(string)) error {
	for len(data) > 0 {
		value, rest, ok := cutString(data)
		if !ok {
			return errDamagedKRL
		}
		add(string(value))
		data = rest
	}
	return nil
}

func cutString(data []byte) (value, rest []byte, ok bool) {
	var s struct {
		Value []byte
		Rest  []byte `ssh:"rest"`
	}
	err := ssh.Unmarshal(data, &s)
	return s.Value, s.Rest, err == nil
}

// revokes returns what the list revokes of key, in words, or "".
func (k *krl) revokes(key ssh.PublicKey) string {
	cert, _ := key.(*ssh.Certificate)
	switch {
	case k.hasKey(plainKey(key)):
		return "the key"
	case cert == nil:
		return ""
	case k.hasKey(cert.SignatureKey):
		return "the authority that signed its certificate"
	case k.authorities[""].has(cert), k.authorities[string(cert.SignatureKey.Marshal())].has(cert):
		return fmt.Sprintf("its certificate, with serial %d and ID %.64q", cert.Serial, cert.KeyId)
	}
	return ""
}

func (k *krl) hasKey(key ssh.PublicKey) bool {
	blob := key.Marshal()
	short, long := sha1.Sum(blob), sha256.Sum256(blob)
	return k.keys[krlKey{krlKeys, string(blob)}] || k.keys[krlKey{krlSHA1, string(short[:])}] || k.keys[krlKey{krlSHA256, string(long[:])}]
}

func (c *revokedCerts) has(cert *ssh.Certificate) bool {
	if c == nil {
		return false
	}
	serial := cert.Serial
	inRange := func(r serialRange) bool { return r.Min <= serial && serial <= r.Max }
	inBitmap := func(b serialBitmap) bool {
		return serial >= b.Offset && serial-b.Offset < uint64(b.Bits.BitLen()) && b.Bits.Bit(int(serial-b.Offset)) == 1
	}
	// Serial 0 means that the authority gave none.
	return c.ids[cert.KeyId] ||
		serial != 0 && (c.serials[serial] || slices.ContainsFunc(c.ranges, inRange) || slices.ContainsFunc(c.bitmaps, inBitmap))
}
