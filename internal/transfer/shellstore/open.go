package shellstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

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
		if err := s.Ready(ctx); err != nil {
			return nil, err
		}
		return s, nil
	}
}

// Login returns the settings of a transfer that are those of the command that serves it.
func Login(becomeUser string, limits transport.Limits, sharing transport.Sharing) transport.Command {
	return transport.Command{BecomeUser: becomeUser, Limits: limits.Or(transport.Limits{}), KeepSession: sharing.KeepSession}
}

// A Store is a [transfer.Store] on a host's shell.
type Store struct {
	agent     *agent
	probe     *call
	probeSent chan struct{}

	canSum, canStat          bool
	canTar, canGzip, canFind bool
	dir                      string

	window   transfer.Window
	writing  []*write // not yet answered, oldest first
	inFlight int64    // their bytes
	frame    []byte
}

// Start starts the host's side, and returns at once. It reports the command's phases,
// with [transport.PhaseTransfer] in place of the last. The Store lasts until ctx ends
// or it is closed.
func Start(ctx context.Context, run Run, login transport.Command, alive func()) *Store {
	var started atomic.Bool
	traced := transport.WithTrace(ctx, &transport.Trace{Phase: func(phase transport.Phase, via string) {
		if started.Load() {
			return
		}
		if phase == transport.PhaseCommand {
			started.Store(true)
			phase = transport.PhaseTransfer
		}
		transport.Enter(ctx, phase, via)
	}})
	s := &Store{agent: startAgent(traced, run, login, alive), probe: &call{line: "probe"}, probeSent: make(chan struct{})}
	go func() {
		defer close(s.probeSent)
		s.agent.send(s.probe)
	}()
	return s
}

// Ready waits until the host's side runs. After an error the Store is closed.
func (s *Store) Ready(ctx context.Context) error {
	select {
	case <-s.probeSent:
	case <-ctx.Done():
		return s.abortStart()
	}
	if s.agent.wait(ctx, s.probe) != nil {
		return s.abortStart()
	}
	tools, dir, _ := strings.Cut(string(s.probe.output), "\n")
	has := func(tool string) bool { return slices.Contains(strings.Fields(tools), tool) }
	s.canSum, s.canStat, s.dir = has("sum"), has("stat"), strings.TrimSuffix(dir, "\n")
	s.canTar, s.canGzip, s.canFind = has("tar") && has("xargs"), has("gzip"), has("find")
	return nil
}

// abortStart closes a Store that did not start, and returns why it did not.
func (s *Store) abortStart() error {
	s.agent.stop()
	s.agent.close()
	<-s.probeSent
	e := transport.Error{Kind: transport.ErrProtocol, Err: s.agent.err}
	if known, ok := errors.AsType[*transport.Error](s.agent.err); ok {
		e = *known
	}
	e.Effect = transport.NotStarted // no call but probe was sent
	if e.Phase == transport.PhaseCommand || e.Phase == "" {
		e.Phase = transport.PhaseTransfer
	}
	return &e
}

// CanStat reports whether the host has a stat program, which Stat and List need.
func (s *Store) CanStat() bool { return s.canStat }

// RoundTrip returns the shortest time in which the host has answered a call.
func (s *Store) RoundTrip() time.Duration { return time.Duration(s.agent.fastest.Load()) }

// Dir returns the directory at which relative paths start, or "" if it is not known.
func (s *Store) Dir() string { return s.dir }

// Close implements [transfer.Store].
func (s *Store) Close(context.Context) { s.agent.close() }

// Unconfirmed reports, after Close, whether the host failed to say that its side
// had ended. The connection is then not to be trusted.
func (s *Store) Unconfirmed() bool { return s.agent.unclean }

// Diagnosis implements [transfer.Diagnoser]. A shell that was waiting for the client's
// next call was not what held the transfer up.
func (s *Store) Diagnosis() *transport.Diagnosis {
	e, ok := errors.AsType[*transport.Error](s.agent.err)
	if !ok || e.Diagnosis == nil || e.Diagnosis.Kind == transport.BlockedOnInput || len(s.agent.waiting) == 0 {
		return nil
	}
	return e.Diagnosis
}
