package transfer

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/inhaul/inhaul/transport"
)

const (
	defaultFileMode fs.FileMode = 0o644
	defaultDirMode  fs.FileMode = 0o755
)

// modeOf returns the mode that an item is to have.
func (c *copier) modeOf(it *item) fs.FileMode {
	own, old := it.Mode&modeBits, it.old.Mode&modeBits
	switch {
	case it.isDir() && it.depth == 0 && it.old.Exists:
		return old // the caller named a directory to copy into, such as /tmp
	case c.keepMode && (it.old.isDir() || it.old.isFile() && c.upload):
		return old
	case c.keepMode && it.old.isFile():
		return old.Perm() // what a host sent never runs as another user
	case it.isDir():
		return cmp.Or(own, old, defaultDirMode) | old&fs.ModeSetgid
	case c.mode != 0 || own != 0 || !it.ModTime.IsZero():
		return cmp.Or(c.mode, own)
	case it.old.isFile():
		return old
	}
	return defaultFileMode
}

// modeDiffers reports whether an item that stays in place has to be given another mode.
func (c *copier) modeDiffers(it *item) bool {
	return !it.pending() && !it.isLink() && it.old.Exists && c.modeOf(it) != it.old.Mode&modeBits
}

// setModesAndTimes takes Chmod and Chtimes steps on files that the transfer has made.
// What the host refuses goes into the result, or is an error if it is a mode that is required.
func (c *copier) setModesAndTimes(ctx context.Context, steps []Step, modeRequired bool) error {
	refused, why, err := c.attempt(ctx, steps)
	for _, step := range refused {
		switch {
		case step.Op == Chtimes:
			c.res.NotSet |= transport.AttrTime
		case modeRequired:
			return pathError("chmod", step.Path, errors.Unwrap(why))
		default:
			c.res.NotSet |= transport.AttrMode
		}
	}
	return err
}

// updateModes gives items that stay in place their modes. Only a server that sets no
// modes at all may refuse, and only if the caller asked for none.
func (c *copier) updateModes(ctx context.Context, items []*item) error {
	err := c.change(ctx, items, func(it *item) Step { return Step{Op: Chmod, Path: it.to, Mode: c.modeOf(it)} })
	if errors.Is(err, errors.ErrUnsupported) && (c.mode == 0 || items[0].isDir()) {
		c.res.NotSet |= transport.AttrMode
		return nil
	}
	return err
}

// finishDirs gives directories their times and modes. The modes go innermost first,
// as one may shut the way to the directories below.
func (c *copier) finishDirs(ctx context.Context) error {
	if !c.root().isDir() {
		return nil
	}
	// Removing a staging directory later would change its parent's time again.
	if err := c.dst.Unstage(ctx); err != nil {
		return err
	}
	dirs, written := c.filter((*item).isDir), c.writtenDirs()
	var times []Step
	for _, it := range dirs {
		if !it.ModTime.IsZero() && (!it.old.Exists || it.depth > 0 && written[it.to]) {
			times = append(times, Step{Op: Chtimes, Path: it.to, ModTime: it.ModTime})
		}
	}
	if err := c.setModesAndTimes(ctx, times, false); err != nil {
		return err
	}
	for _, level := range slices.Backward(levels(dirs)) {
		if err := c.lockDirs(ctx, level); err != nil {
			return err
		}
		if err := c.updateModes(ctx, filter(level, c.modeDiffers)); err != nil {
			return err
		}
		// Last, so that the new owner cannot swap a path that is still being worked on.
		if err := c.updateOwners(ctx, filter(level, c.dirNeedsOwner)); err != nil {
			return err
		}
	}
	return nil
}

// lockDirs takes back the permissions that makeDirs added.
func (c *copier) lockDirs(ctx context.Context, dirs []*item) error {
	dirs = filter(dirs, func(it *item) bool {
		return (it.madeWritable || it.stagedDir) && c.modeOf(it)&ownerAll != ownerAll && !c.modeDiffers(it)
	})
	if len(dirs) == 0 {
		return nil
	}
	found, err := c.dst.Stat(ctx, destinations(dirs), false)
	if err != nil {
		return err
	}
	steps := make([]Step, len(dirs))
	for i, it := range dirs {
		// A new directory keeps a setgid bit that it has inherited.
		steps[i] = Step{Op: Chmod, Path: it.to, Mode: c.modeOf(it) | found[i].Mode&fs.ModeSetgid}
	}
	return c.setModesAndTimes(ctx, steps, false)
}
