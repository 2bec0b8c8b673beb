package sshtransport

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// The login methods.
const (
	byKey       = "publickey"
	byPassword  = "password"
	byChallenge = "keyboard-interactive"
)

// maxKeysFirst is how many keys may fail before the password is tried, ahead of
// further keys that the settings do not name. OpenSSH hangs up at the sixth failure.
const maxKeysFirst = 4

var errNoMoreMethods = errors.New("nothing left to try")

// A login chooses what to try next, and remembers it all for the error.
type login struct {
	route        *route
	keys         []userKey
	certificates []*ssh.Certificate
	password     inventory.Secret
	challenge    func(context.Context, inventory.Host, Challenge) ([]inventory.Secret, error)

	steps   []func() []offer
	queue   []offer
	offered []ssh.PublicKey

	binding      binding
	agent        []ssh.Signer
	agentAsked   bool
	releaseAgent func()

	passwordSent, challenged bool

	tried, notes     []string
	allowed, partial []string
	refused          bool
	banner           string
	waitingFor       string
	failure          error // from the caller's challenge function
	local            error // this machine ran out of something
}

func (t *Transport) newLogin(ctx context.Context, r *route) (*login, *transport.Error) {
	files, notes, err := t.loadKeys(r.host.Identity, r.keys)
	if err != nil {
		return nil, configError(err)
	}
	l := &login{route: r, notes: notes, challenge: t.challenge}
	for _, path := range r.settings.CertificateFiles {
		if cert, err := t.keysOf(r.host.Identity).certificate(path); err != nil {
			l.note("certificate file: " + err.Error())
		} else {
			l.certificates = append(l.certificates, cert)
		}
	}
	var fetched Credentials
	if t.credentials != nil {
		// This comes before the dial, as a server penalises connections that never log in.
		transport.Enter(ctx, transport.PhaseAuth, r.via())
		fetched, err = t.credentials(ctx, r.host)
		switch {
		case ctx.Err() != nil:
			return nil, interruptedAt(ctx, transport.PhaseAuth, "credentials")
		case err != nil:
			return nil, notStarted(transport.ErrAuth, transport.PhaseAuth, fmt.Errorf("fetching credentials: %w", err))
		case slices.Contains(fetched.Signers, nil):
			return nil, configError(errors.New("the credentials have a nil signer"))
		}
	}
	if r.host.KeyFile != "" {
		l.keys, files = slices.Clip(files[:1]), files[1:]
	}
	for _, signer := range slices.Concat(fetched.Signers, t.signers) {
		l.keys = append(l.keys, signerKey(signer))
	}
	l.keys = append(l.keys, files...)
	for _, id := range l.keys {
		// As with ssh, a certificate that is named as a key goes with whichever key it is for.
		if cert, ok := id.key.public.(*ssh.Certificate); ok && id.name != "" {
			l.certificates = append(l.certificates, cert)
		}
	}
	l.password = cmp.Or(r.host.Password, fetched.Password, t.password)
	l.steps = l.offers(ctx)
	return l, nil
}

// digest is the same for logins with the same named keys, certificates and password.
func (l *login) digest() [sha256.Size]byte {
	text := []byte(l.password.Reveal())
	for _, id := range l.keys {
		if id.key.public != nil {
			text = append(text, id.key.public.Marshal()...)
		}
		if id.cert != nil {
			text = append(text, id.cert.Marshal()...)
		}
	}
	for _, cert := range l.certificates {
		text = append(text, cert.Marshal()...)
	}
	return sha256.Sum256(text)
}

// close drops the agent and the keys, since x/crypto keeps its callbacks for the life
// of the connection.
func (l *login) close() {
	if l.releaseAgent != nil {
		l.releaseAgent()
	}
	*l = login{}
}

func (l *login) note(text string) {
	if !slices.Contains(l.notes, text) {
		l.notes = append(l.notes, text)
	}
}

func (l *login) addBanner(text string) error {
	l.banner = excerpt(l.banner + "\n" + text)
	return nil
}

// await records what the login waits for until done is called. If ctx ends first,
// the record stays, for the error.
func (l *login) await(ctx context.Context, what string) (done func()) {
	l.waitingFor = what
	return func() {
		if ctx.Err() == nil {
			l.waitingFor = ""
		}
	}
}

// withholdSecrets is for a host whose key has changed, where ssh too sends
// nothing that an impostor could use.
func (l *login) withholdSecrets() {
	if !l.password.IsZero() || l.challenge != nil {
		l.note("passwords are not sent to a host whose key has changed")
	}
	l.password, l.challenge = inventory.Secret{}, nil
}

