package main

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// An identity is a Host.Identity. Each has a key of its own, for the same account.
type identity string

const (
	anonymous identity = ""
	red       identity = "red"
	blue      identity = "blue"
	// outsider has a key that every host but the jump host accepts. It tries only
	// jumps, so it can get in only on another identity's connection.
	outsider identity = "outsider"
)

func allIdentities() []identity { return []identity{anonymous, red, blue, outsider} }

// keyName names the identity's key: its file in controllerDir, and in a ledger the key that logged in.
func (id identity) keyName() string { return "key-" + string(id) }

// authorize makes a key for each identity, and has the hosts accept it.
func (w *world) authorize() error {
	authorized := make([]string, len(w.hosts))
	for _, id := range allIdentities() {
		_, private, err := ed25519.GenerateKey(nil)
		if err != nil {
			return err
		}
		block, pemErr := ssh.MarshalPrivateKey(private, "")
		public, publicErr := ssh.NewPublicKey(private.Public())
		if err := errors.Join(pemErr, publicErr); err != nil {
			return err
		}
		if err := writeOwned(filepath.Join(w.dir, id.keyName()), pem.EncodeToMemory(block), 0o600); err != nil {
			return err
		}
		for i, h := range w.hosts {
			if i == 0 && id == outsider {
				continue
			}
			if h.Kind != lab.Dropbear { // which has no such option
				authorized[i] += fmt.Sprintf(`environment="SOAK_IDENTITY=%s" `, id.keyName())
			}
			authorized[i] += string(ssh.MarshalAuthorizedKey(public))
		}
	}
	var err error
	for i, h := range w.hosts {
		err = errors.Join(err, os.WriteFile(h.file(".ssh", "authorized_keys"), []byte(authorized[i]), 0o600))
		if h.RootLogin {
			err = errors.Join(err, os.WriteFile(h.Path("/root/.ssh/authorized_keys"), []byte(authorized[i]), 0o600))
		}
	}
	return err
}

// writeSSHConfig writes the controllers' ssh_config, with an alias for each link, and their known_hosts.
func (w *world) writeSSHConfig() error {
	var config, known strings.Builder
	alias := func(name string, h *host, addr string) {
		address, port, _ := net.SplitHostPort(addr) // It is a listener's.
		fmt.Fprintf(&config, "Host %s\n\tHostName %s\n\tPort %s\n\tUser %s\n", name, address, port, lab.User)
		known.WriteString(h.KnownHostsLines(addr))
	}
	for _, l := range w.links {
		switch name := l.target.Name; l.target.Route {
		case local:
		case jump:
			alias(name+"-gate", w.hosts[0], l.Addr())
			alias(name, l.host, l.host.Addr())
			fmt.Fprintf(&config, "\tProxyJump %s-gate\n", name)
		default:
			alias(name, l.host, l.Addr())
		}
	}
	return errors.Join(
		writeOwned(filepath.Join(w.dir, "ssh_config"), []byte(config.String()), 0o600),
		writeOwned(filepath.Join(w.dir, "known_hosts"), []byte(known.String()), 0o600))
}

// readKeys reads, in a controller, what authorize wrote.
func readKeys() (map[identity]ssh.Signer, error) {
	keys := map[identity]ssh.Signer{}
	for _, id := range allIdentities() {
		text, err := os.ReadFile(filepath.Join(controllerDir, id.keyName()))
		if err != nil {
			return nil, err
		}
		if keys[id], err = ssh.ParsePrivateKey(text); err != nil {
			return nil, err
		}
	}
	return keys, nil
}
