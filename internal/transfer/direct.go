package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"syscall"
)

// A Disk is files that can be handled one at a time, as no call costs a round trip. Its errors are
// an [*fs.PathError].
type Disk interface {
	Stat(path string, follow bool) (Entry, error)
	List(dir string) ([]Entry, error)
	// Open and Create start at an offset. Create makes the file if that is zero.
	Open(path string, offset int64) (io.ReadCloser, error)
	Create(path string, offset int64) (io.WriteCloser, error)
	// Do takes any step but Copy. It may refuse Link.
	Do(Step) error
	// MakeStagingDir makes a private directory in dir, and returns the function that
	// removes it with all that it holds. key is as in [Store.Stage].
	MakeStagingDir(dir, key string) (path string, remove func(), err error)
}

// Direct returns a Store on d, which calls alive at each step.
func Direct(d Disk, alive func()) Store { return &direct{disk: d, alive: alive} }

type direct struct {
	disk    Disk
	alive   func()
	unstage []func()
	buf     []byte
}

// tick reports a sign of life, and returns an error if ctx has ended.
func (d *direct) tick(ctx context.Context) error {
	d.alive()
	return ctx.Err()
}

// forEach returns f's result for each of list.
func forEach[T, U any](ctx context.Context, d *direct, list []T, f func(T) (U, error)) ([]U, error) {
	out := make([]U, len(list))
	for i, v := range list {
		err := d.tick(ctx)
		if err == nil {
			out[i], err = f(v)
		}
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (d *direct) Stat(ctx context.Context, paths []string, follow bool) ([]Entry, error) {
	return forEach(ctx, d, paths, func(path string) (Entry, error) {
		e, err := d.disk.Stat(path, follow)
		if IsAbsent(err) {
			return Entry{}, nil
		}
		return e, err
	})
}

func (d *direct) List(ctx context.Context, dirs []string) ([][]Entry, error) {
	return forEach(ctx, d, dirs, d.disk.List)
}

func (d *direct) CanSum() bool { return true }

func (d *direct) Sums(ctx context.Context, spans []Span) ([]Sum, error) {
	return sumsByReading(ctx, d, spans)
}

func (d *direct) Read(ctx context.Context, spans []Span, each func(int, io.Reader) error) error {
	for i, span := range spans {
		if err := d.tick(ctx); err != nil {
			return err
		}
		f, err := d.disk.Open(span.Path, span.Offset)
		if err != nil {
			return err
		}
		err = each(i, io.LimitReader(stepReader{ctx, d, f}, span.Length))
		if _ = f.Close(); err != nil {
			return err
		}
	}
	return nil
}

type stepReader struct {
	ctx context.Context
	d   *direct
	r   io.Reader
}

func (s stepReader) Read(p []byte) (int, error) {
	if err := s.d.tick(s.ctx); err != nil {
		return 0, err
	}
	return s.r.Read(p)
}

func (d *direct) Stage(ctx context.Context, paths []string, key string) ([]string, error) {
	return StageInDirs(paths, func(parent string) (string, error) {
		if err := d.tick(ctx); err != nil {
			return "", err
		}
		dir, remove, err := d.disk.MakeStagingDir(parent, key)
		if err == nil {
			d.unstage = append(d.unstage, remove)
		}
		return dir, err
	})
}

func (d *direct) Put(ctx context.Context, to Span, _ fs.FileMode, r io.Reader) error {
	if err := d.tick(ctx); err != nil {
		return err
	}
	f, err := d.disk.Create(to.Path, to.Offset)
	if err != nil {
		return err
	}
	size := int64(256 << 10)
	if to.Length >= 0 {
		size = min(max(to.Length, 4<<10), size)
	} else {
		size = 32 << 10
	}
	if int64(len(d.buf)) < size {
		d.buf = make([]byte, size)
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, r, d.buf) // a file's ReadFrom would bring a buffer of its own
	if closed := f.Close(); err == nil {
		err = closed
	}
	return err
}

func (d *direct) Flush(context.Context) error { return nil }

func (d *direct) Apply(ctx context.Context, steps []Step) (first error) {
	for _, s := range steps {
		if err := d.tick(ctx); err != nil {
			return err
		}
		if err := d.do(ctx, s); first == nil && (s.Op != Remove || !IsAbsent(err)) {
			first = err
		}
	}
	return first
}

func (d *direct) do(ctx context.Context, s Step) error {
	switch s.Op {
	case Copy:
		return d.copyRange(ctx, s)
	case Link:
		if d.disk.Do(s) == nil {
			return nil
		}
		return d.copyWithAttributes(ctx, s.To, s.Path)
	}
	return d.disk.Do(s)
}

func (d *direct) copyRange(ctx context.Context, s Step) error {
	return d.Read(ctx, []Span{{Path: s.To, Offset: s.Offset, Length: s.Length}}, func(_ int, r io.Reader) error {
		return d.Put(ctx, Span{Path: s.Path, Offset: s.Offset, Length: s.Length}, 0, r)
	})
}

func (d *direct) copyWithAttributes(ctx context.Context, from, to string) error {
	e, err := d.disk.Stat(from, false)
	if err != nil {
		return err
	}
	if err := d.copyRange(ctx, Step{Path: to, To: from, Length: e.Size}); err != nil {
		return err
	}
	if d.disk.Do(Step{Op: Chown, Path: to, Owner: e.Owner}) != nil {
		e.Mode = e.Mode.Perm() // setuid would now mean another user
	}
	return d.Apply(ctx, []Step{{Op: Chmod, Path: to, Mode: e.Mode & modeBits}, {Op: Chtimes, Path: to, ModTime: e.ModTime}})
}

func (d *direct) Unstage(context.Context) error {
	for _, remove := range d.unstage {
		remove()
	}
	d.unstage = nil
	return nil
}

func (d *direct) Close(ctx context.Context) { _ = d.Unstage(ctx) }

// IsAbsent reports whether err says that there is no such file.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
