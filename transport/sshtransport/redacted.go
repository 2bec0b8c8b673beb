package sshtransport

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/inhaul/inhaul/inventory"
)

// ResolveRedacted is [Transport.Resolve] for display: a setting that follows from
// what [inventory.Host.Redacted] hides reads "<redacted>", and such a Port is zero.
// The warnings and the error hold none of it either.
func (t *Transport) ResolveRedacted(ctx context.Context, host inventory.Host) (Settings, error) {
	s, err := t.Resolve(ctx, host)
	shown := host.Redacted()
	if shown == host || host.Validate() != nil {
		return s, err
	}

	// Whatever comes out the same without the secrets does not follow from them.
	public := shown.Bare()
	for hidden, own := range map[*string]string{
		&public.Address: host.Address, &public.User: host.User, &public.KeyFile: host.KeyFile, &public.SSHArgs: host.SSHArgs,
	} {
		if *hidden != own {
			*hidden = ""
		}
	}
	p, publicErr := t.Resolve(ctx, public)
	if err != nil {
		err = cmp.Or[error](publicErr, configError(errors.New("a setting that was made from a secret cannot be used")))
	}
	hide := func(text *string, isPublic bool) {
		if !isPublic && *text != "" {
			*text = inventory.NewSecret(*text).String()
		}
	}
	hide(&s.Address, s.Address == p.Address)
	hide(&s.User, s.User == p.User)
	hide(&s.ProxyCommand, s.ProxyCommand == p.ProxyCommand)
	hide(&s.ProxyJump, s.ProxyJump == p.ProxyJump)
	for i, file := range s.IdentityFiles {
		hide(&s.IdentityFiles[i], slices.Contains(p.IdentityFiles, file))
	}
	for i, warning := range s.Warnings {
		if !slices.Contains(p.Warnings, warning) {
			s.Warnings[i] = "a setting that was made from a secret is not honoured"
		}
	}
	if s.Port != p.Port || shown.Port != host.Port {
		s.Port = 0
	}
	return s, err
}
