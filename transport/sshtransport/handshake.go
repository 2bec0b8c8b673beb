package sshtransport

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

var errNoBanner = errors.New("the connection closed before the SSH banner")

// A handshake takes a byte stream from the banner to a finished login.
type handshake struct {
	route       *route
	login       *login
	credentials [sha256.Size]byte // the login's digest, which outlasts it
	trust       *trust
	wire        *wire
	refusals    *refusals

	hostKey    atomic.Pointer[ssh.PublicKey]
	keyRefusal atomic.Pointer[transport.Error]
	keyChecked atomic.Bool
}

// run is bounded by untilBanner up to the banner, and by ctx throughout.
func (h *handshake) run(ctx, untilBanner context.Context, t *Transport) (*conn, *transport.Error) {
	// x/crypto takes no context. Closing the stream frees it.
	closeWire := func() { _ = h.wire.Close() }
	stopLimit, stopBannerLimit := context.AfterFunc(ctx, closeWire), context.AfterFunc(untilBanner, closeWire)
	established := false
	defer func() {
		stopLimit()
		stopBannerLimit()
		h.login.close()
		if !established {
			closeWire()
		}
	}()
	via := h.route.via()
	var late atomic.Bool
	h.wire.onBanner = func() {
		late.Store(!stopBannerLimit())
		transport.Enter(ctx, transport.PhaseHandshake, via)
	}
	h.wire.scanning.Store(h.route.agent != "" || h.route.forwardAgent != "")
	transport.Enter(ctx, transport.PhaseBanner, via)

	sc, channels, requests, err := ssh.NewClientConn(h.wire, h.route.hostPort(), &ssh.ClientConfig{
		Config:            h.route.algorithms.config(),
		User:              h.route.settings.User,
		ClientVersion:     "SSH-2.0-inhaul",
		HostKeyAlgorithms: h.trust.algorithms,
		HostKeyCallback:   func(_ string, _ net.Addr, key ssh.PublicKey) error { return h.checkKey(ctx, key) },
		BannerCallback:    h.login.addBanner,
		AuthCallback: func(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
			if h.wire.down() {
				return nil, io.ErrUnexpectedEOF
			}
			h.login.binding = h.binding(state.Metadata)
			return h.login.next(ctx, state)
		},
	})
	if err != nil {
		if !h.wire.hasBanner.Load() || late.Load() {
			return nil, h.explain(untilBanner, err)
		}
		return nil, h.explain(ctx, err)
	}
	c := newConn(t, h.route, h.wire, h.binding(sc), sc, channels, requests)
	expired := !stopLimit()
	if expired {
		_ = c.Close()
		return nil, abort.Error(ctx, transport.PhaseAuth, transport.NotStarted)
	}
	established = true
	return c, nil
}

// binding describes the connection to an agent, if there is one.
func (h *handshake) binding(c ssh.ConnMetadata) binding {
	if h.route.agent == "" && h.route.forwardAgent == "" {
		return binding{}
	}
	return binding{HostKey: h.presentedKey().Marshal(), SessionID: c.SessionID(), Signature: h.wire.signature()}
}

// presentedKey returns the server's key, once checkKey has been called.
func (h *handshake) presentedKey() ssh.PublicKey { return *h.hostKey.Load() }

func (h *handshake) checkKey(ctx context.Context, key ssh.PublicKey) error {
	if h.keyChecked.Load() {
		// x/crypto asks again only about a different key.
		return errors.New("the host key changed during the connection")
	}
	h.hostKey.Store(&key)
	done := h.login.await(ctx, "the check of the host key")
	trusted, err := h.trust.check(ctx, key)
	done()
	if err != nil {
		h.keyRefusal.Store(err)
		return err
	}
	if !trusted {
		h.login.withholdSecrets()
		h.route.forwardAgent = ""
	}
	h.keyChecked.Store(true)
	transport.Enter(ctx, transport.PhaseAuth, h.route.via())
	return nil
}

func (h *handshake) phase() transport.Phase {
	switch {
	case h.keyChecked.Load():
		return transport.PhaseAuth
	case h.wire.hasBanner.Load():
		return transport.PhaseHandshake
	}
	return transport.PhaseBanner
}

// explain turns x/crypto's error into ours, with all that the other end sent.
func (h *handshake) explain(ctx context.Context, err error) *transport.Error {
	if inner := errors.Unwrap(err); inner != nil {
		err = inner // without "ssh: handshake failed"
	}
	e := h.classify(ctx, err)
	if preamble := excerpt(h.wire.preamble()); preamble != "" {
		e.Err = fmt.Errorf("%w; the server said: %s", e.Err, preamble)
	}
	if status := proxyStatus(h.wire.Conn); status != "" {
		e.Err = fmt.Errorf("%w%s", e.Err, status)
	}
	return e
}

func (h *handshake) classify(ctx context.Context, err error) *transport.Error {
	phase, broken := h.phase(), h.wire.failure()
	if ctx.Err() != nil {
		e := interruptedAt(ctx, phase, h.login.waitingFor)
		if _, jumped := h.wire.Conn.(*tunnel); jumped && h.wire.unusable() != nil {
			e.Err = fmt.Errorf("%w; %w", e.Err, h.wire.unusable())
		}
		return e
	}
	if refusal := h.keyRefusal.Load(); refusal != nil {
		return refusal
	}
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return notStarted(transport.ErrProtocol, phase, h.route.algorithms.explain(mismatch))
	}
	if phase == transport.PhaseAuth && (broken == nil || isDisconnect(err) || h.login.wasRefused()) {
		return notStarted(transport.ErrAuth, phase, h.login.explain(err))
	}
	switch preamble := h.wire.preamble(); {
	case phase == transport.PhaseBanner && strings.Contains(preamble, "Exceeded MaxStartups"):
		return notStarted(transport.ErrUnreachable, phase, transport.ErrBusy)
	case phase == transport.PhaseBanner && strings.Contains(preamble, "Not allowed at this time"):
		return notStarted(transport.ErrUnreachable, phase, h.refusals.notAllowed(h.route))
	case phase == transport.PhaseBanner && broken == nil:
		return notStarted(transport.ErrProtocol, phase, errors.New("the server does not speak SSH"))
	case phase == transport.PhaseBanner:
		if _, proxied := h.wire.Conn.(*proxy); proxied {
			return notStarted(transport.ErrUnreachable, phase, errors.New("no SSH banner"))
		}
		if errors.Is(broken, io.EOF) {
			return notStarted(transport.ErrUnreachable, phase, errNoBanner)
		}
		return notStarted(transport.ErrUnreachable, phase, fmt.Errorf("%w: %w", errNoBanner, broken))
	case isDisconnect(err):
		return notStarted(transport.ErrUnreachable, phase, errors.New(excerpt(err.Error())))
	case broken != nil:
		return notStarted(transport.ErrUnreachable, phase, connectionError(broken))
	}
	return notStarted(transport.ErrProtocol, phase, err)
}
