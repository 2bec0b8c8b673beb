package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/inhaul/inhaul/internal/filelock"
)

// A File is an open journal. It is safe for concurrent use. After a write has
// failed every later one does, so a torn line is always the last.
type File struct {
	f      *os.File
	failed atomic.Pointer[error]

	// Three locks, so that a slow disk holds up no look-up, nor a sync any write.
	syncing sync.Mutex
	synced  int64

	writing sync.Mutex
	size    atomic.Int64

	mu    sync.Mutex
	hosts index
}

// Open opens and locks the journal of work at path, or creates it. A file that it
// refuses is left as it was.
func Open(path, work string) (*File, error) {
	// Before opening, which for a FIFO or a device may block or act.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if !filelock.Try(f) {
		_ = f.Close()
		return nil, fmt.Errorf("%w is in use by another run", ErrConflict)
	}
	j := &File{f: f}
	if err := j.load(work); err != nil {
		filelock.Release(f)
		_ = f.Close()
		return nil, err
	}
	return j, nil
}

func (j *File) load(work string) error {
	hosts, whole, err := scan(j.f, work)
	if err != nil {
		return err
	}
	j.hosts = hosts
	j.size.Store(whole)
	if err := j.f.Truncate(whole); err != nil || whole > 0 {
		return err
	}
	line, err := json.Marshal(newHeader(work))
	if err != nil {
		return err
	}
	if err := j.write(append(line, '\n')); err != nil {
		return err
	}
	// The name has to outlast a power cut too. Not every system can sync a directory.
	if dir, err := os.Open(filepath.Dir(j.f.Name())); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return j.Sync()
}

// Lookup returns the state of a host that has begun.
func (j *File) Lookup(host string) (Entry, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e, ok := j.hosts[host]
	return e, ok
}

// Read returns the record that e stands for.
func (j *File) Read(e Entry) (Record, error) {
	line := make([]byte, e.size)
	if _, err := j.f.ReadAt(line, e.offset); err != nil {
		return Record{}, err
	}
	return parseRecord(line)
}

// Append adds r, which from then on outlasts this process.
func (j *File) Append(r Record) error {
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	j.writing.Lock()
	defer j.writing.Unlock()
	offset := j.size.Load()
	if err := j.write(line); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.hosts.apply(r, offset, len(line))
	return nil
}

func (j *File) write(line []byte) error {
	if err := j.Err(); err != nil {
		return err
	}
	if _, err := j.f.WriteAt(line, j.size.Load()); err != nil {
		return j.Fail(err)
	}
	j.size.Add(int64(len(line)))
	return nil
}

// Sync makes what has been appended outlast a power cut. Callers that wait
// together share one trip to the disk.
func (j *File) Sync() error {
	needed := j.size.Load()
	j.syncing.Lock()
	defer j.syncing.Unlock()
	if j.synced >= needed {
		return nil
	}
	size := j.size.Load()
	// A sync that follows a failed one can succeed with the data gone.
	if err := j.Err(); err != nil {
		return err
	}
	if err := j.f.Sync(); err != nil {
		return j.Fail(err)
	}
	j.synced = size
	return nil
}

// Fail makes every later write fail, and returns the first reason given.
func (j *File) Fail(err error) error {
	j.failed.CompareAndSwap(nil, &err)
	return j.Err()
}

// Err returns why the journal takes no more records, or nil.
func (j *File) Err() error {
	if err := j.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// Close syncs and unlocks the file. Its error is that of any write that has failed.
func (j *File) Close() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	err := cmp.Or(j.Sync(), j.Err())
	_ = j.Fail(fs.ErrClosed)
	filelock.Release(j.f)
	return cmp.Or(err, j.f.Close())
}
