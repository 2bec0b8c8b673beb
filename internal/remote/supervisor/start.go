package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/remote/become"
	"github.com/inhaul/inhaul/internal/remote/marker"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A plan says what session to start.
type plan struct {
	become   inventory.Become
	attempt  become.Attempt // if become is enabled
	script   string
	terminal bool
	extra    bool          // the second session of a command
	expiry   time.Duration // if set, the shell ends after this long unless it is sent stopExpiry
}

// enter reports a phase of the start-up, unless the command has others to report.
func (p plan) enter(ctx context.Context, phase transport.Phase) {
	if !p.extra {
		transport.Enter(ctx, phase, "")
	}
}

// start opens a channel and brings its shell up. The script is sent with the
// session's first lines.
func (h *Host) start(ctx context.Context, p plan) (*session, error) {
	s := &session{tag: "inhaul-" + token(), prefix: marker.NewPrefix(), become: p.become, terminal: p.terminal}
	p.enter(ctx, transport.PhaseSession)
	req := bootRequest(s.tag, p.expiry)
	req.Terminal, req.Extra = p.terminal, p.extra
	var err error
	if s.ch, err = h.open(ctx, req); err != nil {
		if ctx.Err() != nil {
			return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
		}
		return nil, channelFailed(err, transport.PhaseSession)
	}
	if !h.track(s) {
		s.close()
		return nil, abort.Lost(errClosed, transport.PhaseSession, transport.NotStarted)
	}
	defer context.AfterFunc(ctx, s.abandon)()

	if err := s.greet(ctx, p); err != nil {
		if ctx.Err() != nil {
			s.abandon()
		} else {
			s.close()
		}
		return nil, err
	}
	s.preamble = loadLines(s.prefix, p.script)
	if p.script == supervisorScript {
		s.preamble = leadGroup + "\n" + s.preamble
	}
	return s, nil
}

func (s *session) greet(ctx context.Context, p plan) error {
	p.enter(ctx, transport.PhaseShell)
	if _, ok := s.await(ctx, func(r report) bool { return r.hellos > 0 }); !ok {
		return s.failedStart(ctx, transport.PhaseShell, transport.ErrProtocol, "the login did not start /bin/sh (a host without one needs Raw commands)")
	}
	if err := s.makeRaw(ctx); err != nil || !p.become.Enabled {
		return err
	}
	p.enter(ctx, transport.PhaseBecome)
	if p.expiry > 0 {
		s.send(stopExpiry) // the other user could not stop it
	}
	if err := s.changeUser(ctx, p.attempt); err != nil {
		return err
	}
	if p.expiry > 0 {
		s.send(startExpiry(p.expiry))
	}
	return s.makeRaw(ctx) // sudo may have put a terminal of its own in between
}

// makeRaw waits for the change, as a terminal edits input when it arrives.
func (s *session) makeRaw(ctx context.Context) error {
	if !s.terminal {
		return nil
	}
	before, _ := s.snapshot()
	s.send(rawTerminal)
	if _, ok := s.await(ctx, func(r report) bool { return r.hellos > before.hellos }); !ok {
		return s.failedStart(ctx, transport.PhaseShell, transport.ErrProtocol, "the terminal could not be set up")
	}
	return nil
}

// failedStart explains a session that ended, or was given up, before it was ready.
// It quotes whatever the host has printed, such as a demand for a new password.
func (s *session) failedStart(ctx context.Context, phase transport.Phase, kind transport.Kind, what string) *transport.Error {
	var e *transport.Error
	if ctx.Err() != nil {
		e = abort.Error(ctx, phase, transport.NotStarted)
	} else if status, err := s.exitStatus(); err != nil {
		e = channelFailed(err, phase)
		if e.Phase != phase {
			return e // in the program's own words
		}
	} else {
		why := cmp.Or(s.printed(), fmt.Sprintf("exit status %d", status))
		return &transport.Error{Kind: kind, Phase: phase, Effect: transport.NotStarted, Err: quoting(what, why)}
	}
	if printed := s.printed(); printed != "" {
		e.Diagnosis = &transport.Diagnosis{Kind: transport.BlockedOnOther, Detail: "the host had printed: " + printed}
	}
	return e
}

// channelFailed returns the error for a channel that failed before its session was ready.
// One that had to connect first may name an earlier phase.
func channelFailed(err error, phase transport.Phase) *transport.Error {
	if known, ok := errors.AsType[*transport.Error](err); ok {
		phase = cmp.Or(known.Phase, phase)
	}
	return abort.Lost(err, phase, transport.NotStarted)
}
