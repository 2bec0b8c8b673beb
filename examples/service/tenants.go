package main

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A tenant is one user of the service. Its name is the Identity of its hosts.
type tenant struct {
	Token   inventory.Secret          `json:"token"`
	KeyFile string                    `json:"key_file"`
	Hosts   map[string]inventory.Host `json:"hosts"`

	trusted map[string]ssh.PublicKey // by the server's address
	offered map[string]offer         // refused keys, by fingerprint
}

type offer struct {
	address string
	key     ssh.PublicKey
}

// tenants stands for the service's database.
type tenants struct {
	mu     sync.Mutex
	byName map[string]*tenant
}

var errRevoked = errors.New("the tenant's access is revoked")

func readTenants(file string) (*tenants, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var byName map[string]*tenant
	if err := json.Unmarshal(data, &byName); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for name, t := range byName {
		if name == "" || t == nil || t.Token.IsZero() {
			return nil, fmt.Errorf("%s: the tenant %q needs a name and a token", file, name)
		}
		t.trusted, t.offered = map[string]ssh.PublicKey{}, map[string]offer{}
	}
	return &tenants{byName: byName}, nil
}

// with calls fn for the named tenant, under the lock.
func (ts *tenants) with(name string, fn func(*tenant) error) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byName[name]; t != nil {
		return fn(t)
	}
	return errRevoked
}

// named returns the tenant that has token.
func (ts *tenants) named(token string) (name string, ok bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for name, t := range ts.byName {
		if subtle.ConstantTimeCompare([]byte(t.Token.Reveal()), []byte(token)) == 1 {
			return name, true
		}
	}
	return "", false
}

// host returns one of a tenant's hosts. With its Identity, it shares nothing with another tenant's.
func (ts *tenants) host(tenantName, name string) (host inventory.Host, _ error) {
	err := ts.with(tenantName, func(t *tenant) error {
		var ok bool
		if host, ok = t.Hosts[name]; !ok {
			return fmt.Errorf("there is no host %q", name)
		}
		host.Name, host.Identity = name, tenantName
		return nil
	})
	return host, err
}

func (ts *tenants) trust(name, fingerprint string) error {
	return ts.with(name, func(t *tenant) error {
		o, ok := t.offered[fingerprint]
		if !ok {
			return errors.New("no host has shown that key")
		}
		t.trusted[o.address] = o.key
		return nil
	})
}

func (ts *tenants) remove(name string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byName, name)
}

// sshTransport returns a driver that takes keys and trust from ts alone, for jump hosts too.
func (ts *tenants) sshTransport() (*sshtransport.Transport, error) {
	return sshtransport.New(
		sshtransport.WithoutLocalPrograms(),
		sshtransport.WithCredentials(ts.credentials),
		sshtransport.WithHostKeyCheck(sshtransport.HostKeyCheck{Verify: ts.verify, KeyTypes: ts.keyTypes}),
	)
}

func (ts *tenants) credentials(_ context.Context, host inventory.Host) (sshtransport.Credentials, error) {
	var pem []byte
	err := ts.with(host.Identity, func(t *tenant) (err error) {
		pem, err = os.ReadFile(t.KeyFile)
		return err
	})
	if err != nil {
		return sshtransport.Credentials{}, err
	}
	signer, err := ssh.ParsePrivateKey(pem)
	return sshtransport.Credentials{Signers: []ssh.Signer{signer}}, err
}

func (ts *tenants) verify(_ context.Context, server sshtransport.Server, key ssh.PublicKey) error {
	return ts.with(server.Host.Identity, func(t *tenant) error {
		known, fingerprint := t.trusted[server.Address], ssh.FingerprintSHA256(key)
		if known != nil && ssh.FingerprintSHA256(known) == fingerprint {
			return nil
		}
		t.offered[fingerprint] = offer{server.Address, key}
		if known != nil {
			return errors.New("the key has changed")
		}
		return errors.New("the key is new")
	})
}

func (ts *tenants) keyTypes(_ context.Context, server sshtransport.Server) (types []string, _ error) {
	err := ts.with(server.Host.Identity, func(t *tenant) error {
		if known := t.trusted[server.Address]; known != nil {
			types = []string{known.Type()}
		}
		return nil
	})
	return types, err
}
