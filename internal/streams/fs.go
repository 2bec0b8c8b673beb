package runner

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"
)

const (
	// reportEvery is the least time between calls of a Progress function.
	reportEvery = 100 * time.Millisecond
	// lastReportWithin is how long a finished transfer waits for that function.
	lastReportWithin = time.Second
)

// A reporter hands a transfer's latest progress to the caller's function, which
// never holds the transfer up.
type reporter struct {
	guard  *guard
	report func(Progress)
	wake   chan struct{}

	mu     sync.Mutex
	latest Progress
	fresh  bool
}

func newReporter(op *operation, report func(Progress)) *reporter {
	return &reporter{guard: op.guard("Progress function", writerPatience), report: report, wake: make(chan struct{}, 1), latest: Progress{Total: -1}}
}

func (r *reporter) note(p Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p != r.latest {
		r.latest, r.fresh = p, true
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

// start reports until the function that it returns is called, and once more then.
func (r *reporter) start(ctx context.Context) (stop func()) {
	over, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		defer r.deliver(ctx)
		for {
			select {
			case <-r.wake:
				r.deliver(ctx)
			case <-over:
				return
			case <-ctx.Done(): // the driver may never return
				return
			}
			select {
			case <-time.After(reportEvery):
			case <-over:
				return
			}
		}
	}()
	return func() {
		close(over)
		defer time.AfterFunc(min(lastReportWithin, r.guard.op.limits.Stall/2), r.guard.cutOff).Stop()
		<-done
	}
}

func (r *reporter) deliver(ctx context.Context) {
	r.mu.Lock()
	p, fresh := r.latest, r.fresh
	r.fresh = false
	r.mu.Unlock()
	if fresh && ctx.Err() == nil {
		_, _ = guarded(r.guard, func() (struct{}, error) { r.report(p); return struct{}{}, nil })
	}
}

// guarded calls fn under g. Unlike a stream's, its own error is no fault of the caller's.
func guarded[T any](g *guard, fn func() (T, error)) (T, error) {
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	var (
		value, zero T
		own         error
	)
	if err := g.call(func() error { value, own = fn(); return nil }); err != nil {
		return zero, err
	}
	return value, own
}

// A guardedFS is a guard on an [fs.FS].
type guardedFS struct {
	guard *guard
	fsys  fs.FS
}

func (g guardedFS) Stat(name string) (fs.FileInfo, error) {
	return guarded(g.guard, func() (fs.FileInfo, error) { return fs.Stat(g.fsys, name) })
}

func (g guardedFS) Lstat(name string) (fs.FileInfo, error) {
	return guarded(g.guard, func() (fs.FileInfo, error) { return fs.Lstat(g.fsys, name) })
}

func (g guardedFS) ReadLink(name string) (string, error) {
	return guarded(g.guard, func() (string, error) { return fs.ReadLink(g.fsys, name) })
}

func (g guardedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return guarded(g.guard, func() ([]fs.DirEntry, error) { return fs.ReadDir(g.fsys, name) })
}

func (g guardedFS) Open(name string) (fs.File, error) {
	f, err := guarded(g.guard, func() (fs.File, error) {
		f, err := g.fsys.Open(name)
		if err == nil && g.guard.open.Err() != nil {
			return nil, errors.Join(errCutOff, f.Close())
		}
		return f, err
	})
	if err != nil {
		return nil, err
	}
	file := &guardedFile{guard: g.guard, file: f}
	if s, ok := f.(io.Seeker); ok {
		return guardedSeeker{file, s}, nil
	}
	return file, nil
}

type guardedFile struct {
	guard *guard
	file  fs.File
	buf   []byte
}

func (f *guardedFile) Stat() (fs.FileInfo, error) { return guarded(f.guard, f.file.Stat) }

func (f *guardedFile) Read(p []byte) (int, error) {
	if len(f.buf) < len(p) {
		f.buf = make([]byte, len(p))
	}
	buf := f.buf[:len(p)]
	got, err := guarded(f.guard, func() ([]byte, error) {
		n, err := f.file.Read(buf)
		return buf[:n], err
	})
	return copy(p, got), err
}

// Close closes the file even if the guard has been cut off, which may free a Read.
func (f *guardedFile) Close() error {
	closeOnce := sync.OnceValue(f.file.Close)
	if _, err := guarded(f.guard, func() (error, error) { return closeOnce(), nil }); err != nil {
		op := f.guard.op
		op.client.work.spawn(task{host: op.host.Name, name: op.name + ": close a file of the FS"}, func() { _ = closeOnce() }, nil)
	}
	return nil
}

type guardedSeeker struct {
	*guardedFile
	seeker io.Seeker
}

func (f guardedSeeker) Seek(offset int64, whence int) (int64, error) {
	return guarded(f.guard, func() (int64, error) { return f.seeker.Seek(offset, whence) })
}
