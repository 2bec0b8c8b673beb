package sftpstore

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/inhaul/inhaul/internal/transfer"
)

// The types of SFTP packet that are looked at on their way.
const (
	fxpOpen  = 3
	fxpMkdir = 14
	fxpName  = 104
)

// maxListing bounds the names in one batch of listings, by their bytes.
const maxListing = 256 << 20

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
	if in.left = 4 + int64(binary.BigEndian.Uint32(head)); head[4] != fxpName || in.left < 13 {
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

// A packetWriter joins the two writes that package sftp makes of a packet into one. It
// also adds a mode to requests that create a file, which package sftp cannot: that
// makes a file private from the start, and is the only way to give it a mode on a
// server that refuses setstat.
type packetWriter struct {
	Channel
	packet []byte
	modes  sync.Map // of fs.FileMode, by path
}

// withMode calls create, whose request to open or make path is given mode.
func (w *packetWriter) withMode(path string, mode fs.FileMode, create func() error) error {
	w.modes.Store(path, mode)
	defer w.modes.Delete(path)
	return create()
}

func (w *packetWriter) Write(p []byte) (int, error) {
	w.packet = append(w.packet, p...)
	if len(w.packet) < 4 || len(w.packet) < 4+int(binary.BigEndian.Uint32(w.packet)) {
		return len(p), nil
	}
	w.addMode()
	_, err := w.Channel.Write(w.packet)
	w.packet = w.packet[:0]
	if err != nil {
		return 0, errWrite
	}
	return len(p), nil
}

// addMode edits a whole packet. Those that create start with their length, type, id
// and path, and end with the flags of their attributes, which package sftp leaves zero.
func (w *packetWriter) addMode() {
	const pathAt, hasPermissions = 13, 4
	p, order := w.packet, binary.BigEndian
	if p[4] != fxpOpen && p[4] != fxpMkdir || order.Uint32(p[len(p)-4:]) != 0 {
		return
	}
	mode, ok := w.modes.Load(string(p[pathAt:][:order.Uint32(p[pathAt-4:])]))
	if !ok {
		return
	}
	p = order.AppendUint32(order.AppendUint32(p[:len(p)-4], hasPermissions), uint32(mode.(fs.FileMode).Perm()))
	order.PutUint32(p, uint32(len(p)-4))
	w.packet = p
}
