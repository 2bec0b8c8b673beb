// Package sftpstore moves files over SFTP, with many requests in flight, and over
// several channels where one's window would be the limit.
//
// Package sftp has no way to give up on a request, so each runs in a goroutine that
// its caller can leave, and that closing the channel frees.
package sftpstore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/pkg/sftp"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

const (
	// Every server takes smallChunk. OpenSSH takes largeChunk, at less cost a byte.
	smallChunk = 32 << 10
	largeChunk = 128 << 10
)

// A Channel leads to an SFTP server.
type Channel interface {
	io.ReadWriter
	// Close frees every Read and Write at once. It may be called more than once.
	Close() error
	// Err says why the channel has ended.
	Err() error
}

// A Session is an SFTP session.
type Session struct {
	channel Channel
	client  *sftp.Client
	in      *packetReader
	out     *packetWriter
	load    atomic.Int64 // bytes in flight
}

// Connect starts SFTP on ch, which it closes if that fails or ctx ends first.
func Connect(ctx context.Context, ch Channel, alive func()) (*Session, error) {
	defer context.AfterFunc(ctx, func() { _ = ch.Close() })()
	l := &Session{channel: ch, in: &packetReader{from: bufio.NewReader(aliveReader{ch, alive})}, out: &packetWriter{Channel: ch}}
	err := recovering(func() (err error) {
		l.client, err = sftp.NewClientPipe(l.in, l.out, sftp.MaxPacketUnchecked(largeChunk))
		return err
	})
	if err != nil {
		_ = ch.Close()
		return nil, err
	}
	return l, nil
}

// Close ends the session without waiting for the server.
func (l *Session) Close() {
	_ = l.channel.Close()
	_ = l.client.Close()
}

// recovering calls f, which parses what a server sent.
func recovering(f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("malformed answer: %v", v)
		}
	}()
	return f()
}

// errUnexplained stands for SSH_FX_FAILURE with OpenSSH's text, which is "Failure".
var errUnexplained = errors.New("it failed, and SFTP does not say why")

// storeError turns an error of package sftp into a Store's.
func (l *Session) storeError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	status, _ := errors.AsType[*sftp.StatusError](err)
	switch ended := l.in.ended.Load(); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
	case status != nil && status.FxCode() == sftp.ErrSSHFxFailure && strings.HasPrefix(status.Error(), `sftp: "Failure"`):
		err = errUnexplained
	case status != nil:
		err = errors.New(hosttext.Excerpt(status.Error(), 200))
		if status.FxCode() == sftp.ErrSSHFxBadMessage {
			err = syscall.ENAMETOOLONG // OpenSSH has no better code for it
		}
	case ended != nil && errors.Is(*ended, transfer.ErrTooMany):
		err = transfer.ErrTooMany
	case ended != nil, errors.Is(err, errWrite):
		return &transport.Error{Kind: transport.ErrLost, Err: l.channel.Err()}
	default:
		return &transport.Error{Kind: transport.ErrProtocol, Err: fmt.Errorf("SFTP %s %s: %s", op, path, hosttext.Excerpt(err.Error(), 200))}
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// writeError is storeError for a change. SFTP has one code for most that can go
// wrong, so it asks the file system whether that is full or read-only.
func (l *Session) writeError(op, path, serverPath string, err error) error {
	status, _ := errors.AsType[*sftp.StatusError](err)
	if _, can := l.client.HasExtension("statvfs@openssh.com"); can && status != nil && status.FxCode() == sftp.ErrSSHFxFailure {
		const readOnly = 1
		dir, _ := transfer.Split(serverPath)
		switch disk, failed := l.client.StatVFS(dir); {
		case failed != nil:
		case disk.Flag&readOnly != 0:
			return &fs.PathError{Op: op, Path: path, Err: syscall.EROFS}
		case disk.Blocks > 0 && disk.Bavail*disk.Frsize < largeChunk, disk.Files > 0 && disk.Favail == 0:
			return &fs.PathError{Op: op, Path: path, Err: syscall.ENOSPC}
		}
	}
	return l.storeError(op, path, err)
}

// A file is one path, open in as many sessions as have needed it.
type file struct {
	path, serverPath string
	flags            int
	create           bool // the first session creates it, with mode
	mode             fs.FileMode
	first            *Session
	busy             sync.WaitGroup // its chunks

	mu      sync.Mutex
	handles map[*Session]func() (*sftp.File, error)
}

func (s *Store) newFile(path string, flags int) *file {
	return &file{path: path, serverPath: s.serverPath(path), flags: flags, first: s.first, handles: map[*Session]func() (*sftp.File, error){}}
}

// on returns the file's handle in a session, opening it there if need be.
func (f *file) on(l *Session) (*sftp.File, error) {
	f.mu.Lock()
	open := f.handles[l]
	if open == nil {
		open = sync.OnceValues(func() (*sftp.File, error) { return f.open(l) })
		f.handles[l] = open
	}
	f.mu.Unlock()
	return open()
}

func (f *file) open(l *Session) (handle *sftp.File, err error) {
	if f.create && l == f.first {
		err = l.out.withMode(f.serverPath, f.mode, func() (err error) {
			handle, err = l.client.OpenFile(f.serverPath, f.flags|os.O_CREATE)
			return err
		})
		return handle, err
	}
	if f.create {
		if _, err := f.on(f.first); err != nil {
			return nil, err
		}
	}
	return l.client.OpenFile(f.serverPath, f.flags)
}
