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
	j := &job{
		from: filepath.ToSlash(up.Local), to: up.Remote, parents: up.Parents, mode: up.Mode, anyLinks: true,
		maxBytes: cmp.Or(up.MaxBytes, math.MaxInt64), meter: newMeter(up.Progress), upload: true,
	}
	switch {
	case up.Reader != nil:
		j.reader = up.Reader
	case up.FS != nil:
		j.src, j.from = Direct(fsDisk{up.FS}, j.meter.alive), cmp.Or(up.Local, ".")
	default:
		j.src = Local(j.meter.alive)
	}
	return j.perform(ctx, open, &j.dst)
}

// Download implements [transport.Transferer.Download] over the Store that open returns.
func Download(ctx context.Context, open Opener, down transport.Download) (transport.TransferResult, error) {
	if err := down.Validate(); err != nil {
		return transport.TransferResult{}, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	j := &job{
		from: down.Remote, to: filepath.ToSlash(down.Local), parents: down.Parents, mode: down.Mode, anyLinks: down.AnyLinks,
		maxBytes: cmp.Or(down.MaxBytes, math.MaxInt64), meter: newMeter(down.Progress), writer: down.Writer,
	}
	if down.Writer == nil {
		j.dst = Local(j.meter.alive)
		defer j.dst.Close(ctx)
	}
	return j.perform(ctx, open, &j.src)
}

// A job is one transfer.
type job struct {
	src, dst Store     // one of them is the host
	reader   io.Reader // in place of src
	writer   io.Writer // in place of dst
	upload   bool

	from, to string
	parents  bool
	mode     fs.FileMode
	anyLinks bool
	maxBytes int64
	meter    *meter

	items   []*item  // the source; a directory comes before what it holds
	missing []string // the parents to make, outermost first
	total   int64    // bytes in the source
	self    Owner    // of what the job creates
	private bool     // leave no partial file, and take none over
	// leftover says that an earlier transfer left a partial file for the root.
	leftover bool

	effect transport.Effect
	res    transport.TransferResult
}

// An item is one file, link or directory of the source.
type item struct {
	Entry           // as it is in the source
	from, to string // its paths at both ends
	depth    int    // below the root
	old      Entry  // what is at the destination

	same    bool   // old has the right content
	opened  bool   // a directory that is writable only for the transfer's sake
	staged  string // where it waits for the commit
	partial string // where a resumable file is written before that
	offset  int64  // how much of partial is good
}

func (j *job) host() Store {
	if j.upload {
		return j.dst
	}
	return j.src
}

// perform opens the host's end, and copies.
func (j *job) perform(ctx context.Context, open Opener, host *Store) (transport.TransferResult, error) {
	j.effect = transport.NotStarted
	if ctx.Err() != nil {
		return j.res, transport.Interrupted(ctx, transport.PhaseSession, j.effect)
	}
	store, err := open(ctx, j.meter.alive)
	if err != nil {
		return j.res, err
	}
	*host = store
	defer store.Close(ctx)
	transport.Enter(ctx, transport.PhaseTransfer, "")

	err = j.copy(ctx)
	if errors.Is(err, errPartialSpoiled) && ctx.Err() == nil {
		j.private, j.res.Resumed, j.res.Unchanged = true, 0, 0
		err = j.copy(ctx)
	}
	if err != nil {
		j.res.Verified = false
		return j.res, j.explain(ctx, err)
	}
	j.meter.finish()
	return j.res, nil
}

func (j *job) copy(ctx context.Context) error {
	j.res.Verified = j.host().CanSum()
	steps := []func(context.Context) error{j.survey, j.compare, j.prepare, j.move, j.commit}
	if j.writer != nil {
		steps = []func(context.Context) error{j.survey, j.move}
	}
	for _, step := range steps {
		err := ctx.Err()
		if err == nil {
			err = step(ctx)
		}
		if err != nil {
			return j.abandon(ctx, err)
		}
	}
	return nil
}

// A meter reports a job's progress.
type meter struct {
	report func(transport.Progress)

	mu  sync.Mutex
	now transport.Progress
}

func newMeter(report func(transport.Progress)) *meter {
	return &meter{report: report, now: transport.Progress{Total: -1}}
}

func (m *meter) update(change func(*transport.Progress)) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.now)
	m.report(m.now)
}

func (m *meter) alive() { m.update(func(*transport.Progress) {}) }

func (m *meter) begin(total int64) {
	m.update(func(p *transport.Progress) { *p = transport.Progress{Total: total} })
}

func (m *meter) add(path string, n int64) {
	m.update(func(p *transport.Progress) {
		if p.Path, p.Bytes = path, p.Bytes+n; p.Total >= 0 {
			p.Total = max(p.Total, p.Bytes)
		}
	})
}

func (m *meter) finish() { m.update(func(p *transport.Progress) { p.Total = p.Bytes }) }
