package transfer

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/inhaul/inhaul/transport"
)

const (
	ownerAll fs.FileMode = 0o700
	// PrivateDir is the mode of a staging directory. With setgid, its files get the
	// group that they would have got in the directory around it.
	PrivateDir = ownerAll | fs.ModeSetgid
)

// prepare makes the directories, and gives each pending item a temporary path.
func (c *copier) prepare(ctx context.Context) error {
	c.effect = transport.Stopped
	c.chooseStagedDirs()
	for _, step := range []func(context.Context) error{c.makeParents, c.makeDirs, c.stage, c.makeStagedDirs} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// announce tells the host's Store how much content will move.
func (c *copier) announce(ctx context.Context) error {
	host, ok := c.host().(Expecter)
	if !ok {
		return nil
	}
	files, bytes := c.filter((*item).needsStreaming), int64(0)
	for _, it := range files {
		bytes += it.Size
	}
	host.Expect(ctx, len(files), bytes)
	return nil
}

// announceEarly lets the host's Store prepare for a large tree while that is compared,
// in case much of it has to move.
func (c *copier) announceEarly(ctx context.Context) error {
	if host, ok := c.host().(Expecter); ok && len(c.items) >= manyFiles {
		host.Expect(ctx, len(c.items), 0)
	}
	return nil
}

func (c *copier) makeParents(ctx context.Context) error {
	for _, dir := range c.missing {
		err := c.apply(ctx, []Step{{Op: Mkdir, Path: dir, Mode: defaultDirMode}})
		if err == nil {
			c.res.Changed = true
			continue
		}
		// Downloads from many hosts may be making the same parents.
		if found, again := c.dst.Stat(ctx, []string{dir}, true); again != nil || !found[0].isDir() {
			return err
		}
	}
	return nil
}

// makeDirs makes the tree's new directories, outermost first. Until finishDirs, they
// and the read-only directories that get new entries are writable by their owner.
func (c *copier) makeDirs(ctx context.Context) error {
	written := c.writtenDirs()
	for _, level := range levels(c.filter(func(it *item) bool { return it.isDir() && !it.stagedDir })) {
		var created []*item
		var unlock []Step
		for _, it := range level {
			switch {
			case !it.old.Exists:
				it.madeWritable, created = true, append(created, it)
			case written[it.to] && it.old.Mode&ownerAll != ownerAll && it.old.Mode.Perm() == it.Mode.Perm():
				// It has the source's mode, so an earlier transfer made it read-only.
				it.madeWritable, unlock = true, append(unlock, Step{Op: Chmod, Path: it.to, Mode: it.old.Mode&modeBits | ownerAll})
			}
		}
		if err := c.apply(ctx, unlock); err != nil {
			return err
		}
		err := c.change(ctx, created, func(it *item) Step { return Step{Op: Mkdir, Path: it.to, Mode: c.modeOf(it) | ownerAll} })
		if errors.Is(err, errors.ErrUnsupported) && !slices.ContainsFunc(created, func(it *item) bool { return !it.changed }) {
			c.res.NotSet |= transport.AttrMode // they exist, with the server's umask taken off their modes
		} else if err != nil {
			return err
		}
	}
	return nil
}

// chooseStagedDirs marks the new directories that are built in a staging directory, and
// renamed into place with all that they hold. One whose place is taken until the commit
// has to be. Where archives are sent, it saves the host two processes for each.
func (c *copier) chooseStagedDirs() {
	archives := c.unpacker() != nil
	resumable := map[*item]bool{} // a partial file is kept in its destination's directory
	for _, it := range c.filter(func(it *item) bool { return it.needsContent() && it.Size >= Large }) {
		for dir := it.parent; dir != nil; dir = dir.parent {
			resumable[dir] = true
		}
	}
	for _, it := range c.items[1:] {
		it.stagedDir = it.isDir() && (it.obstacle != nil || it.parent.stagedDir || archives && !it.old.Exists && !resumable[it])
	}
}

func (c *copier) makeStagedDirs(ctx context.Context) error {
	batches := mapSlice(levels(c.filter(func(it *item) bool { return it.stagedDir })), func(level []*item) []Step {
		return mapSlice(level, func(it *item) Step { return Step{Op: Mkdir, Path: it.staged, Mode: c.modeOf(it) | ownerAll} })
	})
	if host, ok := c.dst.(Unpacker); ok {
		return host.ApplyInOrder(ctx, batches)
	}
	return c.apply(ctx, batches...)
}

// writtenDirs returns the destination's directories whose entries the transfer changes.
func (c *copier) writtenDirs() map[string]bool {
	written := map[string]bool{}
	for _, it := range c.items {
		if it.pending() || it.staged != "" || !it.old.Exists {
			written[parentOf(it.to)] = true
		}
	}
	for _, it := range c.extraneous {
		written[it.parent.to] = true
	}
	return written
}

func (c *copier) stage(ctx context.Context) error {
	renamed := c.filter((*item).needsRename)
	paths := destinations(renamed)
	if len(paths) == 0 && c.stalePartial && !c.noResume {
		paths = []string{c.root().to} // takePartials needs a staging directory
	}
	if len(paths) == 0 {
		return nil
	}
	_, name := Split(c.root().to)
	staged, err := c.dst.Stage(ctx, paths, digest(name))
	if err != nil {
		return err
	}
	for i, it := range renamed {
		it.staged = staged[i]
	}
	for _, it := range c.filter((*item).inStagedDir) {
		it.staged = Join(it.parent.staged, it.Name)
	}
	return c.takePartials(ctx, parentOf(staged[0]))
}
