// Package vault decrypts what ansible-vault encrypts: formats 1.1 and 1.2,
// which are AES-256 in counter mode with an HMAC, under keys from PBKDF2.
package vault
