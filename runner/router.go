package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/exectransport"
	"github.com/inhaul/inhaul/transport/localtransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A Router is a [transport.Transport] that chooses a driver by each host's Connection.
// It is the default transport of a [Client]. Make one to use SSH settings of your own and
// keep local and container hosts, or to add a driver. It is a [transport.Resolver] and a
// [transport.Sharer] for the drivers that are.
type Router struct {
	drivers map[inventory.Connection]transport.Transport
	owned   []io.Closer
	self    *machine // nil unless local hosts are detected
}

// NewRouter returns a Router that reaches SSH hosts through ssh, and has this module's
// drivers for local, docker, podman, kubectl and chroot hosts. ssh may be nil, for no SSH.
func NewRouter(ssh transport.Transport) *Router {
	r := &Router{drivers: map[inventory.Connection]transport.Transport{}}
	r.Handle(inventory.SSH, ssh)
	for connection, driver := range map[inventory.Connection]interface {
		transport.Transport
		io.Closer
	}{
		inventory.Local:   localtransport.New(),
		inventory.Docker:  exectransport.New(exectransport.Docker()),
		inventory.Podman:  exectransport.New(exectransport.Podman()),
		inventory.Kubectl: exectransport.New(exectransport.Kubectl()),
		inventory.Chroot:  exectransport.New(exectransport.Chroot()),
	} {
		r.drivers[connection], r.owned = driver, append(r.owned, driver)
	}
	return r
}

func newDefaultRouter(opts []sshtransport.Option, detectLocal bool) (*Router, error) {
	ssh, err := sshtransport.New(append([]sshtransport.Option{sshtransport.WithUserDefaults()}, opts...)...)
	if err != nil {
		return nil, err
	}
	r := NewRouter(ssh)
	r.owned = append(r.owned, ssh)
	if detectLocal {
		r.self = thisMachine()
	}
	return r, nil
}

// Handle has driver reach the hosts with that Connection. A nil driver has them refused.
// To run nothing on this machine, refuse docker, podman, kubectl and chroot hosts as well
// as local ones: their programs run here. Call it before the Router is used.
func (r *Router) Handle(connection inventory.Connection, driver transport.Transport) {
	connection = cmp.Or(connection, inventory.SSH)
	delete(r.drivers, connection)
	if driver != nil {
		r.drivers[connection] = driver
	}
}

func (r *Router) route(h inventory.Host) (transport.Transport, error) {
	connection := cmp.Or(h.Connection, inventory.SSH)
	if r.self != nil && r.self.is(h) {
		connection = inventory.Local
	}
	driver := r.drivers[connection]
	if driver == nil {
		return nil, call.Refuse("", "", fmt.Errorf("the connection type %q is none of %v", connection, slices.Sorted(maps.Keys(r.drivers))))
	}
	return driver, nil
}

// Dial implements [transport.Transport].
func (r *Router) Dial(ctx context.Context, h inventory.Host) (transport.Conn, error) {
	driver, err := r.route(h)
	if err != nil {
		return nil, err
	}
	return driver.Dial(ctx, h)
}

// Endpoint implements [transport.Resolver].
func (r *Router) Endpoint(ctx context.Context, h inventory.Host) (string, error) {
	driver, err := r.route(h)
	if err != nil {
		return "", err
	}
	return pool.Endpoint(ctx, driver, h)
}

// Reset implements [transport.Sharer].
func (r *Router) Reset(hosts ...inventory.Host) {
	for _, driver := range r.drivers {
		if s, ok := driver.(transport.Sharer); ok {
			s.Reset(hosts...)
		}
	}
}

// DropIdentity implements [transport.Sharer].
func (r *Router) DropIdentity(identity string) {
	for _, driver := range r.drivers {
		if s, ok := driver.(transport.Sharer); ok {
			s.DropIdentity(identity)
		}
	}
}

// Close closes the drivers that the Router made. Those that it was given are their maker's to close.
func (r *Router) Close() (err error) {
	for _, driver := range r.owned {
		err = errors.Join(err, driver.Close())
	}
	return err
}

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
