package raw

import (
	"context"
	"errors"
	"fmt"

	"github.com/inhaul/inhaul/transport"
)

// signal only asks: no server says whether it has sent the signal.
func (r *run) signal(_ context.Context, sig transport.Signal) error {
	if err := r.refusal("signal", r.link.Signal != nil, sig.Validate()); err != nil {
		return err
	}
	r.link.Signal(sig)
	return nil
}

func (r *run) resize(ctx context.Context, size transport.Size) error {
	invalid := size.Validate()
	if !r.terminal {
		invalid = errors.New("the command has no terminal")
	}
	if err := r.refusal("resize", r.link.Resize != nil, invalid); err != nil {
		return err
	}
	sent := make(chan struct{})
	r.link.Go(func() {
		defer close(sent)
		r.link.Resize(size)
	})
	select {
	case <-sent:
		return nil
	case <-r.exited:
		return r.refusal("resize", true, nil)
	case <-ctx.Done():
		return transport.Interrupted(ctx, transport.PhaseCommand, transport.Unknown)
	}
}

// refusal returns the reason, if there is one, that a function of the command's Control cannot act.
func (r *run) refusal(verb string, possible bool, invalid error) error {
	switch {
	case !possible:
		invalid = fmt.Errorf("this host's driver cannot %s a Raw command", verb)
	case invalid == nil && (r.hasExited() || r.closed.Load()):
		return &transport.Error{Kind: transport.ErrConflict, Phase: transport.PhaseCommand, Err: transport.ErrEnded}
	case invalid == nil:
		return nil
	}
	return &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: invalid}
}
