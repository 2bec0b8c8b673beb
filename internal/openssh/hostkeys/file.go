package hostkeys

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/internal/text/textfile"
)

const (
	maxFileSize = 256 << 20

	// A file that has grown, and whose last tailSize bytes are still in place, is
	// taken to have been appended to. That is verified in full after verifyEvery.
	tailSize    = 4 << 10
	verifyEvery = time.Second

	// settleTime is the coarsest step of a file system's clock. A file modified
	// more recently can change again and keep its modification time.
	settleTime = 2 * time.Second
)

// A file is the index of one path, kept in step with the disk.
type file struct {
	fileKey
	adding chan struct{} // a lock that can be waited for under a context

	mu    sync.Mutex
	index *index
	// hashedHere has the names behind the hashes that Accept wrote. Without it
	// each addition would have to be tried against all those before it.
	hashedHere map[string]string

	info     fs.FileInfo // nil until the file has been read
	size     int64       // of what has been indexed
	digest   maphash.Hash
	tail     []byte
	utf16    bool
	binary   bool // a KRL
	verified time.Time
	settled  bool
}

type fileKey struct {
	path     string
	keysOnly bool // a RevokedHostKeys file: keys without names
}

// lookup returns the entries for name in the file's order, and its unreadable lines.
func (f *file) lookup(name string) (entries []*entry, bad []string, err error) {
	f.mu.Lock()
	if err := f.refresh(); err != nil {
		f.mu.Unlock()
		return nil, nil, err
	}
	x, key := f.index, name
	if f.keysOnly {
		key = "" // every line is for every name
	}
	named, unnamed, s, bad := x.byName[name], x.unnamed, x.searched[key], x.bad
	f.mu.Unlock()

	// Hashing is slow, so other lookups go on meanwhile.
	if s.tried < len(unnamed) {
		s.found = slices.Clone(s.found)
		for _, e := range unnamed[s.tried:] {
			if e.matches(name) {
				s.found = append(s.found, e)
			}
		}
		s.tried = len(unnamed)
		f.mu.Lock()
		x.searched[key] = s
		f.mu.Unlock()
	}
	entries = slices.Concat(named, s.found)
	slices.SortFunc(entries, func(a, b *entry) int { return a.line - b.line })
	return entries, bad, nil
}

func (f *file) refresh() error {
	info, err := os.Stat(f.path)
	if err != nil {
		f.reset()
		if !f.keysOnly && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
			return nil
		}
		return err
	}
	same := f.info != nil && os.SameFile(info, f.info)
	untouched := same && info.Size() == f.size && info.ModTime().Equal(f.info.ModTime()) && info.Mode() == f.info.Mode()
	if untouched && (f.settled || !info.Mode().IsRegular()) {
		return nil
	}
	if (untouched || same && info.Size() > f.size) && time.Since(f.verified) < verifyEvery && f.readTail(info) {
		f.info, f.settled = info, false
		return nil
	}
	return f.readAll(info)
}

// readTail indexes what was appended, and reports false if more than that happened.
func (f *file) readTail(info fs.FileInfo) bool {
	if info.Size() > maxFileSize {
		return false
	}
	r, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer r.Close()
	from := f.size - int64(len(f.tail))
	data := make([]byte, info.Size()-from)
	if _, err := io.ReadFull(io.NewSectionReader(r, from, int64(len(data))), data); err != nil {
		return false
	}
	added, ok := bytes.CutPrefix(data, f.tail)
	return ok && f.extend(added)
}

func (f *file) readAll(info fs.FileInfo) error {
	now := time.Now()
	data, err := textfile.Read(f.path, maxFileSize)
	if err != nil {
		f.reset()
		return err
	}
	if f.info == nil || int64(len(data)) < f.size ||
		maphash.Bytes(f.digest.Seed(), data[:f.size]) != f.digest.Sum64() || !f.extend(data[f.size:]) {
		if err := f.replace(data); err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
	}
	f.info, f.verified, f.settled = info, now, now.Sub(info.ModTime()).Abs() > settleTime
	return nil
}

// extend indexes bytes that follow those indexed so far. It reports false if
// they cannot be read apart from the rest.
func (f *file) extend(added []byte) bool {
	if len(added) == 0 {
		return true
	}
	lines := added
	if f.lacksNewline() {
		var ended bool
		if lines, ended = bytes.CutPrefix(added, []byte("\n")); !ended {
			return false
		}
	}
	if f.size == 0 || f.utf16 || f.binary {
		return false
	}
	f.index.add(f, string(lines))
	f.record(added)
	return true
}

func (f *file) replace(data []byte) error {
	f.reset()
	if f.keysOnly && bytes.HasPrefix(data, []byte("SSHKRL\n")) {
		list, err := parseKRL(data)
		if err != nil {
			return err
		}
		f.index.unnamed, f.index.lines = []*entry{{file: f.path, patterns: []string{"*"}, krl: list}}, 1
		f.binary = true
		f.record(data)
		return nil
	}
	// Decode refuses NUL bytes, but the few that a crash leaves should cost only their line.
	text := string(data)
	f.utf16 = bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
	if f.utf16 {
		var err error
		if text, err = textfile.Decode(data); err != nil {
			return err
		}
	}
	f.index.add(f, text)
	f.record(data)
	return nil
}

func (f *file) record(data []byte) {
	f.size += int64(len(data))
	_, _ = f.digest.Write(data) // never fails
	f.tail = append(f.tail, data[max(0, len(data)-tailSize):]...)
	f.tail = f.tail[max(0, len(f.tail)-tailSize):]
}

func (f *file) lacksNewline() bool { return len(f.tail) > 0 && f.tail[len(f.tail)-1] != '\n' }

func (f *file) reset() {
	if f.index == nil || f.index.lines > 0 {
		f.index = newIndex()
	}
	f.info, f.size, f.tail, f.utf16, f.binary = nil, 0, nil, false, false
	f.digest.Reset()
}
