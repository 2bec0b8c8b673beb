package runner

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Forward joins each connection that l accepts to a [Runner.Tunnel] from host to address,
// as ssh's -L does. A connection whose tunnel cannot be opened, or loses its link, is
// closed, and the next gets a new try. [Hooks] are told of each.
//
// It serves until ctx ends, l fails or the Client closes, and returns why, having closed
// l and every connection. Through a wrapper it learns of the Client's closing at the next
// connection. A mistake in its arguments, or a refused login, ends it too.
func Forward(ctx context.Context, r Runner, host inventory.Host, l net.Listener, network, address string) error {
	if l == nil {
		return call.Refuse(host.Name, "forward", errors.New("the listener is nil"))
	}
	defer l.Close()
	if r == nil {
		return call.Refuse(host.Name, "forward", errors.New("the runner is nil"))
	}
	if err := validateAddress(network, address); err != nil {
		return call.Refuse(host.Name, "forward", err)
	}
	var joined sync.WaitGroup
	defer joined.Wait()
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	c, seesClose := r.(*Client)
	if seesClose {
		defer context.AfterFunc(c.closed, func() { stop(forwardError(host, transport.ErrCanceled, ErrClosed)) })()
	}
	defer context.AfterFunc(serving, func() { _ = l.Close() })()

	for serving.Err() == nil {
		near, err := l.Accept()
		if err != nil {
			stop(forwardError(host, transport.ErrLocal, err))
			break
		}
		joined.Go(func() {
			defer near.Close()
			far, err := r.Tunnel(serving, host, network, address)
			switch {
			case err == nil:
				join(serving, near, far)
			case errors.Is(err, ErrClosed):
				if !seesClose { // or else the open connections last through a Shutdown
					stop(err)
				}
			case isPermanent(err):
				stop(err)
			}
		})
	}
	if ctx.Err() != nil {
		e := transport.Interrupted(ctx, transport.PhaseOpen, transport.Unknown)
		return forwardError(host, e.Kind, e.Err)
	}
	return context.Cause(serving)
}

func forwardError(host inventory.Host, kind transport.Kind, cause error) error {
	return &transport.Error{Host: host.Name, Op: "forward", Kind: kind, Phase: transport.PhaseOpen, Err: cause}
}

// isPermanent reports whether trying again would give the same error, or lock an account.
func isPermanent(err error) bool {
	switch transport.ErrorOf(err).Kind {
	case transport.ErrConfig, transport.ErrAuth, transport.ErrHostKey, transport.ErrBecome:
		return true
	default:
		return false
	}
}

// join copies both ways, until both have ended, either has failed or ctx has ended.
func join(ctx context.Context, near, far net.Conn) {
	closeBoth := func() { _, _ = near.Close(), far.Close() }
	defer closeBoth()
	cut := func() {
		if tcp, ok := near.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // a reset, so that a stream which was cut does not look whole
		}
		closeBoth()
	}
	defer context.AfterFunc(ctx, cut)()
	var copies sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		copies.Go(func() {
			if _, err := io.Copy(ends[0], ends[1]); err != nil {
				cut()
			} else if closeWrite(ends[0]) != nil {
				closeBoth()
			}
		})
	}
	copies.Wait()
}
