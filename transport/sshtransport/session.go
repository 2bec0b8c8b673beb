package sshtransport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

const (
	// The slot of a command that has just ended is not yet free, so a refused
	// session is asked for again, after 2, 10 and 50 ms.
	refusalRetries = 3
	firstRetry     = 2 * time.Millisecond
	// dropRetries is how often a session that closed before its program
	// started is tried again.
	dropRetries = 5
)

var errDropped = errors.New("the server closed the session without answering the request for a program")

// A request is what a session is to run.
type request struct {
	shelltransport.Request
	terminal transport.Terminal
	// subsystem, if set, is asked for in place of Line.
	subsystem string
}

// openSupervised implements [shelltransport.Opener].
func (c *conn) openSupervised(ctx context.Context, req shelltransport.Request) (shelltransport.Channel, error) {
	ch, err := c.open(ctx, request{Request: req})
	if err != nil {
		return nil, err
	}
	ch.loggingIn.Store(true)
	return ch, nil
}

// open starts a program, working around the ways in which servers refuse.
func (c *conn) open(ctx context.Context, req request) (*channel, *transport.Error) {
	try, delay := c.openOnce, firstRetry
	if c.dialing != nil {
		try = c.openExclusive
	}
	for refusals, drops := 0, 0; ; {
		ch, err := try(ctx, req)
		switch {
		case err == nil:
			return ch, nil
		case errors.Is(err, errDropped) && err.Effect == transport.NotStarted:
			if drops == dropRetries {
				return nil, err
			}
			drops++
			continue
		case !errors.Is(err, transport.ErrBusy):
			return nil, err
		}
		if c.shell.CloseIdle() || c.files.yield() {
			refusals, delay = 0, firstRetry
		}
		refusals++
		switch {
		case refusals > 1 && req.Extra:
			return c.openSecondary(ctx, req)
		case refusals > refusalRetries && !c.hadSession.Load():
			// The server has never granted a session, so waiting for a free one would not help.
			return nil, notStarted(transport.ErrProtocol, transport.PhaseSession, errors.New("the server allows this login no sessions"))
		case refusals > refusalRetries:
			return nil, err
		case !pause(ctx, delay):
			return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
		}
		delay *= 5
	}
}

func (c *conn) openOnce(ctx context.Context, req request) (*channel, *transport.Error) {
	if ctx.Err() != nil {
		return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
	}
	if err := c.unavailable(); err != nil {
		return nil, err
	}
	effect := transport.NotStarted
	ch, err := c.openChannel(ctx, "session", nil)
	if err == nil {
		err = c.prepare(ctx, ch, req)
	}
	if err == nil && isClosed(ch.gone) {
		err = errDropped
	}
	if err == nil {
		if req.Raw { // asking for it again could run it twice
			effect = transport.Unknown
		}
		switch {
		case req.subsystem != "":
			err = ch.ask(ctx, "subsystem", ssh.Marshal(struct{ Name string }{req.subsystem}), "the "+req.subsystem+" subsystem")
		case req.Line == "":
			err = ch.ask(ctx, "shell", nil, "a shell")
		default:
			err = ch.ask(ctx, "exec", ssh.Marshal(struct{ Line string }{req.Line}), "the command")
		}
	}
	if err == nil {
		return ch, nil
	}
	if ch != nil {
		_ = ch.Close()
	}
	return nil, c.openFailure(ctx, req, err, effect)
}

func (c *conn) openFailure(ctx context.Context, req request, err error, effect transport.Effect) *transport.Error {
	const phase = transport.PhaseSession
	if refused, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return notStarted(transport.ErrUnreachable, phase, fmt.Errorf("session refused (%s): %w", excerpt(refused.Message), transport.ErrBusy))
	}
	if refused, ok := errors.AsType[*transport.Error](err); ok {
		return refused
	}
	if ctx.Err() != nil {
		// A second channel is canceled whenever its command ends first, which says nothing of the server.
		if !req.Extra || errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			c.retire(&transport.Error{Kind: transport.ErrLost, Err: errors.New("the server left a request for a session unanswered")})
		}
		return abort.Error(ctx, phase, effect)
	}
	if cause := c.deathCause(); cause != nil {
		err = cause
	}
	return &transport.Error{Kind: transport.ErrLost, Phase: phase, Effect: effect, Err: err}
}

// prepare sends the requests that come before the program.
func (c *conn) prepare(ctx context.Context, ch *channel, req request) error {
	if c.agent != "" {
		// As with ssh, a server that forwards no agents still runs the command.
		if err := ch.ask(ctx, "auth-agent-req@openssh.com", nil, ""); err != nil {
			return err
		}
	}
	for _, assignment := range c.env {
		name, value, _ := strings.Cut(assignment, "=")
		if err := ch.ask(ctx, "env", ssh.Marshal(struct{ Name, Value string }{name, value}), ""); err != nil {
			return err
		}
	}
	if !req.Terminal {
		return nil
	}
	size := cmp.Or(req.terminal.Size, transport.Size{Columns: 80, Rows: 24})
	return ch.ask(ctx, "pty-req", ssh.Marshal(struct {
		Term                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}{Term: cmp.Or(req.terminal.Type, "xterm"), Columns: uint32(size.Columns), Rows: uint32(size.Rows), Modes: "\x00"}), "a terminal")
}

// ask sends a request and waits for the server to grant what. If what is
// empty, no answer is asked for.
func (s *channel) ask(ctx context.Context, name string, payload []byte, what string) error {
	answer := make(chan error, 1)
	s.conn.tasks.spawn(func() {
		switch ok, err := s.ssh.SendRequest(name, what != "", payload); {
		case err != nil:
			answer <- errDropped
		case !ok && what != "":
			answer <- notStarted(transport.ErrProtocol, transport.PhaseSession, errors.New("the server refused "+what))
		default:
			answer <- nil
		}
	})
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// openChannel opens a channel, or gives up when ctx ends and closes it should
// it open later.
func (c *conn) openChannel(ctx context.Context, kind string, payload []byte) (*channel, error) {
	type answer struct {
		ch  *channel
		err error
	}
	answered, abandoned := make(chan answer), make(chan struct{})
	c.tasks.spawn(func() {
		var a answer
		if ch, requests, err := c.ssh.OpenChannel(kind, payload); err != nil {
			a.err = err
		} else {
			a.ch = newChannel(c, ch, requests, kind == "session")
		}
		select {
		case answered <- a:
		case <-abandoned:
			if a.ch != nil {
				_ = a.ch.Close()
			}
		}
	})
	select {
	case a := <-answered:
		return a.ch, a.err
	case <-ctx.Done():
		close(abandoned)
		return nil, ctx.Err()
	}
}
