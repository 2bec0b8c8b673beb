package sftpstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/pkg/sftp"

	"github.com/inhaul/inhaul/internal/transfer"
)

const (
	privateFile fs.FileMode = 0o600
	posixRename             = "posix-rename@openssh.com"
)

var (
	errNoRename      = fmt.Errorf("%w: the SFTP server allows no rename, which putting a file in place atomically needs", fs.ErrPermission)
	errNoPosixRename = errors.New("it cannot be replaced: the SFTP server lacks the posix-rename extension, and the account has no shell")
	errLinkOwner     = errors.New("SFTP cannot set the owner of a link, and the account has no shell")
	errNoSetstat     = noSetstatError{}
)

// A noSetstatError says that the server sets no attributes on any file.
type noSetstatError struct{}

func (noSetstatError) Error() string {
	return "permission denied: the SFTP server does not allow setting attributes (setstat)"
}

func (noSetstatError) Is(target error) bool {
	return target == fs.ErrPermission || target == errors.ErrUnsupported
}

// isRefusal reports whether err says that the server does not take such requests. It
// is sure only of a request about a path that does not exist.
func isRefusal(err error) bool {
	status, _ := errors.AsType[*sftp.StatusError](err)
	return errors.Is(err, fs.ErrPermission) || status != nil && status.FxCode() == sftp.ErrSSHFxOpUnsupported
}

// refusesSetstat asks the server to change the mode of a file that does not exist.
func (s *Store) refusesSetstat() bool {
	return isRefusal(s.first.client.Chmod(transfer.TempName(), privateFile))
}

// Stage implements [transfer.Store]. The temporary files are beside their
// destinations, as a restricted account may be unable to make a directory.
func (s *Store) Stage(ctx context.Context, paths []string, _ string) ([]string, error) {
	staged := make([]string, len(paths))
	for i, path := range paths {
		dir, _ := transfer.Split(path)
		staged[i] = transfer.Join(dir, transfer.TempName())
	}
	// A file that could be neither renamed nor removed would stay for good.
	var refused [3]bool
	probes := []func(){
		func() { refused[0] = isRefusal(s.rename(staged[0], staged[0])) },
		func() { refused[1] = isRefusal(s.first.client.Remove(staged[0])) },
		func() { refused[2] = s.noSetstat() },
	}
	if err := s.each(ctx, len(probes), len(probes), func(i int) error { probes[i](); return nil }); err != nil {
		return nil, err
	}
	if refused[0] && refused[1] {
		return nil, &fs.PathError{Op: "write", Path: paths[0], Err: errNoRename}
	}
	s.staged, s.createWithMode = append(s.staged, staged...), refused[2]
	return staged, nil
}

// Unstage implements [transfer.Store].
func (s *Store) Unstage(ctx context.Context) error {
	staged := s.staged
	err := s.each(ctx, len(staged), maxOpen, func(i int) error {
		if info, err := s.first.client.Lstat(staged[i]); err == nil && info.IsDir() {
			_ = s.first.client.RemoveAll(staged[i])
		} else if err == nil {
			_ = s.first.client.Remove(staged[i])
		}
		return nil
	})
	if err == nil {
		s.staged = nil
	}
	return err
}

// Put implements [transfer.Store].
func (s *Store) Put(ctx context.Context, to transfer.Span, mode fs.FileMode, r io.Reader) error {
	f := s.newFile(to.Path, os.O_WRONLY)
	if to.Offset == 0 {
		f.create, f.mode = true, privateFile
		if s.createWithMode {
			f.mode = mode
		}
	}
	defer func() { s.open, s.queue = s.open+1, append(s.queue, s.finish(f)) }()
	for sent := int64(0); ; {
		s.Expect(ctx, 1, max(to.Length-sent, 0))
		size, now := s.room()
		if !now {
			c, err := s.next(ctx)
			if err != nil {
				return err
			}
			s.recycle(c)
			continue
		}
		if to.Length >= sent {
			size = min(size, to.Length-sent+1) // one more, to see the end
		}
		buf := s.buffer(size)
		n, end, err := transfer.Fill(r, buf)
		if err != nil {
			return err
		}
		if n > 0 || sent == 0 {
			s.queue = append(s.queue, s.start(f, buf[:n], to.Offset+sent))
		}
		sent += int64(n)
		if end {
			return nil
		}
	}
}

