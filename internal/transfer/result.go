package transfer

import (
	"context"
	"io/fs"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/transport"
)

// action returns what the transfer has to do for an item, or nothing. A dry run and a
// real one both list their changes by it.
func (c *copier) action(it *item) transport.Action {
	switch {
	case !it.Exists:
		return transport.ActionDelete
	case !it.old.Exists && it.obstacle == nil:
		return transport.ActionCreate
	case it.pending() || it.obstacle != nil:
		return transport.ActionUpdate
	case c.modeDiffers(it) || c.ownerDiffers(it):
		return transport.ActionAttributes
	}
	return ""
}

// count fills in the result from what is known of each item.
func (c *copier) count() {
	c.res.Files, c.res.Unchanged, c.res.Changes = 0, 0, nil
	var changes transport.Changes
	for _, it := range slices.Concat(c.items, c.extraneous, c.backups) {
		c.res.Changed = c.res.Changed || it.changed
	}
	list := func(it *item) {
		if action := c.action(it); it.changed && action != "" && c.writer == nil {
			changes = append(changes, transport.Change{Path: it.path, Action: action, InTree: c.root().isDir(), Diff: it.diff})
		}
	}
	replaced := map[*item]bool{}
	for _, it := range c.items {
		list(it)
		switch {
		case it.same:
			c.res.Unchanged++
		case it.changed && !it.isDir():
			c.res.Files++
		}
		if it.obstacle != nil && it.changed {
			replaced[it.obstacle] = true
		}
	}
	for _, it := range c.extraneous {
		if !replaced[it] {
			list(it)
		}
	}
	if len(changes) > 0 {
		slices.SortFunc(changes, func(a, b transport.Change) int { return strings.Compare(a.Path, b.Path) })
		c.res.Changes = &changes
	}
}

// readUnsized compares, for a dry run, the files whose size is known only once they are read.
func (c *copier) readUnsized(ctx context.Context) error {
	files := c.filter(func(it *item) bool { return it.needsContent() && it.Size == 0 })
	if len(files) == 0 {
		return nil
	}
	if c.reader != nil {
		c.effect = transport.Stopped // the Reader is being used up, so there can be no second try
	}
	err := c.stream(ctx, files, nil)
	c.res.Bytes = 0
	if err != nil {
		return err
	}
	return c.compareUnsized(ctx, files)
}

// pretend ends a dry run, by marking what a real one would change.
func (c *copier) pretend(ctx context.Context) error {
	if root := c.root(); !root.old.Exists && len(c.missing) == 0 {
		found, err := c.dst.Stat(ctx, []string{parentOf(root.to)}, true)
		if err != nil {
			return err
		}
		if !found[0].isDir() {
			return pathError("write", root.to, fs.ErrNotExist)
		}
	}
	for _, it := range slices.Concat(c.items, c.extraneous) {
		it.changed = c.action(it) != ""
	}
	return nil
}
