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
	"github.com/inhaul/inhaul/internal/transfer/hybridstore"
	"github.com/inhaul/inhaul/internal/transfer/sftpstore"
	"github.com/inhaul/inhaul/internal/transfer/shellstore"
	"github.com/inhaul/inhaul/transport"
)

// maxSFTPWait is the longest that a transfer waits for SFTP once the shell has started,
// and for the shell once SFTP has.
const maxSFTPWait = 5 * time.Second

// files is what a connection knows of its transfers.
type files struct {
	noSFTP  atomic.Bool
	noShell atomic.Bool

	mu    sync.Mutex
	extra map[io.Closer]struct{} // those that only make a transfer faster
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
		o := &storeOpener{conn: c, login: login, alive: alive, channels: cmp.Or(sharing.Channels, sftpstore.MaxChannels)}
		return o.open(ctx)
	}, func() { unwatch(); cancel(nil) }
}

// A storeOpener reaches a host's files for one transfer: by its shell with SFTP for
// the content, or by whichever of the two the host has.
type storeOpener struct {
	conn     *conn
	login    transport.Command
	alive    func()
	channels int
}

// patience returns how long either of SFTP and the shell may keep the other waiting.
func (o *storeOpener) patience() time.Duration {
	return min(o.login.Limits.Start/3, o.login.Limits.Stall/2, maxSFTPWait)
}

func (o *storeOpener) open(ctx context.Context) (transfer.Store, error) {
	c := o.conn
	if c.host.Become.Enabled || o.login.BecomeUser != "" {
		shell := shellstore.Start(ctx, c.Run, o.login, o.alive)
		if err := shell.Ready(ctx); err != nil {
			return nil, err
		}
		return o.withShell(shell, hybridstore.Link{Connect: o.connectUnderBecome, Costly: true}), nil
	}
	if c.files.noShell.Load() {
		transport.Enter(ctx, transport.PhaseSession, "")
		session, err := o.startSFTP(ctx, c.open)
		if err != nil {
			return nil, err
		}
		return o.sftpStore(session, sftpstore.Options{Retire: c.retireUnanswered}), nil
	}
	return o.openShellOrSFTP(ctx)
}

// openShellOrSFTP starts the shell. If that fails or is slow it tries SFTP too, as an
// SFTP-only account either refuses a shell or never answers.
func (o *storeOpener) openShellOrSFTP(ctx context.Context) (transfer.Store, error) {
	forShell, giveUpShell := context.WithCancel(ctx)
	defer giveUpShell()
	forSFTP, giveUpSFTP := context.WithCancel(ctx)
	defer giveUpSFTP()
	shellPending, shellDone := context.WithCancel(forSFTP)
	defer shellDone()

	var session *sftpstore.Session
	var fallback sync.WaitGroup
	fallback.Go(func() {
		pause(shellPending, o.patience()/2)
		if forSFTP.Err() != nil {
			return
		}
		session, _ = o.startSFTP(forSFTP, o.spareChannel)
		if session != nil && pause(shellPending, o.patience()) {
			giveUpShell()
		}
	})
	shell := shellstore.Start(ctx, o.conn.Run, o.login, o.alive)
	err := shell.Ready(forShell)
	refused := errors.Is(err, transport.ErrProtocol)
	if !refused {
		giveUpSFTP()
	}
	shellDone()
	defer time.AfterFunc(o.patience(), giveUpSFTP).Stop()
	fallback.Wait()

	if session != nil && ctx.Err() == nil && (refused || err != nil && forShell.Err() != nil) {
		o.conn.files.noShell.Store(refused)
		return o.sftpStore(session, sftpstore.Options{Retire: o.conn.retireUnanswered}), nil
	}
	if session != nil {
		session.Close()
	}
	if err != nil {
		return nil, err
	}
	return o.withShell(shell, hybridstore.Link{Connect: o.connectBesideShell}), nil
}

// connectBesideShell implements [hybridstore.Link.Connect].
func (o *storeOpener) connectBesideShell(ctx context.Context, dir string) (*sftpstore.Store, error) {
	files := &o.conn.files
	if files.noSFTP.Load() {
		return nil, errors.ErrUnsupported
	}
	starting, cancel := context.WithTimeout(ctx, o.patience())
	defer cancel()
	session, err := o.startSFTP(starting, o.spareChannel)
	if err != nil {
		files.noSFTP.Store(ctx.Err() == nil && !errors.Is(err, transport.ErrBusy))
		return nil, err
	}
	return o.sftpStore(session, sftpstore.Options{Dir: dir}), nil
}

func (o *storeOpener) withShell(shell *shellstore.Store, link hybridstore.Link) transfer.Store {
	return retiringStore{hybridstore.New(shell, link), o.conn}
}

// A retiringStore retires its connection if the host does not confirm the transfer's end.
type retiringStore struct {
	*hybridstore.Store
	conn *conn
}

func (s retiringStore) Close(ctx context.Context) {
	s.Store.Close(ctx)
	if s.Unconfirmed() {
		s.conn.retireUnanswered()
	}
}

func (c *conn) retireUnanswered() {
	c.retire(&transport.Error{Kind: transport.ErrLost, Err: errors.New("the server left the end of a transfer unanswered")})
}

func (o *storeOpener) sftpStore(first *sftpstore.Session, opts sftpstore.Options) *sftpstore.Store {
	opts.Channels = o.channels
	if o.conn.dialing != nil {
		opts.Channels = 1 // on dropbear each would need a connection
	}
	opts.OpenExtra = func(ctx context.Context) (*sftpstore.Session, error) {
		return o.startSFTP(ctx, o.conn.files.track(o.spareChannel))
	}
	return sftpstore.New(first, opts)
}

type channelOpener func(context.Context, request) (*channel, *transport.Error)

// spareChannel opens a channel if the server has room for it. It waits for the
// answer even if ctx ends, for the connection is none the worse.
func (o *storeOpener) spareChannel(ctx context.Context, req request) (*channel, *transport.Error) {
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
func (o *storeOpener) startSFTP(ctx context.Context, open channelOpener) (*sftpstore.Session, error) {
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