// Flush implements [transfer.Store].
func (s *Store) Flush(ctx context.Context) (first error) {
	for len(s.queue) > 0 && ctx.Err() == nil {
		if _, err := s.next(ctx); first == nil {
			first = err
		}
	}
	if first == nil {
		first = ctx.Err()
	}
	s.inFlight, s.open = 0, 0
	return first
}

// Apply implements [transfer.Store].
func (s *Store) Apply(ctx context.Context, steps []transfer.Step) error {
	failures := make([]error, len(steps))
	if err := s.each(ctx, len(steps), maxRequests, func(i int) error {
		err := s.do(steps[i])
		if _, isFileError := errors.AsType[*fs.PathError](err); isFileError {
			failures[i], err = err, nil
		}
		return err
	}); err != nil {
		return err
	}
	for _, err := range failures {
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) do(step transfer.Step) error {
	client, path := s.first.client, s.serverPath(step.Path)
	var err error
	switch step.Op {
	case transfer.Mkdir:
		err = s.mkdir(path, step.Mode)
	case transfer.Symlink:
		err = client.Symlink(step.To, path)
	case transfer.Chown:
		if step.Mode.Type() == fs.ModeSymlink {
			return &fs.PathError{Op: string(step.Op), Path: step.Path, Err: errLinkOwner}
		}
		err = s.setstatError(client.Chown(path, step.Owner.UID, step.Owner.GID))
	case transfer.Chmod:
		err = s.setstatError(client.Chmod(path, step.Mode))
	case transfer.Chtimes:
		at := time.Unix(min(max(step.ModTime.Unix(), 0), math.MaxUint32), 0)
		err = s.setstatError(client.Chtimes(path, at, at))
	case transfer.Rename:
		return s.replace(step)
	case transfer.Remove:
		if err = client.Remove(path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	case transfer.RemoveDir:
		err = client.RemoveDirectory(path)
	case transfer.Link:
		err = client.Link(s.serverPath(step.To), path)
	case transfer.Sync:
		err = s.sync(path)
	case transfer.KeepACL: // SFTP can neither see nor set one
	case transfer.Copy:
		return &fs.PathError{Op: string(step.Op), Path: step.Path, Err: errors.ErrUnsupported}
	}
	return s.first.writeError(string(step.Op), step.Path, path, err)
}

func (s *Store) sync(path string) error {
	f, err := s.first.client.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// CanHoldTime reports whether t fits the 32 bits that SFTP has for a time.
func CanHoldTime(t time.Time) bool { return t.Unix() >= 0 && t.Unix() <= math.MaxUint32 }

func (s *Store) setstatError(err error) error {
	if isRefusal(err) && s.noSetstat() {
		return errNoSetstat
	}
	return err
}

// rename replaces a file if the server can. A plain SFTP rename refuses to.
func (s *Store) rename(from, to string) error {
	if _, ok := s.first.client.HasExtension(posixRename); ok {
		if err := s.first.client.PosixRename(from, to); !isRefusal(err) {
			return err
		}
	}
	return s.first.client.Rename(from, to)
}

// replace takes a Rename step. SFTP has one code for most failures, so replace works
// out the cause where it can.
func (s *Store) replace(step transfer.Step) error {
	from, to := s.serverPath(step.Path), s.serverPath(step.To)
	err := s.first.writeError(string(step.Op), step.Path, from, s.rename(from, to))
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok || !errors.Is(err, errUnexplained) {
		return err
	}
	if _, statErr := s.first.client.Lstat(to); statErr != nil {
		return err
	}
	// The extension may be offered, and then refused.
	absent := transfer.TempName()
	if _, ok := s.first.client.HasExtension(posixRename); !ok || isRefusal(s.first.client.PosixRename(absent, absent)) {
		failure.Err = errNoPosixRename
	} else {
		failure.Err = fmt.Errorf("%w; it may be a mount point, which cannot be replaced", failure.Err)
	}
	return failure
}

// mkdir makes a directory with mode, whatever the server's umask, and keeps a setgid
// bit that it inherits.
func (s *Store) mkdir(path string, mode fs.FileMode) error {
	client := s.first.client
	if err := s.first.out.withMode(path, mode, func() error { return client.Mkdir(path) }); err != nil {
		return err
	}
	info, err := client.Lstat(path)
	if err != nil {
		return err
	}
	mode |= info.Mode() & fs.ModeSetgid
	if info.Mode() == mode|fs.ModeDir {
		return nil
	}
	return s.setstatError(client.Chmod(path, mode))
}
