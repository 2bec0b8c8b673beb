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

	"github.com/inhaul/inhaul/internal/transfer/exclude"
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
		options: options{
			keepMode: up.KeepMode, backup: up.Backup, followLink: up.FollowLink, sync: up.Sync,
			deletes: up.Delete, deleteAnyway: up.DeleteAnyway, dryRun: up.DryRun, diff: up.Diff,
			user: up.Owner, group: up.Group, validateWith: up.ValidateWith,
		},
	}
	c.exclude, _ = exclude.Compile(up.Exclude) // Validate has checked them
	switch {
	case up.Reader != nil:
		c.reader = c.keepHead(up.Reader)
	case up.FS != nil:
		c.src, c.from = Direct(fsDisk{up.FS}, c.progress.alive), cmp.Or(up.Local, ".")
	default:
		c.shared = newSharingStore(Local(c.progress.alive))
		c.src = c.shared
		defer c.shared.Close(ctx)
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
		options: options{
			keepMode: down.KeepMode, backup: down.Backup, followLink: down.FollowLink, sync: down.Sync,
			deletes: down.Delete, deleteAnyway: down.DeleteAnyway, dryRun: down.DryRun, diff: down.Diff,
		},
	}
	c.exclude, _ = exclude.Compile(down.Exclude) // Validate has checked them
	if down.Writer == nil {
		c.dst = Local(c.progress.alive)
		defer c.dst.Close(ctx)
	}
	return c.perform(ctx, open, &c.src)
}

// options are the fields of a request that need an ability.
type options struct {
	keepMode, backup, followLink, sync bool
	deletes, deleteAnyway              bool
	dryRun, diff                       bool
	user, group, validateWith          string
	exclude                            exclude.List
}

// A copier holds the state of one transfer.
type copier struct {
	src, dst Store     // one of them is the host
	reader   io.Reader // in place of src
	writer   io.Writer // in place of dst
	upload   bool
	shared   *sharingStore // src, if that is this machine's files

	from, to string
	parents  bool
	mode     fs.FileMode
	anyLinks bool
	maxBytes int64
	progress *progress
	options

	owner        Owner    // what user and group stand for
	head         *prefix  // the start of reader's content, for a diff
	items        []*item  // the source, level by level
	extraneous   []*item  // what Delete removes, level by level
	backups      []*item  // the backups to make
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
		c.noResume, c.res.Resumed, c.res.Reused = true, 0, 0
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

// steps returns what the transfer does, in order.
func (c *copier) steps() []func(context.Context) error {
	type steps = []func(context.Context) error
	if c.writer != nil {
		return steps{c.scan, c.announce, c.copyContent}
	}
	if c.dryRun {
		return steps{c.checkHost, c.scan, c.compare, c.findExtraneous, c.planBackups, c.readUnsized, c.makeDiffs, c.pretend}
	}
	return steps{
		c.checkHost, c.scan, c.announceEarly, c.compare, c.findExtraneous, c.planBackups,
		c.findPatchable, c.announce, c.prepare, c.patchFiles, c.copyContent, c.makeDiffs,
		c.finishStaged, c.validate, c.stageBackups, c.syncStaged,
		c.commit, c.deleteExtraneous, c.finishDirs, c.syncPlaced,
	}
}

func (c *copier) copy(ctx context.Context) error {
	defer c.count()
	for _, step := range c.steps() {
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
