package sftpstore

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"

	"github.com/inhaul/inhaul/internal/transfer"
)

const (
	// maxRequests is how many small requests may be in flight.
	maxRequests = 1024
	// maxOpen is how many files may be open, within the lowest usual limit of 256 descriptors.
	maxOpen = 240
	// cleanupLimit bounds the removal of temporary files once a transfer has been interrupted.
	cleanupLimit = time.Second
)

// Options are the settings of a Store.
type Options struct {
	// Dir is where relative paths start. Empty leaves that to the server.
	Dir string
	// OpenExtra opens one further session, of at most Channels in all. Whoever opened its
	// channel may close that at any time.
	OpenExtra func(ctx context.Context) (*Session, error)
	Channels  int
	// Retire, if set, is called if the host did not answer while the Store closed.
	Retire func()
}

// A Store is a [transfer.Store] on an SFTP server. It has no checksums.
type Store struct {
	opts       Options
	first      *Session
	goroutines sync.WaitGroup
	fastest    atomic.Int64 // the shortest round trip so far

	staged         []string
	noSetstat      func() bool // asks the server once
	createWithMode bool        // files get their final mode at once, as it cannot be changed

	pipeline
}

// New returns a Store that closes first when it is closed.
func New(first *Session, opts Options) *Store {
	s := &Store{opts: opts, first: first}
	s.fastest.Store(math.MaxInt64)
	s.sessions, s.stopOpening, s.noSetstat = []*Session{first}, func() {}, sync.OnceValue(s.refusesSetstat)
	return s
}

// serverPath returns path as the server is to be given it.
func (s *Store) serverPath(path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return transfer.Join(s.opts.Dir, path)
}

// each calls f for every index below n, so many at once, and returns the first error.
func (s *Store) each(ctx context.Context, n, atOnce int, f func(i int) error) error {
	var (
		next    atomic.Int64
		failure atomic.Pointer[error]
		workers = min(n, atOnce)
		done    = make(chan struct{}, workers)
	)
	for range workers {
		s.goroutines.Go(func() {
			defer func() { done <- struct{}{} }()
			for i := next.Add(1) - 1; i < int64(n) && ctx.Err() == nil && failure.Load() == nil; i = next.Add(1) - 1 {
				if err := recovering(func() error { return f(int(i)) }); err != nil {
					failure.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	for range workers {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := failure.Load(); err != nil {
		return *err
	}
	return ctx.Err()
}

func entryOf(info fs.FileInfo) transfer.Entry {
	e := transfer.Entry{Exists: true, Name: info.Name(), Mode: info.Mode(), Size: info.Size(), ModTime: info.ModTime()}
	if st, ok := info.Sys().(*sftp.FileStat); ok {
		e.Owner = transfer.Owner{UID: int(st.UID), GID: int(st.GID)}
	}
	return e
}

// Stat implements [transfer.Store].
func (s *Store) Stat(ctx context.Context, paths []string, follow bool) ([]transfer.Entry, error) {
	stat := s.first.client.Lstat
	if follow {
		stat = s.first.client.Stat
	}
	entries := make([]transfer.Entry, len(paths))
	return entries, s.each(ctx, len(paths), maxRequests, func(i int) error {
		start := time.Now()
		info, err := stat(s.serverPath(paths[i]))
		s.fastest.Store(min(s.fastest.Load(), int64(time.Since(start))))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return s.first.storeError("stat", paths[i], err)
		}
		entries[i] = entryOf(info)
		return s.readLink(paths[i], &entries[i])
	})
}

func (s *Store) readLink(path string, e *transfer.Entry) (err error) {
	if e.Mode.Type() == fs.ModeSymlink {
		e.Target, err = s.first.client.ReadLink(s.serverPath(path))
	}
	return s.first.storeError("readlink", path, err)
}

// List implements [transfer.Store].
func (s *Store) List(ctx context.Context, dirs []string) ([][]transfer.Entry, error) {
	s.first.in.names.Store(0)
	s.first.in.size.Store(0)
	lists := make([][]transfer.Entry, len(dirs))
	if err := s.each(ctx, len(dirs), maxOpen, func(i int) error {
		infos, err := s.first.client.ReadDir(s.serverPath(dirs[i]))
		if err != nil {
			return s.first.storeError("list", dirs[i], err)
		}
		for _, info := range infos {
			lists[i] = append(lists[i], entryOf(info))
		}
		return nil
	}); err != nil {
		return nil, err
	}
	var links []func() error
	for i, list := range lists {
		for k, e := range list {
			if e.Mode.Type() == fs.ModeSymlink {
				links = append(links, func() error { return s.readLink(transfer.Join(dirs[i], e.Name), &list[k]) })
			}
		}
	}
	return lists, s.each(ctx, len(links), maxRequests, func(i int) error { return links[i]() })
}

// RealPath implements [transfer.Resolver].
func (s *Store) RealPath(ctx context.Context, path string) (string, error) {
	var resolved string
	if err := s.each(ctx, 1, 1, func(int) (err error) {
		resolved, err = s.first.client.RealPath(s.serverPath(path))
		return s.first.storeError("stat", path, err)
	}); err != nil {
		return "", err
	}
	return resolved, nil
}

// CanSum implements [transfer.Store].
func (s *Store) CanSum() bool { return false }

// Sums implements [transfer.Store].
func (s *Store) Sums(context.Context, []transfer.Span) ([]transfer.Sum, error) {
	return nil, errors.ErrUnsupported
}

// Close implements [transfer.Store].
func (s *Store) Close(ctx context.Context) {
	s.stopOpening()
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
	defer cancel()
	if ctx.Err() == nil {
		_ = s.Unstage(ctx)
	}
	if ctx.Err() != nil && s.opts.Retire != nil {
		_, _ = s.Stat(cleanup, []string{"."}, true) // to learn whether the host still answers
		if s.Unstage(cleanup) != nil {
			s.opts.Retire()
		}
	}
	s.closeSessions()
	s.goroutines.Wait()
}
