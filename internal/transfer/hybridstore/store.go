// Package hybridstore is a [transfer.Store] on a host that has both a shell and SFTP.
//
// The two need not start in the same directory, or see the same files. So the shell
// decides what a path means: it lists, sums, makes and renames. SFTP, which is faster,
// carries the content, at absolute paths and only after it has been seen to find the
// shell's files there. Otherwise the shell carries the content too.
package hybridstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/internal/transfer/sftpstore"
	"github.com/inhaul/inhaul/internal/transfer/shellstore"
)

// The shell carries up to so many files and bytes sooner than SFTP could start.
const (
	fewFiles = 4
	fewBytes = 32 << 10
)

// A Link is a way to SFTP.
type Link struct {
	// Connect starts SFTP, with relative paths starting at dir.
	// It gives up in time by itself.
	Connect func(ctx context.Context, dir string) (*sftpstore.Store, error)
	// Costly says that SFTP is worth starting only for its several channels: for much
	// content and a distant host.
	Costly bool
}

// distant is the shell's round trip from which one channel's window holds a transfer back.
const distant = 15 * time.Millisecond

// A Store is a shell's Store, whose content goes over SFTP where it can.
type Store struct {
	*shellstore.Store
	link Link

	connecting chan struct{} // nil until SFTP is asked for, and closed once it has started or failed
	giveUp     context.CancelFunc
	sftp       *sftpstore.Store // nil if it failed

	expected    int64
	stagingDirs map[string]bool
	writer      transfer.Store // what Put uses, once that is decided
}

// New returns a Store that closes shell when it is closed. It connects at most once.
func New(shell *shellstore.Store, link Link) *Store {
	return &Store{Store: shell, link: link, stagingDirs: map[string]bool{}}
}

// startSFTP starts SFTP in the background, unless it has been started.
func (s *Store) startSFTP(ctx context.Context) {
	if s.connecting != nil || !strings.HasPrefix(s.Dir(), "/") {
		return
	}
	needsChannels := s.expected >= 2*transfer.Large && s.RoundTrip() >= distant
	if s.link.Costly && !needsChannels {
		return
	}
	s.connecting = make(chan struct{})
	ctx, s.giveUp = context.WithCancel(ctx)
	go func() {
		defer close(s.connecting)
		s.sftp, _ = s.link.Connect(ctx, s.Dir())
		if s.sftp != nil && needsChannels {
			s.sftp.OpenExtra(ctx)
		}
	}()
}

// awaitSFTP returns SFTP, or nil if it was not started or has failed.
func (s *Store) awaitSFTP() *sftpstore.Store {
	if s.connecting != nil {
		<-s.connecting
	}
	return s.sftp
}

// Expect implements [transfer.Expecter].
func (s *Store) Expect(ctx context.Context, files int, size int64) {
	s.expected = size
	if files > fewFiles || size > fewBytes {
		s.startSFTP(ctx)
	}
}

// lister returns the shell, unless the host has no stat program and SFTP works.
func (s *Store) lister(ctx context.Context) transfer.Store {
	if s.CanStat() {
		return s.Store
	}
	s.startSFTP(ctx)
	if sftp := s.awaitSFTP(); sftp != nil {
		return sftp
	}
	return s.Store
}

// Stat implements [transfer.Store].
func (s *Store) Stat(ctx context.Context, paths []string, follow bool) ([]transfer.Entry, error) {
	return s.lister(ctx).Stat(ctx, paths, follow)
}

// List implements [transfer.Store].
func (s *Store) List(ctx context.Context, dirs []string) ([][]transfer.Entry, error) {
	return s.lister(ctx).List(ctx, dirs)
}

// RealPath implements [transfer.Resolver], for a host on which SFTP does the listing.
func (s *Store) RealPath(ctx context.Context, path string) (string, error) {
	if resolver, ok := s.lister(ctx).(transfer.Resolver); ok {
		return resolver.RealPath(ctx, path)
	}
	return path, nil
}

// Read implements [transfer.Store].
func (s *Store) Read(ctx context.Context, spans []transfer.Span, consume func(int, io.Reader) error) error {
	sftp := s.awaitSFTP()
	if sftp == nil || len(spans) == 0 || !s.seesSameFiles(ctx, spans) {
		return s.Store.Read(ctx, spans, consume)
	}
	return sftp.Read(ctx, spans, consume)
}

