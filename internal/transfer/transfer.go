package transfer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/inhaul/inhaul/transport"
)

// An Opener reaches a host's files, and reports the phases before
// [transport.PhaseTransfer]. The Store calls alive at every sign of life from the host.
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

	items        []*item  // the source, level by level
	missing      []string // the parents to make, outermost first
	total        int64    // bytes in the source
	noResume     bool     // leave no partial file, and take none over
	stalePartial bool     // an earlier transfer left a partial file for the root

	// effect is that of an interruption now: NotStarted until something is written,
	// Stopped until a step that changes a file is sent, and then Unknown.
	effect transport.Effect
	// unconfirmed says that a batch of such steps failed, and it is not known which took effect.
	unconfirmed bool
	res         transport.TransferResult
}

// An item is one file, link or directory of the source.
type item struct {
	Entry           // as it is in the source
	from, to string // its paths at both ends
	depth    int    // below the root
	old      Entry  // what is at the destination

	same         bool   // old has the right content
	changed      bool   // the destination is known to have been changed for it
	madeWritable bool   // a directory that is writable only for the transfer's sake
	staged       string // where it waits for the commit
	partial      string // where a resumable file is written before that

	offset   int64   // how much of partial is good
	read     int64   // how much has been read from there on
	pieces   []piece // the source's checksums, from its start
	verified int     // how many of pieces were verified before all was read
}

// pending reports whether the item is a file or link that has to be put in place.
func (it *item) pending() bool { return !it.isDir() && !it.same }

func (it *item) needsContent() bool { return it.pending() && it.isFile() }

// tempPath returns the file to which the item's content is written.
func (it *item) tempPath() string { return cmp.Or(it.partial, it.staged) }

func (c *copier) root() *item { return c.items[0] }

func (c *copier) host() Store {
	if c.upload {
		return c.dst
	}
	return c.src
}

// perform opens the host's Store, and copies.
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
	c.noResume = !store.CanSum()
	transport.Enter(ctx, transport.PhaseTransfer, "")

	err = c.copy(ctx)
	if errors.Is(err, errPartialTaken) && ctx.Err() == nil {
		c.noResume, c.res.Resumed = true, 0
		err = c.copy(ctx)
	}
	if err == nil {
		c.progress.finish()
		store.Close(ctx)
		return c.res, nil
	}
	e := c.driverError(ctx, err)
	store.Close(ctx)
	if d, ok := store.(Diagnoser); ok {
		e.Diagnosis = d.Diagnosis()
	}
	return c.res, e
}

func (c *copier) copy(ctx context.Context) error {
	steps := []func(context.Context) error{c.scan, c.compare, c.announce, c.prepare, c.copyContent, c.finishStaged, c.commit, c.finishDirs}
	if c.writer != nil {
		steps = []func(context.Context) error{c.scan, c.announce, c.copyContent}
	}
	defer c.count()
	for _, step := range steps {
		err := ctx.Err()
		if err == nil {
			err = step(ctx)
		}
		if err != nil {
			return c.cleanUpAfter(ctx, err)
		}
	}
	// Each file was either verified as it moved, or found to be the same by its checksums.
	c.res.Verified = c.host().CanSum() && !slices.ContainsFunc(c.items, c.isVolatile)
	return nil
}

// count fills in the result from what is known of each item.
func (c *copier) count() {
	c.res.Files, c.res.Unchanged = 0, 0
	for _, it := range c.items {
		c.res.Changed = c.res.Changed || it.changed
		switch {
		case it.same:
			c.res.Unchanged++
		case it.changed && !it.isDir():
			c.res.Files++
		}
	}
}
