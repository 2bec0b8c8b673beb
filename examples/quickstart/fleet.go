package main

import (
	"crypto/ed25519"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

//go:embed hosts/*.sh
var scripts embed.FS

// A role is how one host of the fleet behaves.
type role struct {
	name     string
	script   string // its ./check
	mute     bool   // it accepts connections, and never speaks
	cutAfter string // its link goes silent once it has sent this output
}

func roles() []role {
	return []role{
		{name: "web1", script: "healthy.sh"},
		{name: "web2", script: "healthy.sh"},
		{name: "web3", script: "healthy.sh"},
		{name: "mute", script: "healthy.sh", mute: true},
		{name: "cutoff", script: "cutoff.sh", cutAfter: "restarting the firewall\n"},
		{name: "stuck", script: "stuck.sh"},
	}
}

// A fleet is a server for each role, and what it takes to log in to them.
type fleet struct {
	hosts []inventory.Host
	login []sshtransport.Option

	dir     string
	servers []*server
	// Every process on every host inherits held, so gone ends when the last does.
	gone, held *os.File
}

func startFleet() (_ *fleet, err error) {
	if _, err := os.Stat(shell); err != nil {
		return nil, fmt.Errorf("the hosts need a POSIX shell, as Linux, macOS and WSL have: %w", err)
	}
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	f := &fleet{login: []sshtransport.Option{sshtransport.WithSigners(key)}}
	defer func() {
		if err != nil {
			f.close()
		}
	}()
	if f.dir, err = os.MkdirTemp("", "inhaul-quickstart-"); err != nil {
		return nil, err
	}
	if f.gone, f.held, err = os.Pipe(); err != nil {
		return nil, err
	}
	for _, r := range roles() {
		if err := f.add(r, key.PublicKey()); err != nil {
			return nil, fmt.Errorf("starting %s: %w", r.name, err)
		}
	}
	return f, nil
}

func (f *fleet) add(r role, client ssh.PublicKey) error {
	home := filepath.Join(f.dir, r.name)
	script, err := scripts.ReadFile("hosts/" + r.script)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(home, 0o700), os.WriteFile(filepath.Join(home, "check"), script, 0o600)); err != nil {
		return err
	}
	hostKey, err := newKey()
	if err != nil {
		return err
	}
	s := &server{role: r, home: home, inherited: f.held}
	if err := s.start(hostKey, client); err != nil {
		return err
	}
	addr := s.listener.Addr().(*net.TCPAddr)
	f.servers = append(f.servers, s)
	f.hosts = append(f.hosts, inventory.Host{Name: r.name, Address: addr.IP.String(), Port: addr.Port, User: "demo"})
	f.login = append(f.login, sshtransport.WithPinnedKeys(r.name, hostKey.PublicKey()))
	return nil
}

func newKey() (ssh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(key)
}

// awaitNoProcesses waits until the hosts have ended everything by themselves.
// The servers kill nothing, and the link that went silent is still open.
func (f *fleet) awaitNoProcesses() error {
	if err := errors.Join(f.held.Close(), f.gone.SetReadDeadline(time.Now().Add(7*time.Second))); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, f.gone); err != nil {
		return fmt.Errorf("waiting for the hosts' processes to end: %w", err)
	}
	return nil
}

func (f *fleet) close() {
	for _, s := range f.servers {
		s.close()
	}
	_, _, _ = f.gone.Close(), f.held.Close(), os.RemoveAll(f.dir)
}
