package sshtransport

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/internal/transfer/sftpstore"
	"github.com/inhaul/inhaul/internal/transfer/shellstore"
	"github.com/inhaul/inhaul/transport"
)

// maxWaitForOther is the longest that SFTP gets to start once the shell has, and
// the other way round.
const maxWaitForOther = 5 * time.Second

// files is what a connection knows of its transfers.
type files struct {
	noSFTP  atomic.Bool
	noShell atomic.Bool

	mu    sync.Mutex
	extra map[*channel]struct{} // those that only make a transfer faster
}

// Upload implements [transport.Transferer].
func (c *conn) Upload(ctx context.Context, up transport.Upload) (transport.TransferResult, error) {
	ctx, open, done := c.beginTransfer(ctx, shellstore.Login(up.BecomeUser, up.Limits, up.Sharing), up.Sharing)
	defer done()
	return transfer.Upload(ctx, open, up)
}

// Download implements [transport.Transferer].
func (c *conn) Download(ctx context.Context, down transport.Download) (transport.TransferResult, error) {
	ctx, open, done := c.beginTransfer(ctx, shellstore.Login(down.BecomeUser, down.Limits, down.Sharing), down.Sharing)
	defer done()
	return transfer.Download(ctx, open, down)
}

// beginTransfer returns a context that ends if the link falls silent, the way to
// the host's files, and the function that releases both.
func (c *conn) beginTransfer(ctx context.Context, login transport.Command, sharing transport.Sharing) (context.Context, transfer.Opener, func()) {
	ctx, cancel := abort.WithContext(ctx)
	unwatch := c.watch(login.Limits.LostAfter, cancel)
	return ctx, func(ctx context.Context, alive func()) (transfer.Store, error) {
		o := &opening{conn: c, login: login, alive: alive, channels: cmp.Or(sharing.Channels, sftpstore.MaxChannels)}
		return o.open(ctx)
	}, func() { unwatch(); cancel(nil) }
}

// An opening finds the best way to a host's files: SFTP with a shell to help it, or
// whichever of the two the host has.
type opening struct {
	conn     *conn
	login    transport.Command
	alive    func()
	channels int
}

func (o *opening) open(ctx context.Context) (transfer.Store, error) {
	c := o.conn
	becomes := c.host.Become.Enabled || o.login.BecomeUser != ""
	if c.files.noShell.Load() && !becomes {
		transport.Enter(ctx, transport.PhaseSession, "")
		session, err := o.startSFTP(ctx, c.open)
		if err != nil {
			return nil, err
		}
		return o.overSFTP(session, nil), nil
	}
	// The shell goes first, as it can do the whole job if there is room for only one.
	shell := shellstore.Start(ctx, c.Run, o.login, o.alive)
	if <-shell.Admitted(); becomes || c.files.noSFTP.Load() {
		return o.overShell(ctx, shell)
	}

	// Either may hang, so each has only so long once the other has started.
	patience := min(o.login.Limits.Start/3, maxWaitForOther)
	forShell, giveUpShell := context.WithCancel(ctx)
	defer giveUpShell()
	forSFTP, giveUpSFTP := context.WithCancel(ctx)
	defer giveUpSFTP()
	var shellErr error
	var waiting sync.WaitGroup
	waiting.Go(func() {
		shellErr = shell.Ready(forShell)
		if shellErr == nil || errors.Is(shellErr, transport.ErrProtocol) {
			pause(forSFTP, patience)
		}
		giveUpSFTP()
	})
	session, err := o.startSFTP(forSFTP, o.spareChannel)
	if giveUpSFTP(); err == nil {
		defer time.AfterFunc(patience, giveUpShell).Stop()
	}
	waiting.Wait()

	switch {
	case shellErr == nil && err == nil:
		return o.overSFTP(session, shell), nil
	case shellErr == nil:
		c.files.noSFTP.Store(ctx.Err() == nil && !errors.Is(err, transport.ErrBusy))
		return o.overShell(ctx, shell)
	case err != nil:
		return nil, shellErr
	case ctx.Err() != nil || errors.Is(shellErr, transport.ErrLost):
		session.Close()
		return nil, shellErr
	}
	c.files.noShell.Store(errors.Is(shellErr, transport.ErrProtocol))
	return o.overSFTP(session, nil), nil
}

