package transfer

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
)

const (
	// Large is the size from which a file can be resumed.
	Large = 8 << 20
	// resumeBlock is the unit in which the end of a partial file is compared with the source.
	resumeBlock = 1 << 20
)

// takePartials gives each large file a partial file to be written to. It takes over
// one that an earlier transfer left if that is of use, and removes it if not. A
// partial file is trusted only in a directory with the owner and mode of stagingDir.
func (c *copier) takePartials(ctx context.Context, stagingDir string) error {
	resumable := func(it *item) bool { return it.needsStreaming() && it.Size >= Large && !it.inStagedDir() }
	items := c.filter(func(it *item) bool { return resumable(it) || it.depth == 0 && c.stalePartial })
	if len(items) == 0 || c.noResume {
		return nil
	}
	found, err := c.dst.Stat(ctx, append(mapSlice(items, func(it *item) string { return partialDir(it.to) }), stagingDir), false)
	if err != nil {
		return err
	}
	own := found[len(items)]
	for i, it := range items {
		dir := found[i]
		// Its name is predictable, so in a shared directory another user may have made it.
		if dir.Exists && (!dir.isDir() || dir.Owner.UID != own.Owner.UID || dir.Mode.Perm() != own.Mode.Perm()) {
			continue
		}
		// A file error here is a race with another transfer, or will show again on the staged file.
		if err := c.takePartial(ctx, it, dir.Exists, resumable(it)); err != nil && !isFileError(err) {
			return err
		}
	}
	return nil
}

func (c *copier) takePartial(ctx context.Context, it *item, exists, wanted bool) error {
	dir := partialDir(it.to)
	var source string
	if wanted {
		var err error
		if source, err = c.fingerprint(ctx, it); err != nil {
			return err
		}
	}
	path := Join(dir, source+digest(rand.Text()))
	var steps, after []Step
	var size int64
	if exists {
		lists, err := c.dst.List(ctx, []string{dir})
		if err != nil {
			return err
		}
		for _, e := range lists[0] {
			if wanted && size == 0 && e.isFile() && e.Size > 0 && e.Size <= it.Size && strings.HasPrefix(e.Name, source) {
				size, steps = e.Size, append(steps, Step{Op: Rename, Path: Join(dir, e.Name), To: path})
			} else {
				steps = append(steps, Step{Op: Remove, Path: Join(dir, e.Name)})
			}
		}
	} else {
		steps = []Step{{Op: Mkdir, Path: dir, Mode: PrivateDir}}
	}
	if !wanted {
		after = []Step{{Op: RemoveDir, Path: dir}}
	}
	if err := c.apply(ctx, steps, after); err != nil || !wanted {
		return err
	}
	it.partial = path
	return c.measurePartial(ctx, it, size)
}

// fingerprint names a version of a source file.
func (c *copier) fingerprint(ctx context.Context, it *item) (string, error) {
	var content []Sum
	if it.ModTime.IsZero() {
		var err error
		if content, err = c.src.Sums(ctx, split(it.from, it.Size, pieceSize)); err != nil {
			return "", err
		}
	}
	return digest(fmt.Sprint(it.Size, it.ModTime.Unix(), content)), nil
}

// measurePartial finds how much of a partial file is good. Its size does not say:
// writes on several channels leave holes near the end.
func (c *copier) measurePartial(ctx context.Context, it *item, size int64) error {
	size -= size % resumeBlock
	// Few pieces where it is surely whole, and small ones where it may not be.
	sure := max(0, size-2*pieceSize) / pieceSize * pieceSize
	var src, dst []Span
	for offset := int64(0); offset < size; {
		span := Span{Path: it.from, Offset: offset, Length: resumeBlock}
		if offset < sure {
			span.Length = pieceSize
		}
		src = append(src, span)
		span.Path = it.partial
		dst = append(dst, span)
		offset += span.Length
	}
	srcSums, equal, err := c.compareSpans(ctx, src, dst)
	if err != nil {
		return err
	}
	for i := 0; i < len(equal) && equal[i]; i++ {
		it.offset, it.pieces = it.offset+src[i].Length, append(it.pieces, piece{src[i], srcSums[i]})
	}
	it.verified = len(it.pieces)
	c.res.Resumed += it.offset
	c.progress.add("", it.offset)
	return nil
}
