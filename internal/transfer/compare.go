package transfer

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// compare looks at the destination, and marks the items that are there already.
func (c *copier) compare(ctx context.Context) error {
	if err := c.findRoot(ctx); err != nil {
		return err
	}
	if err := c.survey(ctx); err != nil {
		return err
	}
	if err := c.findItems(ctx); err != nil {
		return err
	}
	if c.reader != nil {
		return nil
	}
	return c.compareContent(ctx)
}

// findItems looks at the destination of each item below the root. It goes level by
// level, so that nothing which lies behind a link is taken for the destination.
func (c *copier) findItems(ctx context.Context) error {
	for _, level := range levels(c.items[1:]) {
		level = filter(level, func(it *item) bool { return it.parent.old.isDir() })
		unseen := filter(level, func(it *item) bool { return it.surveyed == nil })
		found, err := c.dst.Stat(ctx, destinations(unseen), false)
		if err != nil {
			return err
		}
		for i, it := range unseen {
			it.surveyed = &surveyed{Entry: found[i]}
		}
		for _, it := range level {
			if err := c.setOld(it, it.surveyed.Entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// setOld records what is at the destination of an item below the root.
func (c *copier) setOld(it *item, old Entry) error {
	it.old, it.same = old, it.isLink() && old.isLink() && it.Target == old.Target
	err := it.checkReplaceable()
	if err == nil || !c.deletes || c.exclude.Match(it.path, old.isDir()) {
		return err
	}
	it.old, it.obstacle = Entry{}, it.parent.child(it.Name)
	it.obstacle.old, it.obstacle.inTheWay = old, true
	return nil
}

// checkReplaceable reports why the item cannot take the place of what is at its destination.
func (it *item) checkReplaceable() error {
	switch {
	case !it.old.Exists:
	case it.isDir() && !it.old.isDir():
		return pathError("write", it.to, syscall.ENOTDIR)
	case !it.isDir() && !it.old.isFile() && !it.old.isLink():
		return pathError("write", it.to, notRegular(it.old))
	}
	return nil
}

// findRoot looks at the path that the caller named, and at what leads to it.
func (c *copier) findRoot(ctx context.Context) error {
	root := c.root()
	root.path = "."
	if !root.isDir() {
		_, root.path = Split(root.to)
	}
	if err := c.followRootLinks(ctx); err != nil {
		return err
	}
	found, err := c.dst.Stat(ctx, []string{root.to, partialDir(root.to)}, false)
	if err != nil {
		return err
	}
	root.old, c.stalePartial, c.missing = found[0], found[1].Exists, nil
	if root.old.isLink() {
		if found, err = c.dst.Stat(ctx, []string{root.to}, true); err != nil {
			return err
		}
		if found[0].isDir() {
			root.old = found[0]
		}
	}
	if root.old.Exists || !c.parents {
		return root.checkReplaceable()
	}
	var above []string
	for dir, _ := Split(root.to); dir != "." && dir != "/"; dir, _ = Split(dir) {
		if _, name := Split(dir); name != "." && name != ".." {
			above = append(above, dir)
		}
	}
	if found, err = c.dst.Stat(ctx, above, true); err != nil {
		return err
	}
	for i := 0; i < len(above) && !found[i].Exists; i++ {
		c.missing = slices.Insert(c.missing, 0, above[i])
	}
	return nil
}

// followRootLinks moves the destination to where it leads, for FollowLink.
func (c *copier) followRootLinks(ctx context.Context) error {
	const maxLinks = 40
	root := c.root()
	if !c.followLink || root.isDir() {
		return nil
	}
	for range maxLinks {
		found, err := c.dst.Stat(ctx, []string{root.to}, false)
		if err != nil || !found[0].isLink() {
			return err
		}
		switch target := filepath.ToSlash(found[0].Target); {
		case target == "":
			return pathError("readlink", root.to, errors.New("its target cannot be read"))
		case target[0] == '/' || !c.upload && filepath.IsAbs(target):
			root.to = trimSlashes(target)
		default:
			root.to = trimSlashes(Join(parentOf(root.to), target))
		}
	}
	return pathError("write", root.to, syscall.ELOOP)
}

// compareContent compares the files that have the same size at both ends.
func (c *copier) compareContent(ctx context.Context) error {
	// A size of zero says nothing of the files in /proc.
	files := c.filter(func(it *item) bool { return it.isFile() && it.old.isFile() && it.Size == it.old.Size && it.Size > 0 })
	if err := c.compareEmpty(ctx); err != nil {
		return err
	}
	var owners []*item
	var src, dst []Span
	for _, it := range files {
		if it.surveyed != nil && it.surveyed.summed {
			it.same = it.surveyed.equal
			continue
		}
		for _, span := range split(it.from, it.Size, pieceSize) {
			owners, src = append(owners, it), append(src, span)
			span.Path = it.to
			dst = append(dst, span)
		}
	}
	_, equal, err := c.compareSpans(ctx, src, dst)
	if errors.Is(err, fs.ErrPermission) {
		owners = nil // what cannot be read may still be replaced; if it is the source, that shows later
	} else if err != nil {
		return err
	}
	for i, it := range owners {
		it.same = equal[i] && (it.same || src[i].Offset == 0)
	}
	for _, it := range files {
		if it.same {
			c.progress.add("", it.Size)
		}
	}
	return nil
}

// compareEmpty marks an upload's files that are empty at both ends, so that they need no stage.
func (c *copier) compareEmpty(ctx context.Context) error {
	files := c.filter(func(it *item) bool {
		return c.upload && it.isFile() && it.old.isFile() && it.Size == 0 && it.old.Size == 0
	})
	err := c.src.Read(ctx, mapSlice(files, func(it *item) Span { return Span{Path: it.from, Length: 1, Unsized: true} }), func(i int, r io.Reader) error {
		n, err := io.Copy(io.Discard, r)
		files[i].same = n == 0 && err == nil
		return err
	})
	if isFileError(err) {
		return nil // it shows again when the file is copied
	}
	return err
}

// compareSpans compares spans of the source with spans of the destination. It returns
// the source's checksums too.
func (c *copier) compareSpans(ctx context.Context, src, dst []Span) (srcSums []Sum, equal []bool, err error) {
	var dstSums []Sum
	var g errgroup.Group
	g.Go(func() (err error) { srcSums, err = sums(ctx, c.src, src); return err })
	g.Go(func() (err error) { dstSums, err = sums(ctx, c.dst, dst); return err })
	if err := g.Wait(); err != nil {
		return nil, nil, err
	}
	equal = make([]bool, len(src))
	for i := range equal {
		equal[i] = srcSums[i] == dstSums[i]
	}
	return srcSums, equal, nil
}

// sums has s work out checksums, or reads the spans to do so if it cannot.
func sums(ctx context.Context, s Store, spans []Span) ([]Sum, error) {
	if len(spans) == 0 {
		return nil, nil
	}
	if s.CanSum() {
		return s.Sums(ctx, spans)
	}
	return sumsByReading(ctx, s, spans)
}

func sumsByReading(ctx context.Context, s Store, spans []Span) ([]Sum, error) {
	out := make([]Sum, len(spans))
	buf := make([]byte, 32<<10)
	return out, s.Read(ctx, spans, func(i int, r io.Reader) error {
		h := sha256.New()
		_, err := io.CopyBuffer(h, r, buf)
		h.Sum(out[i][:0])
		return err
	})
}

// split cuts the first size bytes of a file into spans.
func split(path string, size, piece int64) []Span {
	var spans []Span
	for offset := int64(0); offset < size && len(spans) < MaxEntries; offset += piece {
		spans = append(spans, Span{Path: path, Offset: offset, Length: min(piece, size-offset), Whole: size <= piece})
	}
	return spans
}
