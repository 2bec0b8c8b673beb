package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/remote/marker"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A plan says what session to start.
type plan struct {
	become   inventory.Become
	script   string
	terminal bool
	extra    bool // the second session of a command
}

// enter reports a phase of the start-up, unless the command has others to report.
func (p plan) enter(ctx context.Context, phase transport.Phase) {
	if !p.extra {
		transport.Enter(ctx, phase, "")
	}
}

// startSupervisor starts a session for the supervisor. If sudo fails before it asks
// for a password, it tries once more on a terminal: that is the cure for requiretty,
// whose message is translated and so cannot be told from the others.
func (h *Host) startSupervisor(ctx context.Context, become inventory.Become, extra bool) (*session, error) {
	p := plan{become: become, script: supervisorScript, extra: extra}
	p.terminal = become.Enabled && h.sudoNeedsTerminal.Load()
	s, first := h.start(ctx, p)
	if failed, ok := errors.AsType[*sudoError](first); !ok || failed.asked || p.terminal {
		return s, first
	}
	p.terminal = true
	s, err := h.start(ctx, p)
	switch {
	case err == nil:
		h.sudoNeedsTerminal.Store(true)
	case !errors.Is(err, transport.ErrBecome) && ctx.Err() == nil:
		err = first // there is no terminal to be had
	}
	return s, err
}

// start opens a channel and brings its shell up. The script is sent with the
// session's first lines.
func (h *Host) start(ctx context.Context, p plan) (*session, error) {
	s := &session{tag: "inhaul-" + token(), prefix: marker.NewPrefix(), become: p.become, terminal: p.terminal}
	p.enter(ctx, transport.PhaseSession)
	req := bootRequest(s.tag)
	req.Terminal, req.Extra = p.terminal, p.extra
	var err error
	if s.ch, err = h.open(ctx, req); err != nil {
		if ctx.Err() != nil {
			return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
		}
		return nil, abort.Lost(err, transport.PhaseSession, transport.NotStarted)
	}
	if !h.track(s) {
		s.close()
		return nil, abort.Lost(errClosed, transport.PhaseSession, transport.NotStarted)
	}
	defer context.AfterFunc(ctx, s.close)()

	if err := s.greet(ctx, p); err != nil {
		s.close()
		return nil, err
	}
	s.preamble = marker.Assign(s.prefix) + "; " + p.script + "\n"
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
	if err := s.sudo(ctx); err != nil {
		return err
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

func (s *session) sudo(ctx context.Context) error {
	user, password := s.become.User, s.become.Password
	before, _ := s.snapshot()
	s.send(sudoLine(user, !password.IsZero()))
	for answered := 0; ; answered++ {
		r, ok := s.await(ctx, func(r report) bool { return r.hellos > before.hellos || r.prompts > answered })
		switch {
		case r.hellos > before.hellos:
			return nil
		case !ok:
			e := s.failedStart(ctx, transport.PhaseBecome, transport.ErrBecome, "could not become "+user)
			if e.Kind == transport.ErrBecome {
				e.Err = &sudoError{said: e.Err, user: user, asked: answered > 0}
			}
			return e
		case answered > 0:
			return &transport.Error{
				Kind: transport.ErrBecome, Phase: transport.PhaseBecome, Effect: transport.NotStarted,
				Err: fmt.Errorf("could not become %s: sudo refused the password", user),
			}
		}
		s.send(password.Reveal())
	}
}

// A sudoError is a sudo that exited without starting a shell. Its own words often
// mislead: of a rule that lists other commands it says that a password is required.
type sudoError struct {
	said  error
	user  string
	asked bool // for the password
}

func (e *sudoError) Error() string {
	return fmt.Sprintf("%v (sudoers has to allow /bin/sh as %s, with any arguments and without NOEXEC)", e.said, e.user)
}

// failedStart explains a session that ended, or was given up, before it was ready.
// It quotes whatever the host has printed, such as a demand for a new password.
func (s *session) failedStart(ctx context.Context, phase transport.Phase, kind transport.Kind, what string) *transport.Error {
	var e *transport.Error
	if ctx.Err() != nil {
		e = abort.Error(ctx, phase, transport.NotStarted)
	} else if status, err := s.exitStatus(); err != nil {
		e = abort.Lost(err, phase, transport.NotStarted)
	} else {
		why := cmp.Or(s.printed(), fmt.Sprintf("exit status %d", status))
		return &transport.Error{Kind: kind, Phase: phase, Effect: transport.NotStarted, Err: quoting(what, why)}
	}
	if printed := s.printed(); printed != "" {
		e.Diagnosis = &transport.Diagnosis{Kind: transport.BlockedOnOther, Detail: "the host had printed: " + printed}
	}
	return e
}

// Become returns as whom cmd runs on a host with the given settings, in a form
// that is == for equal meanings; or why that cannot be done.
func Become(become inventory.Become, cmd transport.Command) (inventory.Become, error) {
	if cmd.BecomeUser != "" {
		become.Enabled, become.User = true, cmd.BecomeUser
	}
	switch {
	case !become.Enabled:
		return inventory.Become{}, nil
	case cmd.Raw:
		return become, errors.New("a Raw command cannot become another user, and this host has become enabled")
	case become.Method != "" && become.Method != "sudo":
		return become, fmt.Errorf("become method %q is not supported: only sudo is", become.Method)
	case strings.ContainsAny(become.Password.Reveal(), "\r\n\x00"):
		return become, errors.New("the become password has a line break or a NUL byte, which sudo cannot read")
	}
	return inventory.Become{Enabled: true, User: cmp.Or(become.User, "root"), Password: become.Password}, nil
}
