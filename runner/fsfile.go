package runner

import (
	"errors"
	"io"
	"io/fs"
	"strconv"
	"sync"

	"github.com/inhaul/inhaul/internal/remote/hostfs"
)

// pieceSize is how much of a large file one command fetches.
const pieceSize = 64 * hostfs.BlockSize

// A hostFile is an open file of an [FS]. The host keeps nothing for it.
type hostFile struct {
	call  fsCall
	info  hostFileInfo
	whole bool // piece is all of it, whatever size the host gave: files in /proc have none

	mu      sync.Mutex
	closed  bool
	offset  int64
	piece   []byte
	pieceAt int64
	listed  bool
	entries []fs.DirEntry // not yet returned
}

func (f *hostFile) Stat() (fs.FileInfo, error) { return f.info, nil }

func (f *hostFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return f.misuse("close", fs.ErrClosed)
	}
	f.closed, f.piece, f.entries = true, nil, nil
	return nil
}

func (f *hostFile) misuse(op string, cause error) error {
	return &fs.PathError{Op: op, Path: f.call.name, Err: cause}
}

func (f *hostFile) size() int64 {
	if f.whole {
		return int64(len(f.piece))
	}
	return f.info.Size()
}

func (f *hostFile) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.read(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *hostFile) ReadAt(p []byte, offset int64) (total int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for total < len(p) && err == nil {
		var n int
		n, err = f.read(p[total:], offset+int64(total))
		total += n
	}
	return total, err
}

// read copies from the piece that has offset. The caller holds mu.
func (f *hostFile) read(p []byte, offset int64) (int, error) {
	switch {
	case f.closed:
		return 0, f.misuse("read", fs.ErrClosed)
	case offset < 0:
		return 0, f.misuse("read", fs.ErrInvalid)
	case !f.info.Mode().IsRegular():
		return 0, f.notRegular()
	case len(p) == 0:
		return 0, nil
	case offset >= f.size():
		return 0, io.EOF
	}
	if offset < f.pieceAt || offset >= f.pieceAt+int64(len(f.piece)) {
		if err := f.fetch(offset - offset%pieceSize); err != nil {
			return 0, err
		}
	}
	return copy(p, f.piece[offset-f.pieceAt:]), nil
}

// fetch replaces the piece with the one that starts at offset.
func (f *hostFile) fetch(offset int64) error {
	outputs, err := f.call.ask(hostfs.Blocks, strconv.FormatInt(offset/hostfs.BlockSize, 10), strconv.Itoa(pieceSize/hostfs.BlockSize))
	if err != nil {
		return err
	}
	after, err := f.call.info(outputs[1])
	if err != nil {
		return err
	}
	was, is := f.info.record, after.record
	if is.Inode != was.Inode || is.Size != was.Size || is.ModTime != was.ModTime || int64(len(outputs[0])) != min(pieceSize, was.Size-offset) {
		return f.call.failed(errors.New("the file has changed since it was opened"))
	}
	f.piece, f.pieceAt = outputs[0], offset
	return nil
}

func (f *hostFile) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.size()
	default:
		offset = -1
	}
	switch {
	case f.closed:
		return 0, f.misuse("seek", fs.ErrClosed)
	case offset < 0:
		return 0, f.misuse("seek", fs.ErrInvalid)
	}
	f.offset = offset
	return offset, nil
}

func (f *hostFile) ReadDir(n int) ([]fs.DirEntry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, f.misuse("readdir", fs.ErrClosed)
	}
	if !f.listed {
		entries, err := f.call.ReadDir(f.call.name)
		if err != nil {
			return nil, err
		}
		f.entries, f.listed = entries, true
	}
	if n > 0 && len(f.entries) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.entries) {
		n = len(f.entries)
	}
	next := f.entries[:n:n]
	f.entries = f.entries[n:]
	return next, nil
}
