package sshtransport

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/inventory"
)

// maxHops is far above real use. It stops a loop of jump hosts that name each other.
const maxHops = 16

// A route is everything that one dial needs to know of a host.
type route struct {
	host     inventory.Host
	target   inventory.Host // host, or for a jump host the one being dialed
	owner    *route         // if the dial is to share nothing, its target's route
	settings *sshconfig.Settings

	jump  *route // the last jump host on the way
	name  string // if this is a jump host, what errors call it
	chain string // if this is a jump host, its settings and those of the hops before it
	proxy string // the ProxyCommand, expanded
	bind  net.Addr

	keys         []keySource
	methods      []string
	agent        string
	forwardAgent string
	algorithms   algorithms
}

func (t *Transport) newRoute(ctx context.Context, host, target inventory.Host, s *sshconfig.Settings, configFile string, depth int) (*route, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	r := &route{host: host, target: target, settings: s, keys: t.keySources(host, s), methods: loginMethods(s)}
	var err error
	r.algorithms, err = t.algorithms.configured(s)
	if err != nil {
		return nil, err
	}
	if err := t.setAgents(r, depth > 0); err != nil {
		return nil, err
	}
	switch {
	case len(s.Jumps) > 0:
		r.jump, err = t.jumpRoute(ctx, target, s.Jumps, configFile, depth+1)
	case s.ProxyCommand != "":
		cmd, err := s.ProxyCmd()
		if err != nil {
			return nil, err
		}
		r.proxy = cmd.Args[len(cmd.Args)-1]
	case s.BindAddress != "":
		ip, err := netip.ParseAddr(s.BindAddress)
		if err != nil || t.dialer != nil {
			return nil, fmt.Errorf("BindAddress %q cannot be honoured: it needs an IP address, and no custom dialer", s.BindAddress)
		}
		r.bind = net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0))
	}
	return r, err
}

// jumpRoute resolves the last of hops as ssh does: by the same files, and with
// none of the settings of the host behind it.
func (t *Transport) jumpRoute(ctx context.Context, target inventory.Host, hops []sshconfig.Hop, configFile string, depth int) (*route, error) {
	hop := hops[len(hops)-1]
	if depth > maxHops {
		return nil, fmt.Errorf("more than %d jump hosts: %s may be reached through itself", maxHops, hop.Host)
	}
	before := make([]string, len(hops)-1)
	for i := range before {
		before[i] = hops[i].String()
	}
	config, err := t.sshConfig()
	if err != nil {
		return nil, err
	}
	args := sshconfig.Args{User: hop.User, Port: hop.Port, ConfigFile: configFile, ProxyJump: strings.Join(before, ",")}
	s, err := config.Resolve(ctx, hop.Host, args)
	if _, named := s.Origin("User"); err == nil && !named && !t.userDefaults && t.user != "" {
		args.User = t.user // the local login name applies only under WithUserDefaults
		s, err = config.Resolve(ctx, hop.Host, args)
	}
	if err != nil {
		return nil, fmt.Errorf("jump host %s: %w", hop.Host, err)
	}
	host := inventory.Host{Name: hop.Host, Address: s.HostName, Port: s.Port, User: s.User, Identity: target.Identity}
	r, err := t.newRoute(ctx, host, target, &s, configFile, depth)
	if err != nil {
		if depth == 1 {
			err = fmt.Errorf("jump host %s: %w", hop.Host, err)
		}
		return nil, err
	}
	r.name = sshconfig.Hop{Host: hop.Host, Port: hop.Port}.String()
	r.chain = fmt.Sprintf("%q %q %q %q %v", configFile, r.name, s.User, r.endpoint(), r.keys)
	if r.jump != nil {
		r.chain += " " + r.jump.chain
	}
	return r, nil
}

// commonKeys lists the files of WithKeyFiles.
func (t *Transport) commonKeys() (sources []keySource) {
	for _, path := range t.keyFiles {
		sources = append(sources, keySource{path: t.expandHome(path), required: true, common: true})
	}
	return sources
}

// keySources lists the key files in order, the host's own first.
func (t *Transport) keySources(host inventory.Host, s *sshconfig.Settings) []keySource {
	sources := t.commonKeys()
	if host.KeyFile != "" {
		sources = slices.Insert(sources, 0, keySource{path: t.expandHome(host.KeyFile), required: true})
	}
	for _, path := range s.IdentityFiles {
		sources = append(sources, keySource{path: path})
	}
	if len(sources) == 0 && len(s.RawIdentityFiles) == 0 && t.userDefaults && t.home != "" {
		for _, name := range [...]string{"id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"} {
			sources = append(sources, keySource{path: filepath.Join(t.home, ".ssh", name), implied: true})
		}
	}
	return sources
}

func loginMethods(s *sshconfig.Settings) []string {
	methods := []string{byKey, byPassword, byChallenge}
	if s.PreferredAuthentications != nil {
		methods = slices.Clone(s.PreferredAuthentications)
	}
	return slices.DeleteFunc(methods, func(m string) bool {
		return m == byKey && !s.PubkeyAuthentication || m == byPassword && !s.PasswordAuthentication ||
			m == byChallenge && !s.KbdInteractiveAuthentication
	})
}

func (t *Transport) setAgents(r *route, isJump bool) error {
	r.agent = cmp.Or(t.expandHome(t.agent), r.settings.IdentityAgent, t.agentSocket)
	if r.agent == none {
		r.agent = ""
	}
	if !isJump && (t.forward || r.settings.ForwardAgent) {
		r.forwardAgent = cmp.Or(r.settings.ForwardAgentSocket, r.agent)
	}
	if !isJump && t.forward && r.forwardAgent == "" {
		return errors.New("there is no agent to forward (sshtransport.WithAgent)")
	}
	return nil
}

func (r *route) hostPort() string {
	return net.JoinHostPort(r.settings.HostName, strconv.Itoa(r.settings.Port))
}

func (r *route) network() string {
	switch r.settings.AddressFamily {
	case "inet":
		return "tcp4"
	case "inet6":
		return "tcp6"
	}
	return "tcp"
}

// endpoint tells apart servers that have one address in different networks.
func (r *route) endpoint() string {
	switch {
	case r.jump != nil:
		return r.hostPort() + " via " + r.jump.endpoint()
	case r.proxy != "":
		// A digest, since a command line can hold a secret.
		digest := sha256.Sum256([]byte(r.proxy))
		return fmt.Sprintf("%s via proxy %x", r.hostPort(), digest[:6])
	}
	return r.hostPort()
}

func (r *route) server() Server {
	s := Server{Host: r.host, Address: r.hostPort(), Jump: r.name != "", Target: r.target}
	if r.jump != nil {
		s.Via = r.jump.name
	}
	return s
}

func (r *route) jumpKey() jumpKey { return jumpKey{r.host.Identity, r.chain, r.owner} }

// via names the jump host that r is, or else the one that it is behind.
func (r *route) via() string {
	if r.name == "" && r.jump != nil {
		return r.jump.name
	}
	return r.name
}
