package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/transport"
)

const (
	maxPath = 4096
	// maxListing bounds the memory for a tree's names.
	maxListing = 256 << 20
)

// scan lists the source.
func (c *copier) scan(ctx context.Context) error {
	c.items, c.extraneous, c.backups, c.total = nil, nil, nil, 0
	if c.reader != nil {
		c.items = []*item{{Entry: Entry{Exists: true}, from: c.to, to: c.to}}
		return nil
	}
	root := &item{from: trimSlashes(c.from), to: trimSlashes(c.to)}
	if _, name := Split(root.from); strings.HasSuffix(c.to, "/") && name != "." && name != ".." {
		root.to = Join(root.to, name)
	}
	found, err := c.src.Stat(ctx, []string{root.from}, true)
	switch {
	case err != nil:
		return err
	case !found[0].Exists:
		return pathError("open", root.from, fs.ErrNotExist)
	case c.writer != nil && !found[0].isFile():
		return pathError("read", root.from, notRegular(found[0]))
	}
	root.Entry = found[0]
	if err := c.addItem(root); err != nil {
		return err
	}
	if root.isDir() {
		err = c.walk(ctx, root)
	}
	c.progress.begin(c.total)
	return err
}

// walk lists a tree, one level at a time.
func (c *copier) walk(ctx context.Context, root *item) error {
	listed := 0
	for level := []*item{root}; len(level) > 0; {
		lists, err := c.src.List(ctx, mapSlice(level, func(it *item) string { return it.from }))
		if err != nil {
			return err
		}
		var next []*item
		for i, dir := range level {
			if err := c.sortListing(dir.from, lists[i]); err != nil {
				return err
			}
			for _, e := range lists[i] {
				it := dir.child(e.Name)
				it.Entry, it.from = e, Join(dir.from, e.Name)
				if isTemporary(e.Name) || c.exclude.Match(it.path, e.isDir()) {
					continue
				}
				listed += len(it.from) + len(it.to) + len(it.path) + len(it.Target)
				if listed > maxListing || len(c.items) >= MaxEntries {
					return pathError("list", root.from, ErrTooMany)
				}
				if err := c.addItem(it); err != nil {
					return err
				}
				if it.isDir() {
					next = append(next, it)
				}
			}
		}
		level = next
	}
	return nil
}

// sortListing sorts a directory's entries, and refuses names that cannot be in it.
func (c *copier) sortListing(dir string, entries []Entry) error {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for i, e := range entries {
		if !c.isName(e.Name) || i > 0 && entries[i-1].Name == e.Name {
			return &transport.Error{Kind: transport.ErrProtocol, Err: fmt.Errorf("the listing of %s has the name %.100q, which cannot be in it", dir, e.Name)}
		}
	}
	return nil
}

// ErrTooMany says that a tree is beyond [MaxEntries].
var ErrTooMany = errors.New("the tree has too many names for one transfer")

// isName reports whether name is a single step down, at the destination.
func (c *copier) isName(name string) bool {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
		return false
	}
	return c.upload || filepath.IsLocal(name) && filepath.Base(name) == name
}

// addItem adds an item to the transfer, if it can be copied.
func (c *copier) addItem(it *item) error {
	switch {
	case len(it.from) > maxPath:
		return pathError("open", it.from[:200]+"…", syscall.ENAMETOOLONG)
	case it.isLink() && it.Target == "":
		return pathError("readlink", it.from, errors.New("its target cannot be read"))
	case it.isLink():
		if !c.anyLinks && !staysInside(filepath.ToSlash(it.Target), it.depth-1) {
			return pathError("copy", it.from, fmt.Errorf("the link to %.200q leads out of the tree (AnyLinks)", it.Target))
		}
	case it.isFile():
		if it.Size < 0 || it.Size > c.maxBytes-c.total {
			return c.tooLarge(it.from)
		}
		c.total += it.Size
	case !it.isDir():
		return pathError("read", it.from, notRegular(it.Entry))
	}
	if !c.upload {
		it.Mode &^= modeBits &^ fs.ModePerm
	}
	if c.shared != nil {
		c.shared.share(it.from, it.Entry)
	}
	c.items = append(c.items, it)
	return nil
}

// staysInside reports whether a link, in a directory so many levels below a tree's
// root, leads to somewhere in the tree. It may climb only at first: after a name,
// which may be another link, ".." could lead anywhere.
func staysInside(target string, levels int) bool {
	if target == "" || target[0] == '/' || filepath.VolumeName(target) != "" {
		return false
	}
	for step := range strings.SplitSeq(target, "/") {
		switch step {
		case "", ".":
		case "..":
			if levels--; levels < 0 {
				return false
			}
		default:
			levels = 0
		}
	}
	return true
}

func mapSlice[T, U any](list []T, f func(T) U) []U {
	out := make([]U, len(list))
	for i, v := range list {
		out[i] = f(v)
	}
	return out
}

func filter[T any](list []T, keep func(T) bool) []T {
	var kept []T
	for _, v := range list {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

// filter returns the source's items that pass a test.
func (c *copier) filter(keep func(*item) bool) []*item { return filter(c.items, keep) }

// levels splits items, which are in the transfer's order, by their depth.
func levels(items []*item) [][]*item {
	var out [][]*item
	for i, it := range items {
		if i == 0 || it.depth != items[i-1].depth {
			out = append(out, nil)
		}
		out[len(out)-1] = append(out[len(out)-1], it)
	}
	return out
}
