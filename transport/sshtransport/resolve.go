package sshtransport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Settings are what a host's own fields, the options and ssh_config come to.
// Paths and commands are as written, with their tokens unexpanded.
type Settings struct {
	Address string
	Port    int
	// User is empty if nothing names one, and the local login name applies.
	User string
	// IdentityFiles is empty if nothing names any, and the defaults apply.
	IdentityFiles []string
	// At most one of ProxyCommand and ProxyJump is set.
	ProxyCommand string
	ProxyJump    string
	// Warnings name the settings that apply to the host and are not honoured.
	Warnings []string
}

// Resolve tells what a dial to host would use. It connects nowhere and reads no
// key, but does run ssh_config's Match exec. Its error is the config error that
// the dial would give; the Settings are filled as far as known either way.
func (t *Transport) Resolve(ctx context.Context, host inventory.Host) (Settings, error) {
	var found atomic.Pointer[Settings]
	_, failure := bounded(ctx, t, func(ctx context.Context) (*route, *transport.Error) {
		s, args, err := t.settings(ctx, host)
		if err != nil {
			return nil, resolveError(ctx, err)
		}
		found.Store(t.describe(host, &s))
		r, err := t.newRoute(ctx, host, host, &s, args.ConfigFile, 0)
		if err != nil {
			return nil, resolveError(ctx, err)
		}
		whole := *found.Load()
		for hop := r.jump; hop != nil; hop = hop.jump {
			for _, problem := range hop.settings.Problems {
				whole.Warnings = append(slices.Clip(whole.Warnings), "jump host "+hop.host.Name+": "+problem.Error())
			}
		}
		found.Store(&whole)
		return r, nil
	}, func(*route) {})
	settings := *cmp.Or(found.Load(), &Settings{})
	if failure != nil {
		return settings, failure
	}
	return settings, nil
}

func (t *Transport) describe(host inventory.Host, s *sshconfig.Settings) *Settings {
	d := &Settings{Address: s.HostName, Port: s.Port, ProxyCommand: s.ProxyCommand, ProxyJump: s.ProxyJump}
	if _, named := s.Origin("User"); named {
		d.User = s.User
	}
	for _, path := range slices.Concat([]string{host.KeyFile}, t.keyFiles, s.RawIdentityFiles) {
		if path != "" && !slices.Contains(d.IdentityFiles, path) {
			d.IdentityFiles = append(d.IdentityFiles, path)
		}
	}
	for _, problem := range s.Problems {
		d.Warnings = append(d.Warnings, problem.Error())
	}
	return d
}

// Endpoint implements [transport.Resolver]. The name is the final address and
// port, followed by the jump hosts or the proxy that lead there.
func (t *Transport) Endpoint(ctx context.Context, host inventory.Host) (string, error) {
	name, err := bounded(ctx, t, func(ctx context.Context) (string, *transport.Error) {
		r, err := t.route(ctx, host)
		if err != nil {
			return "", err
		}
		for hop := r; hop != nil; hop = hop.jump {
			required := slices.DeleteFunc(slices.Clone(hop.keys), func(k keySource) bool { return !k.required })
			if _, _, err := t.loadKeys(host.Identity, required); err != nil {
				return "", configError(err)
			}
		}
		return r.endpoint(), nil
	}, func(string) {})
	if err != nil {
		return "", err
	}
	return name, nil
}

func (t *Transport) route(ctx context.Context, host inventory.Host) (*route, *transport.Error) {
	s, args, err := t.settings(ctx, host)
	if err != nil {
		return nil, resolveError(ctx, err)
	}
	r, err := t.newRoute(ctx, host, host, &s, args.ConfigFile, 0)
	if err != nil {
		return nil, resolveError(ctx, err)
	}
	return r, nil
}

func resolveError(ctx context.Context, err error) *transport.Error {
	if errors.Is(err, sshconfig.ErrExecRefused) {
		err = fmt.Errorf("%w (sshtransport.WithoutLocalPrograms)", err)
	}
	if ctx.Err() == nil {
		return configError(err)
	}
	e := abort.Error(ctx, transport.PhaseDial, transport.NotStarted)
	e.Err = fmt.Errorf("%w while resolving the settings: %s", e.Err, err.Error())
	return e
}

// settings applies, strongest first, host's fields, its SSHArgs, the options and ssh_config.
func (t *Transport) settings(ctx context.Context, host inventory.Host) (s sshconfig.Settings, args sshconfig.Args, err error) {
	if err := host.Validate(); err != nil {
		return s, args, err
	}
	if host.Connection != "" && host.Connection != inventory.SSH {
		return s, args, fmt.Errorf("the connection type is %s, not %s", host.Connection, inventory.SSH)
	}
	if host.SSHArgs != "" {
		args, err = t.args.Get(host.SSHArgs, func() (sshconfig.Args, error) {
			words, err := sshconfig.SplitArgs(host.SSHArgs)
			if err != nil {
				return sshconfig.Args{}, err
			}
			return sshconfig.ParseArgs(words)
		})
		if err != nil {
			return s, args, fmt.Errorf("ssh arguments: %w", err)
		}
	}
	alias := cmp.Or(host.Address, host.Name)
	args.Port, args.User = cmp.Or(host.Port, args.Port), cmp.Or(host.User, args.User)
	if args.User == "" && !strings.Contains(alias, "@") {
		args.User = t.user
	}
	config, err := t.sshConfig()
	if err != nil {
		return s, args, err
	}
	s, err = config.Resolve(ctx, alias, args)
	return s, args, err
}
