package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var errNeedsTerminal = errors.New("sudo wants a terminal")

// A plan says what session to start.
type plan struct {
	become   inventory.Become
	program  string
	terminal bool
	extra    bool // the second session of a command
}

// enter reports a phase of the start-up, unless the command has others to report.
func (p plan) enter(ctx context.Context, phase transport.Phase) {
	if !p.extra {
		transport.Enter(ctx, phase, "")
	}
}

// startSupervisor starts a session for the supervisor, on a terminal if sudo
// insists on one.
func (h *Host) startSupervisor(ctx context.Context, become inventory.Become, extra bool) (*session, error) {
	p := plan{become: become, program: supervisorProgram, extra: extra}
	p.terminal = become.Enabled && h.sudoNeedsTerminal.Load()
	s, err := h.start(ctx, p)
	if errors.Is(err, errNeedsTerminal) {
		h.sudoNeedsTerminal.Store(true)
		p.terminal = true
		return h.start(ctx, p)
	}
	return s, err
}

// start opens a channel and brings its shell up. The program is sent with the
// session's first lines.
func (h *Host) start(ctx context.Context, p plan) (*session, error) {
	s := &session{tag: "inhaul-" + token(), nonce: token(), become: p.become, terminal: p.terminal}
	p.enter(ctx, transport.PhaseSession)
	var err error
	if s.ch, err = h.open(ctx, Request{Line: "exec " + boot + s.tag, Terminal: p.terminal, Extra: p.extra}); err != nil {
		if ctx.Err() != nil {
			return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
		}
		return nil, lost(err, transport.PhaseSession, transport.NotStarted)
	}
	if !h.track(s) {
		s.close()
		return nil, lost(errClosed, transport.PhaseSession, transport.NotStarted)
	}
	defer context.AfterFunc(ctx, s.close)()

	if err := s.greet(ctx, p); err != nil {
		s.close()
		return nil, err
	}
	s.preamble = "nonce=" + s.nonce + "; " + p.program + "\n"
	if p.program == supervisorProgram {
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
	before, _ := s.look()
	s.send(rawTerminal)
	if _, ok := s.await(ctx, func(r report) bool { return r.hellos > before.hellos }); !ok {
		return s.failedStart(ctx, transport.PhaseShell, transport.ErrProtocol, "the terminal could not be set up")
	}
	return nil
}

func (s *session) sudo(ctx context.Context) error {
	user, password := s.become.User, s.become.Password
	before, _ := s.look()
	s.send(sudoLine(user, !password.IsZero()))
	for answered := 0; ; answered++ {
		r, ok := s.await(ctx, func(r report) bool { return r.hellos > before.hellos || r.prompts > answered })
		switch {
		case r.hellos > before.hellos:
			return nil
		case !ok && ctx.Err() == nil && answered == 0 && !s.terminal && strings.Contains(s.said(), "tty"):
			return &transport.Error{Kind: transport.ErrBecome, Phase: transport.PhaseBecome, Effect: transport.NotStarted, Err: errNeedsTerminal}
		case !ok:
			return s.failedStart(ctx, transport.PhaseBecome, transport.ErrBecome, "could not become "+user)
		case answered > 0:
			return &transport.Error{
				Kind: transport.ErrBecome, Phase: transport.PhaseBecome, Effect: transport.NotStarted,
				Err: fmt.Errorf("could not become %s: sudo refused the password", user),
			}
		}
		s.send(password.Reveal())
	}
}

// failedStart explains a session that ended, or was given up, before a hello.
func (s *session) failedStart(ctx context.Context, phase transport.Phase, kind transport.Kind, what string) error {
	if ctx.Err() != nil {
		return abort.Error(ctx, phase, transport.NotStarted)
	}
	status, err := s.exitStatus()
	if err != nil {
		return lost(err, phase, transport.NotStarted)
	}
	why := cmp.Or(s.said(), fmt.Sprintf("exit status %d", status))
	if password := s.become.Password; !password.IsZero() {
		why = strings.ReplaceAll(why, password.Reveal(), password.String())
	}
	return &transport.Error{Kind: kind, Phase: phase, Effect: transport.NotStarted, Err: fmt.Errorf("%s: %s", what, why)}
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
