package main

import (
	"context"
	"errors"
	"net/netip"
	"os"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A site is what a client needs to reach and trust one server's hosts.
type site struct {
	Addrs      []netip.AddrPort // all on loopback, with one port
	User       string
	KeyFile    string
	KnownHosts string
	HostKey    []byte
}

func (s site) hosts() []inventory.Host {
	var hosts []inventory.Host
	for _, addr := range s.Addrs {
		hosts = append(hosts, inventory.Host{Name: addr.Addr().String(), Port: int(addr.Port()), User: s.User, KeyFile: s.KeyFile})
	}
	return hosts
}

// withClient calls f with an inhaul client that has the default options, but for
// opts, and reads none of the user's files. Closing it is part of the work.
func (s site) withClient(f func(*runner.Client) error, opts ...runner.Option) error {
	return withSSHClient([]sshtransport.Option{sshtransport.WithKnownHosts(s.KnownHosts)}, f, opts...)
}

func withSSHClient(sshOpts []sshtransport.Option, f func(*runner.Client) error, opts ...runner.Option) error {
	t, err := sshtransport.New(sshOpts...)
	if err != nil {
		return err
	}
	return errors.Join(withRunner(f, append(opts, runner.WithTransport(t))...), t.Close())
}

func withRunner(f func(*runner.Client) error, opts ...runner.Option) error {
	c, err := runner.New(opts...)
	if err != nil {
		return err
	}
	return errors.Join(f(c), c.Close())
}

// eachHost calls f for every host through [runner.Each], and returns the first error.
func eachHost(ctx context.Context, hosts []inventory.Host, f func(context.Context, inventory.Host) error, opts ...runner.EachOption) error {
	visit := func(ctx context.Context, h inventory.Host) (struct{}, error) { return struct{}{}, f(ctx, h) }
	for o := range runner.Each(ctx, hosts, visit, opts...) {
		if o.Err != nil {
			return o.Err
		}
	}
	return nil
}

// plainConfig is x/crypto at its cheapest: the key is parsed once, and the host
// key is compared with one in memory.
func (s site) plainConfig() (*ssh.ClientConfig, error) {
	pem, err := os.ReadFile(s.KeyFile)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(pem)
	if err != nil {
		return nil, err
	}
	hostKey, err := ssh.ParsePublicKey(s.HostKey)
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{User: s.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.FixedHostKey(hostKey)}, nil
}

// withPlain calls f with an x/crypto connection to the first host.
func (s site) withPlain(f func(*ssh.Client) error) error {
	config, err := s.plainConfig()
	if err != nil {
		return err
	}
	c, err := ssh.Dial("tcp", s.Addrs[0].String(), config)
	if err != nil {
		return err
	}
	defer c.Close()
	return f(c)
}

func plainOutput(c *ssh.Client, command string) ([]byte, error) {
	session, err := c.NewSession()
	if err != nil {
		return nil, err
	}
	defer session.Close()
	return session.Output(command)
}
