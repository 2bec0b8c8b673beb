package transfer

import (
	"context"
	"errors"
	"slices"
	"strings"
)

var (
	errHoldsSpared = errors.New("it is a directory that cannot be replaced, as it holds what Exclude or Backup spares")
	errIsSource    = errors.New("it is the source, which Delete would remove")
)

// findExtraneous lists what the destination has and the source lacks, for Delete.
func (c *copier) findExtraneous(ctx context.Context) error {
	if !c.deletes || !c.root().isDir() {
		return nil
	}
	if err := c.checkMirror(ctx); err != nil {
		return err
	}
	inSource := make(map[string]bool, len(c.items))
	dirs := c.filter(func(it *item) bool { return it.old.isDir() })
	for _, it := range c.items {
		inSource[it.path] = true
		if it.obstacle == nil {
			continue
		}
		c.extraneous = append(c.extraneous, it.obstacle)
		if it.obstacle.old.isDir() {
			dirs = append(dirs, it.obstacle)
		}
	}
	// Only what was itself seen to be a directory is listed, so no link is followed.
	for listed := 0; len(dirs) > 0; {
		found, err := c.listExtraneous(ctx, dirs, inSource)
		if err != nil {
			return err
		}
		for _, it := range found {
			listed += len(it.to) + len(it.path)
			if listed > maxListing || len(c.extraneous) >= MaxEntries {
				return pathError("list", c.root().to, ErrTooMany)
			}
			c.extraneous = append(c.extraneous, it)
		}
		dirs = filter(found, func(it *item) bool { return it.old.isDir() })
	}
	return c.dropSpared()
}

// listExtraneous returns the entries of dirs that are to be deleted.
func (c *copier) listExtraneous(ctx context.Context, dirs []*item, inSource map[string]bool) ([]*item, error) {
	lists, err := c.dst.List(ctx, destinations(dirs))
	if err != nil {
		return nil, err
	}
	var found []*item
	for i, dir := range dirs {
		if err := c.sortListing(dir.to, lists[i]); err != nil {
			return nil, err
		}
		for _, e := range lists[i] {
			it := dir.child(e.Name)
			it.old, it.inTheWay = e, dir.inTheWay
			switch {
			case inSource[it.path], isTemporary(e.Name) && dir.Exists:
			case c.exclude.Match(it.path, e.isDir()), c.backup && strings.HasSuffix(e.Name, backupSuffix):
				dir.spare()
			case e.sameFile(c.root().Entry):
				return nil, pathError("delete", it.to, errIsSource)
			default:
				found = append(found, it)
			}
		}
	}
	return found, c.checkSpelling(dirs, lists, found)
}

// checkSpelling fails if a source's name was found at the destination, and is not in
// the listing there. The file system then ignores case or accents, and what seems
// extraneous may be that very file.
func (c *copier) checkSpelling(dirs []*item, lists [][]Entry, found []*item) error {
	listings := map[*item][]Entry{}
	for i, dir := range dirs {
		listings[dir] = lists[i]
	}
	suspect := map[*item]bool{}
	for _, it := range found {
		suspect[it.parent] = true
	}
	for _, it := range c.items {
		if !suspect[it.parent] || !it.old.Exists {
			continue
		}
		if _, listed := slices.BinarySearchFunc(listings[it.parent], it.Name, func(e Entry, name string) int { return strings.Compare(e.Name, name) }); !listed {
			return pathError("delete", it.to, errors.New("the destination lists it under another spelling, so Delete could remove it"))
		}
	}
	return nil
}

// spare keeps a directory that the source lacks, and those around it.
func (it *item) spare() {
	for ; !it.Exists; it = it.parent {
		it.spared = true
	}
}

// dropSpared takes the directories that stay off the list, and sorts that by depth.
func (c *copier) dropSpared() error {
	for _, it := range c.extraneous {
		if c.backup && it.hasBackup() {
			it.parent.spare()
		}
	}
	for _, it := range c.extraneous {
		if it.spared && it.inTheWay {
			return pathError("write", it.to, errHoldsSpared)
		}
	}
	c.extraneous = slices.DeleteFunc(c.extraneous, func(it *item) bool { return it.spared })
	slices.SortStableFunc(c.extraneous, func(a, b *item) int { return a.depth - b.depth })
	return nil
}

// checkMirror refuses the two mirrors that are nearly always mistakes.
func (c *copier) checkMirror(ctx context.Context) error {
	root := c.root()
	if c.deleteAnyway {
		return nil
	}
	if len(c.items) == 1 {
		return refusal("the source %s is empty or all excluded, so Delete would empty %s (DeleteAnyway)", root.from, root.to)
	}
	isTop, err := c.isRootDir(ctx, root)
	if isTop {
		return refusal("the destination %s is the root directory, so Delete would remove the system (DeleteAnyway)", root.to)
	}
	return err
}

// isRootDir reports whether an item's destination is the root directory, by any name.
func (c *copier) isRootDir(ctx context.Context, it *item) (bool, error) {
	if !it.old.Exists {
		return false, nil
	}
	if resolver, ok := c.dst.(Resolver); ok && it.old.Inode == 0 {
		path, err := resolver.RealPath(ctx, it.to)
		return path == "/", err
	}
	if it.old.Inode == 0 {
		return isVolumeRoot(it.to), nil
	}
	found, err := c.dst.Stat(ctx, []string{"/"}, true)
	return err == nil && found[0].Inode == it.old.Inode && found[0].Device == it.old.Device, err
}

// deleteExtraneous removes what the source lacks.
func (c *copier) deleteExtraneous(ctx context.Context) error {
	return c.remove(ctx, filter(c.extraneous, func(it *item) bool { return !it.inTheWay }))
}

// remove deletes extraneous items: the files, and then the directories from the innermost.
func (c *copier) remove(ctx context.Context, items []*item) error {
	dirs := filter(items, func(it *item) bool { return it.old.isDir() })
	var unlock []Step
	for _, it := range dirs {
		if it.old.Mode&ownerAll != ownerAll {
			unlock = append(unlock, Step{Op: Chmod, Path: it.to, Mode: it.old.Mode&modeBits | ownerAll})
		}
	}
	// A refusal matters only if it stops a removal, which then reports it.
	if err := c.apply(ctx, unlock); err != nil && !isFileError(err) {
		return err
	}
	files := filter(items, func(it *item) bool { return !it.old.isDir() })
	if err := c.change(ctx, files, func(it *item) Step { return Step{Op: Remove, Path: it.to} }); err != nil {
		return err
	}
	for _, level := range slices.Backward(levels(dirs)) {
		if err := c.change(ctx, level, func(it *item) Step { return Step{Op: RemoveDir, Path: it.to} }); err != nil {
			return err
		}
	}
	return nil
}
