// Package sftpstore moves files over SFTP, with many requests in flight, and over
// several channels where one's window would be the limit.
//
// Package sftp has no way to give up on a request, so each runs in a goroutine that
// its caller can leave, and that closing the channel frees.
package sftpstore

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

	namePacket = 104 // SSH_FXP_NAME
	// maxListing bounds the names in one batch of listings, by their bytes.
	maxListing = 256 << 20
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
	load    atomic.Int64 // bytes in flight
}

// Connect starts SFTP on ch, which it closes if that fails or ctx ends first.
func Connect(ctx context.Context, ch Channel, alive func()) (*Session, error) {
	defer context.AfterFunc(ctx, func() { _ = ch.Close() })()
	l := &Session{channel: ch, in: &packetReader{from: bufio.NewReader(aliveReader{ch, alive})}}
	err := recovering(func() (err error) {
		l.client, err = sftp.NewClientPipe(l.in, &packetWriter{Channel: ch}, sftp.MaxPacketUnchecked(largeChunk))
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
func (l *Session) writeError(op, path string, err error) error {
	status, _ := errors.AsType[*sftp.StatusError](err)
	if _, can := l.client.HasExtension("statvfs@openssh.com"); can && status != nil && status.FxCode() == sftp.ErrSSHFxFailure {
		const readOnly = 1
		dir, _ := transfer.Split(path)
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

type aliveReader struct {
	r     io.Reader
	alive func()
}

func (a aliveReader) Read(p []byte) (int, error) {
	n, err := a.r.Read(p)
	if n > 0 {
		a.alive()
	}
	return n, err
}

// A packetReader passes the server's packets on, and counts the names in them: package
// sftp would gather an endless listing.
type packetReader struct {
	from        *bufio.Reader
	left        int64 // of the present packet
	names, size atomic.Int64
	ended       atomic.Pointer[error]
}

func (in *packetReader) Read(p []byte) (n int, err error) {
	if in.left == 0 {
		err = in.next()
	}
	if err == nil {
		n, err = in.from.Read(p[:min(int64(len(p)), in.left)])
		in.left -= int64(n)
	}
	if err != nil {
		ended := err
		in.ended.CompareAndSwap(nil, &ended)
	}
	return n, err
}

// next looks at the start of a packet: its length, type, id and count.
func (in *packetReader) next() error {
	head, err := in.from.Peek(5)
	if err != nil {
		return err
	}
	if in.left = 4 + int64(binary.BigEndian.Uint32(head)); head[4] != namePacket || in.left < 13 {
		return nil
	}
	if head, err = in.from.Peek(13); err != nil {
		return err
	}
	names := max(int64(binary.BigEndian.Uint32(head[9:])), 1)
	if in.names.Add(names) > transfer.MaxEntries || in.size.Add(in.left) > maxListing {
		return transfer.ErrTooMany
	}
	return nil
}

var errWrite = errors.New("the channel is closed")

// A packetWriter joins the two writes that package sftp makes of a packet into one.
type packetWriter struct {
	Channel
	packet []byte
}

func (o *packetWriter) Write(p []byte) (int, error) {
	o.packet = append(o.packet, p...)
	if len(o.packet) < 4 || len(o.packet) < 4+int(binary.BigEndian.Uint32(o.packet)) {
		return len(p), nil
	}
	_, err := o.Channel.Write(o.packet)
	if o.packet = o.packet[:0]; err != nil {
		return 0, errWrite
	}
	return len(p), nil
}

// A file is one path, open on as many sessions as have needed it.
type file struct {
	path  string
	flags int
	busy  sync.WaitGroup // its chunks

	mu      sync.Mutex
	handles map[*Session]func() (*sftp.File, error)
}

func newFile(path string, flags int) *file {
	return &file{path: path, flags: flags, handles: map[*Session]func() (*sftp.File, error){}}
}

func (f *file) on(l *Session) (*sftp.File, error) {
	f.mu.Lock()
	open := f.handles[l]
	if open == nil {
		open = sync.OnceValues(func() (*sftp.File, error) { return l.client.OpenFile(f.path, f.flags) })
		f.handles[l] = open
	}
	f.mu.Unlock()
	return open()
}
