package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
)

const (
	magic      = "$ANSIBLE_VAULT;"
	iterations = 10_000
	keySize    = 32
)

// The reasons why Decrypt fails.
var (
	ErrNoPassword    = errors.New("it is encrypted, and no vault password was given")
	ErrWrongPassword = errors.New("no vault password decrypts it")
	ErrDamaged       = errors.New("the vault text is damaged")
	ErrFormat        = errors.New("the vault format is not 1.1 or 1.2 with AES256")
)

// Encrypted reports whether text starts with a vault header.
func Encrypted(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), magic) }

// Decrypt returns the plaintext of text, under the first password that fits.
func Decrypt(text string, passwords []string) ([]byte, error) {
	if len(passwords) == 0 {
		return nil, ErrNoPassword
	}
	salt, sum, data, err := parse(text)
	if err != nil {
		return nil, err
	}
	for _, password := range passwords {
		keys, err := pbkdf2.Key(sha256.New, password, salt, iterations, 2*keySize+aes.BlockSize)
		if err != nil {
			return nil, err
		}
		mac := hmac.New(sha256.New, keys[keySize:2*keySize])
		mac.Write(data)
		if !hmac.Equal(mac.Sum(nil), sum) {
			continue
		}
		block, err := aes.NewCipher(keys[:keySize])
		if err != nil {
			return nil, err
		}
		cipher.NewCTR(block, keys[2*keySize:]).XORKeyStream(data, data)
		padding := int(data[len(data)-1])
		if padding == 0 || padding > aes.BlockSize {
			return nil, ErrDamaged
		}
		return data[:len(data)-padding], nil
	}
	return nil, ErrWrongPassword
}

// parse splits text: a header, then the hex of three lines that are hex again.
func parse(text string) (salt, sum, data []byte, err error) {
	header, body, _ := strings.Cut(strings.TrimSpace(text), "\n")
	fields := strings.Split(strings.TrimSpace(header), ";")
	if !Encrypted(header) || len(fields) < 3 || fields[1] != "1.1" && fields[1] != "1.2" || fields[2] != "AES256" {
		return nil, nil, nil, ErrFormat
	}
	inner, err := hex.DecodeString(strings.Join(strings.Fields(body), ""))
	lines := strings.SplitN(string(inner), "\n", 3)
	if err != nil || len(lines) != 3 {
		return nil, nil, nil, ErrDamaged
	}
	var parts [3][]byte
	for i, line := range lines {
		if parts[i], err = hex.DecodeString(line); err != nil || len(parts[i]) == 0 {
			return nil, nil, nil, ErrDamaged
		}
	}
	if len(parts[2])%aes.BlockSize != 0 {
		return nil, nil, nil, ErrDamaged
	}
	return parts[0], parts[1], parts[2], nil
}
