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
	ownerAll        fs.FileMode = 0o700
	// PrivateDir is the mode of a stage. With setgid, its files get the group that
	// they would have got in the directory around it.
	PrivateDir = ownerAll | fs.ModeSetgid
)

// pending reports whether the item has yet to be written.
func (it *item) pending() bool { return !it.isDir() && !it.same }

// apply makes batches of steps at the destination, one after another.
func (c *copier) apply(ctx context.Context, batches ...[]Step) error {
	for _, batch := range batches {
		if len(batch) > 0 {
			if err := c.dst.Apply(ctx, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare makes the directories, and gives each pending item a place to wait.
func (c *copier) prepare(ctx context.Context) error {
	c.effect = transport.Stopped
	if host, ok := c.host().(Expecter); ok {
		var coming int64
		for _, it := range c.filter((*item).pending) {
			coming += it.Size
		}
		host.Expect(ctx, coming)
	}
	for _, dir := range c.missing {
		// Transfers from many hosts may be making the same parents.
		if err := c.apply(ctx, []Step{{Op: Mkdir, Path: dir, Mode: defaultDirMode}}); err != nil {
			if found, again := c.dst.Stat(ctx, []string{dir}, true); again != nil || !found[0].isDir() {
				return err
			}
		}
		c.res.Changed = true
	}

	busy := map[string]bool{}
	var parents []string
	for _, it := range c.items {
		dir, _ := Split(it.to)
		if it.pending() && !slices.Contains(parents[max(0, len(parents)-1):], dir) {
			parents = append(parents, dir) // a directory's items are next to each other
		}
		busy[dir] = busy[dir] || it.pending() || !it.old.Exists
	}
	for _, level := range levels(c.filter((*item).isDir)) {
		var batch []Step
		for _, it := range level {
			switch {
			case !it.old.Exists:
				it.madeWritable = true
				batch = append(batch, Step{Op: Mkdir, Path: it.to, Mode: c.modeOf(it) | ownerAll})
			case busy[it.to] && it.old.Mode&ownerAll != ownerAll && it.old.Mode.Perm() == it.Mode.Perm():
				it.madeWritable = true // it is read-only because an earlier transfer made it so
				batch = append(batch, Step{Op: Chmod, Path: it.to, Mode: it.old.Mode&modeBits | ownerAll})
			}
		}
		if err := c.apply(ctx, batch); err != nil {
			return err
		}
		c.res.Changed = c.res.Changed || slices.ContainsFunc(level, func(it *item) bool { return !it.old.Exists })
	}
	if len(parents) == 0 && c.stalePartial {
		dir, _ := Split(c.items[0].to)
		parents = append(parents, dir)
	}
	return c.stage(ctx, parents)
}

func (c *copier) stage(ctx context.Context, parents []string) error {
	if len(parents) == 0 {
		return nil
	}
	_, name := Split(c.items[0].to)
	stages, err := c.dst.Stage(ctx, parents, digest(name))
	if err != nil {
		return err
	}
	stageIn := make(map[string]string, len(parents))
	for i, dir := range parents {
		stageIn[dir] = stages[i]
	}
	for _, it := range c.filter((*item).pending) {
		dir, name := Split(it.to)
		it.staged = Join(stageIn[dir], name)
	}
	return c.takePartials(ctx, stages[0])
}

// modeOf returns the mode that an item is to have.
func (c *copier) modeOf(it *item) fs.FileMode {
	own, old := it.Mode&modeBits, it.old.Mode&modeBits
	switch {
	case it.isDir() && it.depth == 0 && it.old.Exists:
		return old // the caller named a place, such as /tmp, and not a thing to change
	case it.isDir():
		return cmp.Or(own, old, defaultDirMode)
	case c.mode != 0 || own != 0 || !it.ModTime.IsZero():
		return cmp.Or(c.mode, own)
	case it.old.isFile():
		return old
	}
	return defaultFileMode
}

// commit puts the staged items in place.
func (c *copier) commit(ctx context.Context) error {
	var gather, owners, looks, renames, tidy []Step
	changed := false
	for _, it := range c.filter(func(it *item) bool { return !it.isDir() }) {
		mode := c.modeOf(it)
		switch {
		case it.same:
			c.res.Unchanged++
			if it.isFile() && mode != it.old.Mode&modeBits {
				changed, renames = true, append(renames, Step{Op: Chmod, Path: it.to, Mode: mode})
			}
			continue
		case it.isLink():
			gather = append(gather, Step{Op: Symlink, Path: it.staged, To: it.Target})
		default:
			if it.partial != "" {
				gather = append(gather, Step{Op: Rename, Path: it.partial, To: it.staged})
				tidy = append(tidy, Step{Op: Remove, Path: partialDir(it.to)})
			}
			if it.old.isFile() && it.old.Owner != c.self {
				owners = append(owners, Step{Op: Chown, Path: it.staged, Owner: it.old.Owner})
			}
			looks = append(looks, Step{Op: Chmod, Path: it.staged, Mode: mode})
			if !it.ModTime.IsZero() {
				looks = append(looks, Step{Op: Chtimes, Path: it.staged, ModTime: it.ModTime})
			}
		}
		changed, renames = true, append(renames, Step{Op: Rename, Path: it.staged, To: it.to})
	}
	if err := c.apply(ctx, gather, owners, append(looks, tidy...)); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.effect, c.res.Changed = transport.Unknown, c.res.Changed || changed
	if err := c.apply(ctx, renames); err != nil {
		return err
	}
	c.res.Files = len(c.filter((*item).pending))
	return c.finishDirs(ctx)
}

// finishDirs gives directories their modes and times, the innermost first, as a
// mode may shut the way to them.
func (c *copier) finishDirs(ctx context.Context) error {
	if !c.items[0].isDir() {
		return nil
	}
	// Removing a stage would change its directory's time again.
	if err := c.dst.Unstage(ctx); err != nil {
		return err
	}
	touched := map[string]bool{}
	for _, it := range c.items {
		dir, _ := Split(it.to)
		touched[dir] = touched[dir] || it.staged != "" || !it.old.Exists
	}
	// A directory may have inherited setgid, which is not ours to take away.
	locked := c.filter(func(it *item) bool { return it.isDir() && !it.old.Exists && c.modeOf(it)&ownerAll != ownerAll })
	made, err := c.dst.Stat(ctx, mapSlice(locked, func(it *item) string { return it.to }), false)
	if err != nil {
		return err
	}
	for i, it := range locked {
		it.Mode |= made[i].Mode & fs.ModeSetgid
	}
	batches := [][]Step{nil}
	for _, level := range slices.Backward(levels(c.filter((*item).isDir))) {
		var modes []Step
		for _, it := range level {
			ours := !it.old.Exists || it.depth > 0 && touched[it.to] && it.old.Owner.UID == c.self.UID
			if ours && !it.ModTime.IsZero() {
				batches[0] = append(batches[0], Step{Op: Chtimes, Path: it.to, ModTime: it.ModTime})
			}
			mode := c.modeOf(it)
			differs := it.old.Exists && mode|it.old.Mode&fs.ModeSetgid != it.old.Mode&modeBits
			if differs || it.madeWritable && mode&ownerAll != ownerAll {
				modes = append(modes, Step{Op: Chmod, Path: it.to, Mode: mode | it.old.Mode&fs.ModeSetgid})
			}
			c.res.Changed = c.res.Changed || differs
		}
		batches = append(batches, modes)
	}
	return c.apply(ctx, batches...)
}

// cleanUpAfter undoes what it can of a transfer that failed with err, and returns its error.
// An interrupted transfer keeps its partial files, for the next try.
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
			dirs = append(dirs, Step{Op: Remove, Path: partialDir(it.to)})
			taken = taken || failure.Path == it.partial && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChecksum))
		}
	}
	_ = c.dst.Flush(ctx)
	_ = c.apply(ctx, files, dirs)
	_ = c.dst.Unstage(ctx)
	for _, it := range slices.Backward(c.items) {
		if it.madeWritable && it.old.Exists {
			_ = c.apply(ctx, []Step{{Op: Chmod, Path: it.to, Mode: it.old.Mode & modeBits}})
		}
	}
	if taken && !c.noResume {
		return errPartialTaken
	}
	return err
}