// seesSameFiles reports whether SFTP describes the files of spans as the shell does.
// Where the shell's checksums will check the content, it tries only the first.
func (s *Store) seesSameFiles(ctx context.Context, spans []transfer.Span) bool {
	if s.CanSum() {
		spans = spans[:1]
	}
	paths := make([]string, len(spans))
	for i, span := range spans {
		paths[i] = span.Path
	}
	var ours, theirs []transfer.Entry
	var g errgroup.Group
	g.Go(func() (err error) { ours, err = s.Stat(ctx, paths, true); return err })
	g.Go(func() (err error) { theirs, err = s.sftp.Stat(ctx, paths, true); return err })
	return g.Wait() == nil && slices.EqualFunc(ours, theirs, func(a, b transfer.Entry) bool {
		return a.Exists && a.Mode == b.Mode && a.Size == b.Size && a.Owner == b.Owner && a.ModTime.Equal(b.ModTime)
	})
}

// Stage implements [transfer.Store].
func (s *Store) Stage(ctx context.Context, paths []string, key string) ([]string, error) {
	staged, err := s.Store.Stage(ctx, paths, key)
	for _, path := range staged {
		dir, _ := transfer.Split(path)
		s.stagingDirs[dir] = true
	}
	return staged, err
}

// Put implements [transfer.Store].
func (s *Store) Put(ctx context.Context, to transfer.Span, mode fs.FileMode, r io.Reader) error {
	if s.writer == nil && to.Length < 0 {
		start := make([]byte, fewBytes)
		n, end, err := transfer.Fill(r, start)
		switch {
		case err != nil:
			return err
		case end:
			r = bytes.NewReader(start[:n])
		default:
			s.startSFTP(ctx)
			r = io.MultiReader(bytes.NewReader(start), r)
		}
	}
	if s.writer == nil {
		s.writer = s.chooseWriter(ctx)
	}
	return s.writer.Put(ctx, to, mode, r)
}

// chooseWriter returns SFTP if it finds the shell's staging directories. Their names
// are random, so it cannot have found other directories.
func (s *Store) chooseWriter(ctx context.Context) transfer.Store {
	sftp := s.awaitSFTP()
	if sftp == nil {
		return s.Store
	}
	found, err := sftp.Stat(ctx, slices.Collect(maps.Keys(s.stagingDirs)), false)
	if err != nil || slices.ContainsFunc(found, func(e transfer.Entry) bool { return !e.Exists }) {
		return s.Store
	}
	sftp.Expect(ctx, 1, s.expected)
	return sftp
}

// Flush implements [transfer.Store].
func (s *Store) Flush(ctx context.Context) error {
	if s.writer == nil {
		return nil
	}
	return s.writer.Flush(ctx)
}

// Apply implements [transfer.Store]. SFTP sets the modes and times of the files that
// it has written, which would cost the shell a process each. If it is not allowed
// to, the shell does.
func (s *Store) Apply(ctx context.Context, steps []transfer.Step) error {
	needsShell := func(step transfer.Step) bool {
		return !s.isStaged(step.Path) || step.Op != transfer.Chmod && (step.Op != transfer.Chtimes || !sftpstore.CanHoldTime(step.ModTime))
	}
	if sftp, ok := s.writer.(*sftpstore.Store); ok && !slices.ContainsFunc(steps, needsShell) {
		err := sftp.Apply(ctx, steps)
		if _, isFileError := errors.AsType[*fs.PathError](err); !isFileError {
			return err
		}
	}
	return s.Store.Apply(ctx, steps)
}

// isStaged reports whether path is in a staging directory, at any depth.
func (s *Store) isStaged(path string) bool {
	for path != "." && path != "/" {
		path, _ = transfer.Split(path)
		if s.stagingDirs[path] {
			return true
		}
	}
	return false
}

// Close implements [transfer.Store].
func (s *Store) Close(ctx context.Context) {
	if s.connecting != nil {
		s.giveUp()
	}
	if sftp := s.awaitSFTP(); sftp != nil {
		sftp.Close(ctx)
	}
	s.Store.Close(ctx)
}
