package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/remote/become"
	"github.com/inhaul/inhaul/transport"
)

// promptPause is how long a method has to be silent after a colon before that counts as
// its prompt, and not as the first piece of a message.
const promptPause = 50 * time.Millisecond

// startAs starts a session as p's user, by the first of the method's attempts that works.
func (h *Host) startAs(ctx context.Context, p plan) (*session, error) {
	if !p.become.Enabled {
		return h.start(ctx, p)
	}
	key := attemptKey{p.become, p.terminal}
	attempts := become.Attempts(p.become, becomeBoot)
	if p.terminal {
		attempts = slices.DeleteFunc(attempts, func(a become.Attempt) bool { return !a.Terminal })
	}
	h.mu.Lock()
	first := h.attempts[key]
	h.mu.Unlock()

	var refusal error
	for i := first; i < len(attempts); i++ {
		p.attempt, p.terminal = attempts[i], attempts[i].Terminal
		s, err := h.start(ctx, p)
		exited, isExit := errors.AsType[*methodExit](err)
		switch {
		case err == nil:
			// A method can fail for a moment, and a terminal merges stderr into stdout for as
			// long as the connection lasts. So the need for one is checked, now that it works.
			if twin := i - len(attempts)/2; p.terminal && !key.terminal && twin >= first {
				p.attempt, p.terminal, p.extra = attempts[twin], false, true
				if onPipes, err := h.start(ctx, p); err == nil {
					s.close()
					s, i = onPipes, twin
				}
			}
			h.mu.Lock()
			h.attempts[key] = i
			h.mu.Unlock()
			return s, nil
		case refusal != nil && p.terminal && !errors.Is(err, transport.ErrBecome) && !errors.Is(err, transport.ErrLost) && ctx.Err() == nil:
			return nil, refusal // there is no terminal to be had
		case !isExit || exited.asked:
			return nil, err
		}
		refusal = err
	}
	return nil, refusal
}

// changeUser has the session's shell replaced by the other user's.
func (s *session) changeUser(ctx context.Context, a become.Attempt) error {
	before, _ := s.snapshot()
	greeted := func(r report) bool { return r.hellos > before.hellos }
	if s.terminal {
		s.becomeHello.Store(int32(before.hellos) + 1)
	}
	s.send(becomeLine(s.become.User, a))
	for seen, answered := before, false; ; answered = true {
		var asks bool
		if a.Login && (a.Prompt == become.NoPrompt || answered) {
			s.logIn(ctx, func(r report) bool { return greeted(r) || r.prompts > seen.prompts })
		}
		seen, asks = s.awaitPrompt(ctx, a.Prompt, seen, greeted)
		switch {
		case greeted(seen):
			s.send(": " + s.tag) // see becomeBoot
			return nil
		case !asks:
			e := s.failedStart(ctx, transport.PhaseBecome, transport.ErrBecome, "could not become "+s.become.User)
			if e.Kind == transport.ErrBecome {
				e.Err = &methodExit{said: e.Err, hint: a.Hint, asked: answered}
			}
			return e
		case answered:
			return s.passwordError("refused the password")
		case s.become.Password.IsZero():
			return s.passwordError("asks for a password, and there is none")
		}
		s.send(s.become.Password.Reveal())
	}
}

// abandon closes a session whose start was interrupted. It first gives a become method on
// a terminal a moment to finish. Before 1.9.15, sudo's child polls until it is in the
// foreground of sudo's own terminal, and a hang-up just then leaves it polling for ever.
func (s *session) abandon() {
	s.awaitFor(time.Second, func(r report) bool { return r.hellos >= int(s.becomeHello.Load()) })
	s.close()
}

// logIn gives a login shell its line. A terminal drops what is typed too early, so there it
// is repeated until done. becomeBoot skips any that are left over.
func (s *session) logIn(ctx context.Context, done func(report) bool) {
	for pause := 100 * time.Millisecond; ; pause *= 2 {
		s.send(loginLine(s.tag))
		if !s.terminal {
			return
		}
		limited, cancel := context.WithTimeout(ctx, pause)
		r, ok := s.await(limited, done)
		cancel()
		if ok || r.ended() || ctx.Err() != nil {
			return
		}
	}
}

// awaitPrompt waits for a prompt that is newer than since. It gives up when done is
// satisfied, or the channel or ctx ends.
func (s *session) awaitPrompt(ctx context.Context, prompt become.Prompt, since report, done func(report) bool) (_ report, asks bool) {
	for {
		r, ok := s.await(ctx, func(r report) bool {
			return done(r) || r.prompts > since.prompts || prompt == become.OwnPrompt && r.endsInPrompt && r.noise > since.noise
		})
		if !ok || done(r) || r.prompts > since.prompts {
			return r, ok && !done(r)
		}
		if later, more := s.awaitFor(promptPause, func(later report) bool { return later.noise > r.noise }); !more {
			return later, !later.ended()
		}
	}
}

func (s *session) passwordError(what string) error {
	return &transport.Error{
		Kind: transport.ErrBecome, Phase: transport.PhaseBecome, Effect: transport.NotStarted,
		Err: fmt.Errorf("could not become %s: %s %s", s.become.User, s.become.Method, what),
	}
}

// A methodExit is a become method that exited without starting a shell. Its own words
// often mislead: of a rule that lists other commands, sudo says that a password is required.
type methodExit struct {
	said  error
	hint  string
	asked bool // for the password
}

func (e *methodExit) Error() string {
	if e.hint == "" {
		return e.said.Error()
	}
	return fmt.Sprintf("%v (%s)", e.said, e.hint)
}