// next implements [ssh.ClientAuthCallback].
func (l *login) next(ctx context.Context, state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	l.allowed, l.partial = state.AllowedMethods, state.PartialSuccessMethods
	l.refused = len(l.tried) > 0
	if err := cmp.Or(ctx.Err(), l.failure); err != nil {
		return nil, err
	}
	for _, anyKey := range [...]bool{false, true} {
		for _, method := range l.route.methods {
			if !slices.Contains(l.allowed, method) {
				continue
			}
			if auth := l.method(ctx, method, anyKey); auth != nil {
				return auth, nil
			}
		}
	}
	return nil, errNoMoreMethods
}

func (l *login) method(ctx context.Context, name string, anyKey bool) ssh.AuthMethod {
	hasPassword := !l.password.IsZero() && !l.passwordSent
	switch {
	case name == byKey:
		o, ok := l.peek()
		if !ok || !o.named && !anyKey && len(l.offered) >= maxKeysFirst {
			return nil
		}
		l.offered, l.tried = append(l.offered, o.signer.PublicKey()), append(l.tried, o.name)
		return ssh.PublicKeys(l.observed(ctx, o))
	case name == byPassword && hasPassword:
		l.passwordSent, l.tried = true, append(l.tried, byPassword)
		return ssh.Password(l.password.Reveal())
	case name == byChallenge && !l.challenged && (hasPassword || l.challenge != nil):
		l.challenged, l.tried = true, append(l.tried, byChallenge)
		return ssh.KeyboardInteractive(func(name, instruction string, questions []string, echoes []bool) ([]string, error) {
			answers, err := l.answer(ctx, Challenge{name, instruction, questions}, echoes)
			l.failure = err
			return answers, err
		})
	}
	return nil
}

// peek returns the first key that has not been offered.
func (l *login) peek() (offer, bool) {
	for {
		for ; len(l.queue) > 0; l.queue = l.queue[1:] {
			key := l.queue[0].signer.PublicKey()
			if !slices.ContainsFunc(l.offered, func(old ssh.PublicKey) bool { return sameKey(old, key) }) {
				return l.queue[0], true
			}
		}
		if len(l.steps) == 0 {
			return offer{}, false
		}
		l.queue, l.steps = l.steps[0](), l.steps[1:]
	}
}

func (l *login) answer(ctx context.Context, c Challenge, echoes []bool) ([]string, error) {
	if len(c.Questions) == 0 {
		return nil, l.addBanner(c.Instruction)
	}
	// Prompts are translated, so without a callback any single hidden one gets the password.
	asksPassword := len(c.Questions) == 1 && !echoes[0] &&
		(l.challenge == nil || strings.Contains(strings.ToLower(c.Questions[0]), "password"))
	if asksPassword && !l.password.IsZero() && !l.passwordSent {
		l.passwordSent = true
		return []string{l.password.Reveal()}, nil
	}
	if l.challenge == nil {
		return nil, fmt.Errorf("no answer to %q (sshtransport.WithKeyboardInteractive)", excerpt(strings.Join(c.Questions, "\n")))
	}
	defer l.await(ctx, "the keyboard-interactive answers")()
	secrets, err := l.challenge(ctx, l.route.host, c)
	if err != nil {
		return nil, fmt.Errorf("keyboard-interactive: %w", err)
	}
	if len(secrets) != len(c.Questions) {
		return nil, fmt.Errorf("keyboard-interactive: %d answers to %d questions", len(secrets), len(c.Questions))
	}
	answers := make([]string, len(secrets))
	for i, secret := range secrets {
		answers[i] = secret.Reveal()
	}
	return answers, nil
}

// wasRefused reports whether a server that hung up had turned something down.
func (l *login) wasRefused() bool { return l.refused || l.local != nil }

// explain says why the login failed, given the error that ended it.
func (l *login) explain(err error) error {
	text := "login as " + l.route.settings.User + " refused: "
	if len(l.tried) > 0 {
		text += "tried " + strings.Join(l.tried, ", ")
	} else {
		text += "no key or password to try"
	}
	if len(l.partial) > 0 {
		text += "; " + excerpt(strings.Join(l.partial, ", ")) + " was accepted but is not enough"
	}
	if len(l.allowed) > 0 {
		text += "; the server takes " + excerpt(strings.Join(l.allowed, ", "))
	}
	for _, note := range l.notes {
		text += "; " + note
	}
	if l.banner != "" {
		text += "; the server said: " + l.banner
	}
	switch {
	case l.local != nil:
		return fmt.Errorf("%s; %w", text, l.local)
	case errors.Is(err, errNoMoreMethods):
		return errors.New(text)
	case l.failure != nil:
		return fmt.Errorf("%s; %w", text, l.failure)
	}
	if isDisconnect(err) {
		text += "; " + excerpt(err.Error())
	} else {
		text += "; " + connectionError(err).Error()
	}
	if len(l.offered) > maxKeysFirst {
		text += "; name the right key, so that it goes first"
	}
	return errors.New(text)
}