func (o *opening) overShell(ctx context.Context, shell *shellstore.Store) (transfer.Store, error) {
	if err := shell.Equip(ctx); err != nil {
		return nil, err
	}
	return shellOnly{shell, o.conn}, nil
}

type shellOnly struct {
	*shellstore.Store
	conn *conn
}

func (s shellOnly) Close(ctx context.Context) {
	if s.Store.Close(ctx); s.Unconfirmed() {
		s.conn.retireUnanswered()
	}
}

func (c *conn) retireUnanswered() {
	c.retire(&transport.Error{Kind: transport.ErrLost, Err: errors.New("the server left the end of a transfer unanswered")})
}

func (o *opening) overSFTP(session *sftpstore.Session, helper sftpstore.Helper) transfer.Store {
	c := o.conn
	if c.dialing != nil {
		o.channels = 1 // on dropbear each would need a connection
	}
	return sftpstore.New(session, sftpstore.Options{
		Helper: helper, Channels: o.channels, Retire: c.retireUnanswered,
		OpenExtra: func(ctx context.Context) (*sftpstore.Session, error) {
			return o.startSFTP(ctx, c.files.track(o.spareChannel))
		},
	})
}

type channelOpener func(context.Context, request) (*channel, *transport.Error)

// spareChannel opens a channel if the server has room for it. It waits for the
// answer even if ctx ends, for the connection is none the worse.
func (o *opening) spareChannel(ctx context.Context, req request) (*channel, *transport.Error) {
	c := o.conn
	if c.dialing != nil {
		return c.open(ctx, req)
	}
	opened := make(chan struct{})
	var (
		ch  *channel
		err *transport.Error
	)
	c.tasks.spawn(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.login.Limits.Start)
		defer cancel()
		ch, err = c.openOnce(ctx, req)
		close(opened)
	})
	select {
	case <-opened:
		return ch, err
	case <-ctx.Done():
		c.tasks.spawn(func() {
			if <-opened; ch != nil {
				_ = ch.Close()
			}
		})
		return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
	}
}

// startSFTP starts SFTP on a channel from open.
func (o *opening) startSFTP(ctx context.Context, open channelOpener) (*sftpstore.Session, error) {
	ch, refused := open(ctx, request{subsystem: "sftp"})
	if refused != nil {
		return nil, refused
	}
	// Unread, stderr would use up the window that it shares with stdout.
	o.conn.tasks.spawn(func() { _, _ = io.Copy(io.Discard, ch.Stderr()) })
	session, err := sftpstore.Connect(ctx, sftpChannel{ch}, o.alive)
	switch {
	case err == nil:
		return session, nil
	case ctx.Err() != nil:
		return nil, abort.Error(ctx, transport.PhaseSession, transport.NotStarted)
	}
	return nil, notStarted(transport.ErrProtocol, transport.PhaseSession, errors.New("SFTP did not start: "+excerpt(err.Error())))
}

// An sftpChannel implements [sftpstore.Channel].
type sftpChannel struct{ *channel }

func (s sftpChannel) Read(p []byte) (int, error) { return s.stdout.Read(p) }

func (s sftpChannel) Err() error {
	return cmp.Or(s.conn.deathCause(), errors.New("the SFTP server ended"))
}

// track returns an opener whose channels yield may close.
func (f *files) track(open channelOpener) channelOpener {
	return func(ctx context.Context, req request) (*channel, *transport.Error) {
		ch, err := open(ctx, req)
		if err != nil {
			return nil, err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.extra == nil {
			f.extra = map[*channel]struct{}{}
		}
		f.extra[ch] = struct{}{}
		ch.release = func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.extra, ch)
		}
		return ch, nil
	}
}

// yield closes one of the channels that transfers can do without, and reports
// whether there was any.
func (f *files) yield() bool {
	var spare *channel
	f.mu.Lock()
	for spare = range f.extra {
		break
	}
	f.mu.Unlock()
	if spare != nil {
		_ = spare.Close()
	}
	return spare != nil
}
