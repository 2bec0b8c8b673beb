package lab

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/inhaul/inhaul/inventory"
)

// A key is a throwaway private key.
type key struct {
	ssh.Signer
	pem []byte
}

func newKey(keyType string) (key, error) {
	var private crypto.Signer
	var err error
	switch keyType {
	case ssh.KeyAlgoED25519:
		_, private, err = ed25519.GenerateKey(rand.Reader)
	case ssh.KeyAlgoECDSA256:
		private, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case ssh.KeyAlgoRSA:
		private, err = rsa.GenerateKey(rand.Reader, 2048)
	default:
		err = fmt.Errorf("lab: unknown key type %q", keyType)
	}
	if err != nil {
		return key{}, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return key{}, err
	}
	signer, err := ssh.NewSignerFromSigner(private)
	return key{signer, pem.EncodeToMemory(block)}, err
}

// An Endpoint is all that a client needs to reach a [Server] or a [Scripted]
// one, and to trust it. Each has keys of its own.
type Endpoint struct {
	Address  string // an IP address
	Port     int
	User     string
	KeyFile  string     // the client's private key
	Signer   ssh.Signer // the same key
	HostKeys []ssh.PublicKey
}

// makeKeys fills in the account and the keys, and returns the private host keys.
func (e *Endpoint) makeKeys(dir string, hostKeyTypes []string) ([]key, error) {
	if len(hostKeyTypes) == 0 {
		hostKeyTypes = []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256}
	}
	var hostKeys []key
	for _, keyType := range hostKeyTypes {
		k, err := newKey(keyType)
		if err != nil {
			return nil, err
		}
		hostKeys = append(hostKeys, k)
		e.HostKeys = append(e.HostKeys, k.PublicKey())
	}
	client, err := newKey(ssh.KeyAlgoED25519)
	if err != nil {
		return nil, err
	}
	e.User, e.Signer, e.KeyFile = User, client.Signer, filepath.Join(dir, "id_ed25519")
	return hostKeys, os.WriteFile(e.KeyFile, client.pem, 0o600)
}

// Addr returns the server's "address:port".
func (e *Endpoint) Addr() string { return net.JoinHostPort(e.Address, fmt.Sprint(e.Port)) }

// Host returns the server as a host with the given name.
func (e *Endpoint) Host(name string) inventory.Host { return e.HostAt(name, e.Addr()) }

// HostAt is like Host, but reaches the server by way of addr, such as a
// proxy's. It panics unless addr is an IP address and a port.
func (e *Endpoint) HostAt(name, addr string) inventory.Host {
	at := netip.MustParseAddrPort(addr)
	return inventory.Host{Name: name, Address: at.Addr().String(), Port: int(at.Port()), User: e.User, KeyFile: e.KeyFile}
}

// KnownHostsLines returns known_hosts text that trusts the server at its own
// address and at each further "address:port". Join those of several servers
// to trust them all.
func (e *Endpoint) KnownHostsLines(addrs ...string) string {
	var text strings.Builder
	for _, addr := range append([]string{e.Addr()}, addrs...) {
		for _, k := range e.HostKeys {
			fmt.Fprintln(&text, knownhosts.Line([]string{addr}, k))
		}
	}
	return text.String()
}

// KnownHosts writes [Endpoint.KnownHostsLines] to a new file and returns its path.
func (e *Endpoint) KnownHosts(t testing.TB, addrs ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "known_hosts")
	Check(t, os.WriteFile(file, []byte(e.KnownHostsLines(addrs...)), 0o600))
	return file
}

// ClientConfig returns settings with which plain x/crypto/ssh logs in and
// checks the first host key.
func (e *Endpoint) ClientConfig() *ssh.ClientConfig {
	algorithm := e.HostKeys[0].Type()
	if algorithm == ssh.KeyAlgoRSA {
		algorithm = ssh.KeyAlgoRSASHA256
	}
	return &ssh.ClientConfig{
		User:              e.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(e.Signer)},
		HostKeyCallback:   ssh.FixedHostKey(e.HostKeys[0]),
		HostKeyAlgorithms: []string{algorithm},
		Timeout:           patience,
	}
}
