package transfer

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/inhaul/inhaul/transport"
)

// finishStaged makes the staged items what they are to be, in all but their paths.
func (c *copier) finishStaged(ctx context.Context) error {
	var gather, attributes, emptied []Step
	for _, it := range c.filter((*item).pending) {
		if it.isLink() {
			gather = append(gather, Step{Op: Symlink, Path: it.staged, To: it.Target})
			continue
		}
		if it.partial != "" {
			gather = append(gather, Step{Op: Rename, Path: it.partial, To: it.staged})
			emptied = append(emptied, Step{Op: RemoveDir, Path: partialDir(it.to)})
		}
		// An archive has no special bits, and an ACL brings its own mode.
		if mode := c.modeOf(it); !it.unpacked || mode != mode.Perm() || it.old.isFile() {
			attributes = append(attributes, Step{Op: Chmod, Path: it.staged, Mode: mode})
		}
		if !it.ModTime.IsZero() && !it.unpacked {
			attributes = append(attributes, Step{Op: Chtimes, Path: it.staged, ModTime: it.ModTime})
		}
	}
	if err := c.apply(ctx, gather); err != nil {
		return err
	}
	// Another transfer may have a file in the directory.
	if err := c.apply(ctx, emptied); err != nil && !isFileError(err) {
		return err
	}
	// The owner goes first, as chown clears the setuid bit.
	if err := c.keepOwnersAndACLs(ctx); err != nil {
		return err
	}
	if err := c.giveOwners(ctx); err != nil {
		return err
	}
	return c.setModesAndTimes(ctx, attributes, c.mode != 0)
}

// commit renames the staged items into place, and updates those that stay.
func (c *copier) commit(ctx context.Context) error {
	c.effect = transport.Unknown
	if err := c.change(ctx, c.backups, renameStep); err != nil {
		return err
	}
	if err := c.remove(ctx, filter(c.extraneous, func(it *item) bool { return it.inTheWay })); err != nil {
		return err
	}
	if err := c.renameStaged(ctx); err != nil {
		return err
	}
	if err := c.updateOwners(ctx, c.filter(func(it *item) bool { return !it.isDir() && c.ownerDiffers(it) })); err != nil {
		return err
	}
	return c.updateModes(ctx, c.filter(func(it *item) bool { return it.isFile() && (c.modeDiffers(it) || c.chownClearsMode(it)) }))
}

func renameStep(it *item) Step { return Step{Op: Rename, Path: it.staged, To: it.to} }

// renameStaged puts the staged items in place. A new directory that someone else has made
// meanwhile is merged into theirs.
func (c *copier) renameStaged(ctx context.Context) error {
	for {
		waiting := c.filter(func(it *item) bool { return it.needsRename() && !it.changed })
		err := c.change(ctx, waiting, renameStep)
		for _, it := range c.filter((*item).inStagedDir) {
			it.changed = it.parent.changed
		}
		dirs := filter(waiting, func(it *item) bool { return it.stagedDir && !it.changed })
		if !isFileError(err) || c.unconfirmed || len(dirs) == 0 {
			return err
		}
		found, statErr := c.dst.Stat(ctx, destinations(dirs), false)
		if statErr != nil || slices.ContainsFunc(found, func(e Entry) bool { return !e.isDir() }) {
			return err
		}
		for i, it := range dirs {
			it.stagedDir, it.old = false, found[i]
		}
	}
}

// validate runs the caller's command on the staged files.
func (c *copier) validate(ctx context.Context) error {
	validator, ok := c.dst.(Validator)
	if c.validateWith == "" || !ok { // checkHost has refused a Store that is none
		return nil
	}
	return validator.Validate(ctx, c.validateWith, mapSlice(c.filter((*item).needsContent), func(it *item) string { return it.staged }))
}

// syncStaged flushes the staged files and directories to disk.
func (c *copier) syncStaged(ctx context.Context) error {
	if !c.sync {
		return nil
	}
	staged := c.filter(func(it *item) bool { return it.needsContent() || it.stagedDir })
	staged = append(staged, filter(c.backups, (*item).isFile)...)
	return c.apply(ctx, mapSlice(staged, func(it *item) Step { return Step{Op: Sync, Path: it.staged} }))
}

// syncPlaced flushes the directories whose entries have changed, and what was changed in place.
func (c *copier) syncPlaced(ctx context.Context) error {
	if !c.sync {
		return nil
	}
	paths := map[string]bool{}
	for _, dir := range c.missing {
		paths[parentOf(dir)] = true
	}
	for _, it := range c.filter(func(it *item) bool { return it.changed }) {
		paths[parentOf(it.to)] = true
		if !it.pending() && !it.isLink() {
			paths[it.to] = true
		}
	}
	for _, it := range c.extraneous {
		if !it.parent.removed() && !it.parent.inTheWay {
			paths[it.parent.to] = true
		}
	}
	return c.apply(ctx, mapSlice(slices.Sorted(maps.Keys(paths)), func(path string) Step { return Step{Op: Sync, Path: path} }))
}

// cleanUpAfter removes the temporary files of a transfer that failed with err, and
// returns its error. An interrupted transfer keeps its partial files, for the next try.
func (c *copier) cleanUpAfter(ctx context.Context, err error) error {
	failure, isFile := errors.AsType[*fs.PathError](err)
	if ctx.Err() != nil || !isFile || c.dst == nil || c.effect == transport.NotStarted {
		return err
	}
	var files, dirs []Step
	taken := false
	for _, it := range c.items {
		if it.partial != "" {
			files = append(files, Step{Op: Remove, Path: it.partial})
			dirs = append(dirs, Step{Op: RemoveDir, Path: partialDir(it.to)})
			taken = taken || failure.Path == it.partial && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChecksum))
		}
	}
	_ = c.dst.Flush(ctx)
	_ = c.apply(ctx, files, dirs)
	_ = c.dst.Unstage(ctx)
	for _, it := range slices.Backward(c.items) {
		if it.madeWritable && it.old.Exists && !it.changed {
			_ = c.apply(ctx, []Step{{Op: Chmod, Path: it.to, Mode: it.old.Mode & modeBits}})
		}
	}
	if taken && !c.noResume {
		return errPartialTaken
	}
	return err
}
