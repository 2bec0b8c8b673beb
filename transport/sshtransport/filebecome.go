package sshtransport

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/inhaul/inhaul/internal/transfer/sftpstore"
	"github.com/inhaul/inhaul/transport"
)

// findSFTPServer starts OpenSSH's server from where systems keep it. The subsystem would
// run as the login user.
const findSFTPServer = `for server in /usr/lib/openssh/sftp-server /usr/libexec/openssh/sftp-server /usr/lib/ssh/sftp-server ` +
	`/usr/libexec/ssh/sftp-server /usr/libexec/sftp-server; do [ -x "$server" ] && exec "$server"; done; exit 127`

// maxBecomeSessions is how many servers carry one transfer. Each takes two channels, for
// its supervisor and its input, and with the shell's they have to fit sshd's default of ten.
const maxBecomeSessions = 4

// connectUnderBecome implements [hybridstore.Link.Connect] with SFTP servers that are
// commands, and so run as the become user.
func (o *storeOpener) connectUnderBecome(ctx context.Context, dir string) (*sftpstore.Store, error) {
	sessions := min(o.channels, maxBecomeSessions)
	if sessions < 2 || o.conn.dialing != nil {
		return nil, errors.ErrUnsupported // one would be no faster than the shell
	}
	starting, cancel := context.WithTimeout(ctx, o.patience())
	defer cancel()
	first, err := sftpstore.Connect(starting, o.runSFTPServer(ctx, false), o.alive)
	if err != nil {
		return nil, err
	}
	return sftpstore.New(first, sftpstore.Options{Dir: dir, Channels: sessions, OpenExtra: func(opening context.Context) (*sftpstore.Session, error) {
		return sftpstore.Connect(opening, o.runSFTPServer(ctx, true), o.alive)
	}}), nil
}

// An sftpCommand is an SFTP server that runs as a command. It implements [sftpstore.Channel].
type sftpCommand struct {
	conn       *conn
	stdin      *io.PipeWriter
	stdout     *io.PipeReader
	markClosed func()
}

// runSFTPServer starts the command, which ends with Close. A spare one may be closed to
// make room for other work.
func (o *storeOpener) runSFTPServer(ctx context.Context, spare bool) *sftpCommand {
	stdin, toStdin := io.Pipe()
	fromStdout, stdout := io.Pipe()
	closed, markClosed := context.WithCancel(context.Background())
	server := &sftpCommand{conn: o.conn, stdin: toStdin, stdout: fromStdout, markClosed: markClosed}
	cmd := o.login
	cmd.Shell, cmd.Stdin, cmd.Stdout, cmd.KeepSession = findSFTPServer, stdin, stdout, 0

	// Giving up on a session that is being opened would retire the connection. So Close
	// takes effect only once the command has started, or has had its time to.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	starting, started := context.WithTimeout(ctx, cmd.Limits.Start)
	ctx = transport.WithTrace(ctx, &transport.Trace{Phase: func(phase transport.Phase, _ string) {
		if phase == transport.PhaseCommand {
			started()
		}
	}})
	files := &o.conn.files
	o.conn.tasks.spawn(func() {
		defer stop()
		<-starting.Done()
		if spare && ctx.Err() == nil {
			files.mu.Lock()
			defer files.addSpare(server)()
			files.mu.Unlock()
		}
		<-closed.Done()
	})
	o.conn.tasks.spawn(func() {
		_, _ = o.conn.Run(ctx, cmd)
		_, _ = stdin.Close(), stdout.Close()
		stop()
		markClosed()
	})
	return server
}

func (s *sftpCommand) Read(p []byte) (int, error)  { return s.stdout.Read(p) }
func (s *sftpCommand) Write(p []byte) (int, error) { return s.stdin.Write(p) }

func (s *sftpCommand) Close() error {
	s.markClosed()
	return errors.Join(s.stdin.Close(), s.stdout.Close())
}

func (s *sftpCommand) Err() error {
	return cmp.Or(s.conn.deathCause(), errors.New("the SFTP server ended"))
}
