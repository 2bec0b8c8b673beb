package sftpstore

import (
	"context"
	"errors"
	"io/fs"
	"math"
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
	// cleanupLimit bounds the removal of stages once a transfer has been interrupted.
	cleanupLimit = time.Second
)

// A Helper is a shell on the same host, for what SFTP cannot do.
type Helper interface {
	CanSum() bool
	Sums(ctx context.Context, spans []transfer.Span) ([]transfer.Sum, error)
	// Stage makes stages that are removed when the Helper closes, or the client vanishes.
	Stage(ctx context.Context, dirs []string, id string) ([]string, error)
	Unstage(ctx context.Context) error
	Close(ctx context.Context)
	Unconfirmed() bool
}

// Options are what a Store can use besides its first session.
type Options struct {
	// Helper is nil if the host has no shell. The Store closes it.
	Helper Helper
	// OpenExtra opens one further session, of at most Channels in all. Whoever opened its
	// channel may close that at any time.
	OpenExtra func(ctx context.Context) (*Session, error)
	Channels  int
	// Retire is called if the host did not answer while the Store closed.
	Retire func()
}

// A Store is a [transfer.Store] on an SFTP server.
type Store struct {
	opts       Options
	first      *Session
	goroutines sync.WaitGroup
	fastest    atomic.Int64 // the shortest round trip so far

	stages []string

	pipeline
}

// New returns a Store that closes first when it is closed.
func New(first *Session, opts Options) *Store {
	s := &Store{opts: opts, first: first}
	s.fastest.Store(math.MaxInt64)
	s.sessions, s.stopOpening = []*Session{first}, func() {}
	return s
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
		info, err := stat(paths[i])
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
		e.Target, err = s.first.client.ReadLink(path)
	}
	return s.first.storeError("readlink", path, err)
}

// List implements [transfer.Store].
func (s *Store) List(ctx context.Context, dirs []string) ([][]transfer.Entry, error) {
	s.first.in.names.Store(0)
	s.first.in.size.Store(0)
	lists := make([][]transfer.Entry, len(dirs))
	if err := s.each(ctx, len(dirs), maxOpen, func(i int) error {
		infos, err := s.first.client.ReadDir(dirs[i])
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

// CanSum implements [transfer.Store].
func (s *Store) CanSum() bool { return s.opts.Helper != nil && s.opts.Helper.CanSum() }

// Sums implements [transfer.Store].
func (s *Store) Sums(ctx context.Context, spans []transfer.Span) ([]transfer.Sum, error) {
	return s.opts.Helper.Sums(ctx, spans)
}

// Stage implements [transfer.Store].
func (s *Store) Stage(ctx context.Context, dirs []string, id string) ([]string, error) {
	if s.opts.Helper != nil {
		// One made over SFTP could appear before the Helper knew of it, or after it had cleared up.
		stages, err := s.opts.Helper.Stage(ctx, dirs, id)
		s.stages = append(s.stages, stages...)
		return stages, err
	}
	name := transfer.StageName()
	stages, steps := make([]string, len(dirs)), make([]transfer.Step, len(dirs))
	for i, dir := range dirs {
		stages[i] = transfer.Join(dir, name)
		steps[i] = transfer.Step{Op: transfer.Mkdir, Path: stages[i], Mode: transfer.PrivateDir}
	}
	s.stages = append(s.stages, stages...)
	return stages, s.Apply(ctx, steps)
}

// Unstage implements [transfer.Store].
func (s *Store) Unstage(ctx context.Context) error {
	stages := s.stages
	switch {
	case len(stages) == 0:
		return nil
	case s.opts.Helper != nil:
		s.stages = nil
		return s.opts.Helper.Unstage(ctx)
	}
	err := s.each(ctx, len(stages), maxOpen, func(i int) error {
		if s.first.client.RemoveDirectory(stages[i]) != nil {
			_ = s.first.client.RemoveAll(stages[i])
		}
		return nil
	})
	if err == nil {
		s.stages = nil
	}
	return err
}

// Apply implements [transfer.Store].
func (s *Store) Apply(ctx context.Context, steps []transfer.Step) error {
	return s.each(ctx, len(steps), maxRequests, func(i int) error {
		c := steps[i]
		return s.first.writeError(string(c.Op), c.Path, s.do(c))
	})
}

func (s *Store) do(c transfer.Step) error {
	client := s.first.client
	switch c.Op {
	case transfer.Mkdir:
		return s.mkdir(c.Path, c.Mode)
	case transfer.Symlink:
		return client.Symlink(c.To, c.Path)
	case transfer.Chown:
		if client.Chown(c.Path, c.Owner.UID, c.Owner.GID) != nil {
			_ = client.Chown(c.Path, -1, c.Owner.GID)
		}
	case transfer.Chmod:
		return client.Chmod(c.Path, c.Mode)
	case transfer.Chtimes:
		at := time.Unix(min(max(c.ModTime.Unix(), 0), math.MaxUint32), 0) // SFTP has 32 bits for it
		return client.Chtimes(c.Path, at, at)
	case transfer.Rename:
		if _, ok := client.HasExtension("posix-rename@openssh.com"); ok {
			return client.PosixRename(c.Path, c.To)
		}
		return client.Rename(c.Path, c.To) // which may refuse to replace a file, and lose nothing
	case transfer.Remove:
		if client.RemoveDirectory(c.Path) != nil {
			_ = client.Remove(c.Path)
		}
	}
	return nil
}

// mkdir makes a directory with mode, and keeps a setgid bit that it inherits.
// Package sftp cannot give a mode at once, which is why files are made only in
// directories that are private already.
func (s *Store) mkdir(path string, mode fs.FileMode) error {
	client := s.first.client
	if err := client.Mkdir(path); err != nil {
		return err
	}
	if mode != transfer.PrivateDir {
		info, err := client.Lstat(path)
		if err != nil {
			return err
		}
		if mode |= info.Mode() & fs.ModeSetgid; info.Mode() == mode|fs.ModeDir {
			return nil
		}
	}
	return client.Chmod(path, mode)
}

// Close implements [transfer.Store].
func (s *Store) Close(ctx context.Context) {
	s.stopOpening()
	trusted := true
	if s.opts.Helper == nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
		defer cancel()
		if ctx.Err() != nil {
			_, _ = s.Stat(cleanup, []string{"."}, true) // to learn whether the host still answers
		}
		trusted = s.Unstage(cleanup) == nil && cleanup.Err() == nil
	}
	s.closeSessions()
	if s.opts.Helper != nil {
		s.opts.Helper.Close(ctx)
		trusted = !s.opts.Helper.Unconfirmed()
	}
	s.goroutines.Wait()
	if !trusted {
		s.opts.Retire()
	}
}
