package sshtransport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

func notStarted(kind transport.Kind, phase transport.Phase, cause error) *transport.Error {
	if outOfResources(cause) {
		kind = transport.ErrLocal
	}
	return &transport.Error{Kind: kind, Phase: phase, Effect: transport.NotStarted, Err: cause}
}

func configError(cause error) *transport.Error { return notStarted(transport.ErrConfig, "", cause) }

// interruptedAt returns the error for a dial whose ctx ended while it waited for what.
func interruptedAt(ctx context.Context, phase transport.Phase, what string) *transport.Error {
	e := abort.Error(ctx, phase, transport.NotStarted)
	if what != "" {
		e.Err = fmt.Errorf("%w while waiting for %s", e.Err, what)
	}
	return e
}

// at returns a copy of e with the given phase and effect. Other callers may share e.
func at(e *transport.Error, phase transport.Phase, effect transport.Effect) *transport.Error {
	own := *e
	own.Phase, own.Effect = phase, effect
	return &own
}

// outOfResources reports whether this machine, not the host, ran out of something.
func outOfResources(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains([]syscall.Errno{
		syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.EADDRNOTAVAIL,
		10024, 10049, 10055, // Winsock's EMFILE, EADDRNOTAVAIL and ENOBUFS
	}, errno) || lookupOutOfResources(err)
}

// lookupOutOfResources is outOfResources for the resolver, which keeps only an error's text.
func lookupOutOfResources(err error) bool {
	lookup, ok := errors.AsType[*net.DNSError](err)
	return ok && strings.Contains(lookup.Err, syscall.EMFILE.Error())
}

// isDisconnect reports whether the server gave a reason for hanging up. x/crypto
// does not export the type.
func isDisconnect(err error) bool {
	return err != nil && strings.Contains(err.Error(), "ssh: disconnect, reason")
}

func excerpt(text string) string { return hosttext.Excerpt(text, 300) }

// recovered, deferred, turns a panic in the caller's code into an error.
func recovered(err *error) {
	if v := recover(); v != nil {
		*err = &watchdog.PanicError{Value: v, Stack: debug.Stack()}
	}
}

// jumpHostError tells a jump host's own failure from that of a host behind it.
func jumpHostError(err error) error { return fmt.Errorf("jump host: %w", err) }

// noExitStatus is the cause for a session that a live server closed too soon.
func (c *conn) noExitStatus() error {
	const text = "the server closed the session with no exit status"
	if bytes.Contains(c.ssh.ServerVersion(), []byte("OpenSSH")) {
		return errors.New(text + ", as sshd does to one that is quiet for its ChannelTimeout")
	}
	return errors.New(text)
}
