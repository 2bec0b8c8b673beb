package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/backoff"
	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// WaitForPort waits until host can connect to address ("tcp" or "unix"), for at most limit.
// Each try is a [Runner.Tunnel], so the host has to allow forwarding. In all else it is as
// [WaitForCommand].
func WaitForPort(ctx context.Context, r Runner, host inventory.Host, network, address string, limit time.Duration) error {
	return waitFor(ctx, host, limit, func(ctx context.Context) error {
		conn, err := r.Tunnel(ctx, host, network, address)
		if err == nil {
			_ = conn.Close() // it has answered
		}
		return err
	})
}

// WaitForCommand runs cmd until it exits with status zero, for at most limit, and returns
// its last result. cmd has to be safe to repeat, and can have no Stdin. The pause between
// tries grows from 0.1 to 2 seconds.
//
// A host that cannot be reached is tried again too, but not a refused login, a mistake in
// the input or a wrapper's own error. At the limit the error is of kind
// [transport.ErrTimeout], and gives the last try's.
func WaitForCommand(ctx context.Context, r Runner, host inventory.Host, cmd Command, limit time.Duration) (Result, error) {
	res := Result{ExitCode: -1}
	if cmd.Stdin != nil {
		return res, call.Refuse(host.Name, "wait", errors.New("a command that is repeated cannot have Stdin"))
	}
	err := waitFor(ctx, host, limit, func(ctx context.Context) (err error) {
		res, err = r.Run(ctx, host, cmd)
		return err
	})
	return res, err
}

func waitFor(ctx context.Context, host inventory.Host, limit time.Duration, try func(context.Context) error) error {
	if limit <= 0 {
		return call.Refuse(host.Name, "wait", fmt.Errorf("the limit is %v; watchdog.Never means none", limit))
	}
	expired := fmt.Errorf("not ready within %v", limit)
	limited, cancel := context.WithTimeoutCause(ctx, limit, expired)
	defer cancel()
	var last *transport.Error // of the latest try that ran to its end, or else of the only one
	effect := transport.NotStarted
	for pause := (backoff.Backoff{}); limited.Err() == nil; {
		err := try(limited)
		if err == nil || isPermanent(err) || errors.Is(err, ErrClosed) || errors.Is(err, ErrIdentityDropped) {
			return err
		}
		if _, ours := errors.AsType[*transport.Error](err); !ours && limited.Err() == nil {
			return err // a wrapper's refusal
		}
		if last == nil || limited.Err() == nil {
			last = transport.ErrorOf(err)
		}
		if its := call.EffectOf(err); its != transport.NotStarted {
			effect = its
		}
		_ = pause.Sleep(limited, 100*time.Millisecond, 2*time.Second) // the loop's condition sees its error
	}
	e := transport.Interrupted(limited, "", effect)
	e.Host, e.Op = host.Name, "wait"
	if ctx.Err() == nil {
		e.Limit = limit
	}
	if last != nil {
		e.Phase, e.Diagnosis = last.Phase, last.Diagnosis
		if !errors.Is(last, e.Err) {
			e.Err = errtext.New(e.Err.Error()+"; last attempt: "+call.Reason(last), e.Err, cmp.Or(last.Err, e.Err))
		}
	}
	return e
}
