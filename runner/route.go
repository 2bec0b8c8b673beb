package runner

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"os/user"
	"strings"

	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/localtransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A defaultTransport sends each host to SSH or to child processes.
type defaultTransport struct {
	ssh   *sshtransport.Transport
	local *localtransport.Transport
	self  *machine // nil unless local hosts are detected
}

func newDefaultTransport(opts []sshtransport.Option, detectLocal bool) (*defaultTransport, error) {
	ssh, err := sshtransport.New(append([]sshtransport.Option{sshtransport.WithUserDefaults()}, opts...)...)
	if err != nil {
		return nil, err
	}
	t := &defaultTransport{ssh: ssh, local: localtransport.New()}
	if detectLocal {
		t.self = thisMachine()
	}
	return t, nil
}

func (t *defaultTransport) route(h inventory.Host) transport.Transport {
	if h.Connection == inventory.Local || t.self != nil && t.self.is(h) {
		return t.local
	}
	return t.ssh
}

func (t *defaultTransport) Dial(ctx context.Context, h inventory.Host) (transport.Conn, error) {
	return t.route(h).Dial(ctx, h)
}

func (t *defaultTransport) Endpoint(ctx context.Context, h inventory.Host) (string, error) {
	return pool.Endpoint(ctx, t.route(h), h)
}

func (t *defaultTransport) Close() error { return errors.Join(t.ssh.Close(), t.local.Close()) }

// A machine is the names and addresses that mean this one. It asks no DNS.
type machine struct {
	user      string
	addresses map[string]bool
}

func thisMachine() *machine {
	m := &machine{addresses: map[string]bool{"localhost": true}}
	if u, err := user.Current(); err == nil {
		m.user = u.Username
	}
	if name, err := os.Hostname(); err == nil {
		m.addresses[strings.ToLower(name)] = true
	}
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			m.addresses[prefix.Addr().String()] = true
		}
	}
	return m
}

// is reports whether logging in to h would lead here, as this user. A port or a
// proxy may lead to a container or another network, so either rules it out.
func (m *machine) is(h inventory.Host) bool {
	if h.Connection != "" || h.Port != 0 || h.SSHArgs != "" || h.User != "" && h.User != m.user {
		return false
	}
	address := strings.ToLower(cmp.Or(h.Address, h.Name))
	if ip, err := netip.ParseAddr(address); err == nil {
		address = ip.Unmap().String()
	}
	return m.addresses[address]
}
