package transfer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"sync"

	"github.com/inhaul/inhaul/transport"
)

// An Opener reaches a host's files, reporting the phases on the way. The Store
// calls alive whenever the host shows that it is getting on.
type Opener func(ctx context.Context, alive func()) (Store, error)

// Upload implements [transport.Transferer.Upload] over the Store that open returns.
func Upload(ctx context.Context, open Opener, up transport.Upload) (transport.TransferResult, error) {
	if err := up.Validate(); err != nil {
		return transport.TransferResult{}, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	c := &copier{
		from: filepath.ToSlash(up.Local), to: up.Remote, parents: up.Parents, mode: up.Mode, anyLinks: true,
		maxBytes: cmp.Or(up.MaxBytes, math.MaxInt64), progress: newProgress(up.Progress), upload: true,
	}
	switch {
	case up.Reader != nil:
		c.reader = up.Reader
	case up.FS != nil:
		c.src, c.from = Direct(fsDisk{up.FS}, c.progress.alive), cmp.Or(up.Local, ".")
	default:
		c.src = Local(c.progress.alive)
	}
	return c.perform(ctx, open, &c.dst)
}

// Download implements [transport.Transferer.Download] over the Store that open returns.
func Download(ctx context.Context, open Opener, down transport.Download) (transport.TransferResult, error) {
	if err := down.Validate(); err != nil {
		return transport.TransferResult{}, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	c := &copier{
		from: down.Remote, to: filepath.ToSlash(down.Local), parents: down.Parents, mode: down.Mode, anyLinks: down.AnyLinks,
		maxBytes: cmp.Or(down.MaxBytes, math.MaxInt64), progress: newProgress(down.Progress), writer: down.Writer,
	}
	if down.Writer == nil {
		c.dst = Local(c.progress.alive)
		defer c.dst.Close(ctx)
	}
	return c.perform(ctx, open, &c.src)
}

// A copier holds the state of one transfer.
type copier struct {
	src, dst Store     // one of them is the host
	reader   io.Reader // in place of src
	writer   io.Writer // in place of dst
	upload   bool

	from, to string
	parents  bool
	mode     fs.FileMode
	anyLinks bool
	maxBytes int64
	progress *progress

	items    []*item  // the source; a directory comes before what it holds
	missing  []string // the parents to make, outermost first
	total    int64    // bytes in the source
	self     Owner    // of what the transfer creates
	noResume bool     // leave no partial file, and take none over
	// stalePartial says that an earlier transfer left a partial file for the root.
	stalePartial bool

	effect transport.Effect
	res    transport.TransferResult
}

// An item is one file, link or directory of the source.
type item struct {
	Entry           // as it is in the source
	from, to string // its paths at both ends
	depth    int    // below the root
	old      Entry  // what is at the destination

	same         bool   // old has the right content
	madeWritable bool   // a directory that is writable only for the transfer's sake
	staged       string // where it waits for the commit
	partial      string // where a resumable file is written before that
	offset       int64  // how much of partial is good
}

func (c *copier) host() Store {
	if c.upload {
		return c.dst
	}
	return c.src
}

// perform opens the host's end, and copies.
func (c *copier) perform(ctx context.Context, open Opener, host *Store) (transport.TransferResult, error) {
	c.effect = transport.NotStarted
	if ctx.Err() != nil {
		return c.res, transport.Interrupted(ctx, transport.PhaseSession, c.effect)
	}
	store, err := open(ctx, c.progress.alive)
	if err != nil {
		return c.res, err
	}
	*host = store
	defer store.Close(ctx)
	transport.Enter(ctx, transport.PhaseTransfer, "")

	err = c.copy(ctx)
	if errors.Is(err, errPartialTaken) && ctx.Err() == nil {
		c.noResume, c.res.Resumed, c.res.Unchanged = true, 0, 0
		err = c.copy(ctx)
	}
	if err != nil {
		c.res.Verified = false
		return c.res, c.driverError(ctx, err)
	}
	c.progress.finish()
	return c.res, nil
}

func (c *copier) copy(ctx context.Context) error {
	c.res.Verified = c.host().CanSum()
	steps := []func(context.Context) error{c.scan, c.compare, c.prepare, c.copyContent, c.commit}
	if c.writer != nil {
		steps = []func(context.Context) error{c.scan, c.copyContent}
	}
	for _, step := range steps {
		err := ctx.Err()
		if err == nil {
			err = step(ctx)
		}
		if err != nil {
			return c.cleanUpAfter(ctx, err)
		}
	}
	return nil
}

// A progress reports a transfer's progress.
type progress struct {
	report func(transport.Progress)

	mu  sync.Mutex
	now transport.Progress
}

func newProgress(report func(transport.Progress)) *progress {
	return &progress{report: report, now: transport.Progress{Total: -1}}
}

func (m *progress) update(change func(*transport.Progress)) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.now)
	m.report(m.now)
}

func (m *progress) alive() { m.update(func(*transport.Progress) {}) }

func (m *progress) begin(total int64) {
	m.update(func(p *transport.Progress) { *p = transport.Progress{Total: total} })
}

func (m *progress) add(path string, n int64) {
	m.update(func(p *transport.Progress) {
		if p.Path, p.Bytes = path, p.Bytes+n; p.Total >= 0 {
			p.Total = max(p.Total, p.Bytes)
		}
	})
}

func (m *progress) finish() { m.update(func(p *transport.Progress) { p.Total = p.Bytes }) }
