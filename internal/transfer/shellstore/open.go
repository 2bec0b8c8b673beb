package shellstore

import (
	"context"
	"errors"
	"sync"

	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

// A Transferer is a [transport.Transferer] that needs only commands.
type Transferer struct{ Run Run }

// Upload implements [transport.Transferer].
func (t Transferer) Upload(ctx context.Context, up transport.Upload) (transport.TransferResult, error) {
	return transfer.Upload(ctx, t.opener(Login(up.BecomeUser, up.Limits, up.Sharing)), up)
}

// Download implements [transport.Transferer].
func (t Transferer) Download(ctx context.Context, down transport.Download) (transport.TransferResult, error) {
	return transfer.Download(ctx, t.opener(Login(down.BecomeUser, down.Limits, down.Sharing)), down)
}

func (t Transferer) opener(login transport.Command) transfer.Opener {
	return func(ctx context.Context, alive func()) (transfer.Store, error) {
		s := Start(ctx, t.Run, login, alive)
		if err := s.Equip(ctx); err != nil {
			return nil, err
		}
		return s, nil
	}
}

// Login returns the settings of a transfer that are those of the command that serves it.
func Login(becomeUser string, limits transport.Limits, sharing transport.Sharing) transport.Command {
	return transport.Command{BecomeUser: becomeUser, Limits: limits.Or(transport.Limits{}), KeepSession: sharing.KeepSession}
}

// A Store is a [transfer.Store] on a host's shell. Until [Store.Equip] it can only
// work out checksums and make stages.
type Store struct {
	agent    *agent
	hello    *call
	admitted chan struct{}
	greeted  chan struct{} // closed once hello has been sent

	window   transfer.Window
	writing  []*write // not yet answered, oldest first
	inFlight int64    // their bytes
	frame    []byte
}

// Start starts the host's side, and returns at once. It reports the phases before
// the command's own. The Store lasts until ctx ends or it is closed.
func Start(ctx context.Context, run Run, login transport.Command, alive func()) *Store {
	s := &Store{hello: &call{line: "hello"}, admitted: make(chan struct{}), greeted: make(chan struct{})}
	admit := sync.OnceFunc(func() { close(s.admitted) })
	var (
		mu    sync.Mutex
		begun bool
	)
	traced := transport.WithTrace(ctx, &transport.Trace{Phase: func(phase transport.Phase, via string) {
		mu.Lock()
		defer mu.Unlock()
		if begun = begun || phase == transport.PhaseCommand; !begun {
			transport.Enter(ctx, phase, via)
		}
		if phase != transport.PhaseSession {
			admit()
		}
	}})
	s.agent = startAgent(traced, func(ctx context.Context, cmd transport.Command) (int, error) {
		defer admit()
		return run(ctx, cmd)
	}, login, alive)
	go func() {
		defer close(s.greeted)
		s.agent.send(s.hello)
	}()
	return s
}

// Admitted is closed once the server has given the Store a session, or it has failed.
func (s *Store) Admitted() <-chan struct{} { return s.admitted }

// Ready waits until the host's side runs. After an error the Store is closed.
func (s *Store) Ready(ctx context.Context) error {
	select {
	case <-s.greeted:
		return s.opening(s.agent.wait(ctx, s.hello))
	case <-ctx.Done():
		return s.opening(ctx.Err())
	}
}

// Equip is Ready for a Store that is to move the files itself.
func (s *Store) Equip(ctx context.Context) error {
	<-s.greeted
	c := &call{line: "equip"}
	if err := s.opening(s.agent.ask(ctx, c)); err != nil {
		return err
	}
	if c.failed {
		s.Close(ctx)
		return &transport.Error{Kind: transport.ErrProtocol, Phase: transport.PhaseShell, Effect: transport.NotStarted, Err: cause(c.stderr)}
	}
	return nil
}

// opening closes the Store if err is not nil, and returns why it did not open.
func (s *Store) opening(err error) error {
	if err == nil {
		return nil
	}
	s.agent.stop()
	s.agent.close()
	<-s.greeted
	e := transport.Error{Kind: transport.ErrProtocol, Err: s.agent.err}
	if known, ok := errors.AsType[*transport.Error](s.agent.err); ok {
		e = *known
	}
	if e.Effect = transport.NotStarted; e.Phase == transport.PhaseCommand || e.Phase == "" {
		e.Phase = transport.PhaseShell
	}
	return &e
}

// Close implements [transfer.Store].
func (s *Store) Close(context.Context) { s.agent.close() }

// Unconfirmed reports, after Close, whether the host failed to say that its side
// had ended. The connection is then not to be trusted.
func (s *Store) Unconfirmed() bool { return s.agent.unclean }
