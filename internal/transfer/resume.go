package transfer

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

const (
	// Large is the size from which a file can be resumed.
	Large = 8 << 20

	tempPrefix = ".inhaul-"
	digestSize = 16
)

// digest returns a short name that stands for text, however long that is.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:digestSize/2])
}

// StageName returns a name for a stage that nothing else has.
func StageName() string { return stageName(digest(rand.Text())) }

func stageName(id string) string { return tempPrefix + id + ".tmp" }

// partialDir returns where the partial file for a destination is kept.
func partialDir(to string) string {
	dir, name := Split(to)
	return Join(dir, tempPrefix+digest(name)+".part")
}

// isTemporary reports whether name is that of a stage or a partial file's directory.
func isTemporary(name string) bool {
	id, ok := strings.CutPrefix(name, tempPrefix)
	return ok && len(id) > digestSize && (id[digestSize:] == ".tmp" || id[digestSize:] == ".part")
}

// takePartials gives each large file a partial one to be written to, taking over
// what an earlier transfer left if that is of use, and removing it if not. The
// stage shows who we are at the destination.
func (c *copier) takePartials(ctx context.Context, stage string) error {
	resumable := func(it *item) bool { return it.pending() && it.isFile() && it.Size >= Large && c.host().CanSum() }
	items := c.filter(func(it *item) bool { return !c.noResume && (resumable(it) || it.depth == 0 && c.stalePartial) })
	if len(items) == 0 && !slices.ContainsFunc(c.items, func(it *item) bool { return it.old.Exists }) {
		return nil
	}
	found, err := c.dst.Stat(ctx, append(mapSlice(items, func(it *item) string { return partialDir(it.to) }), stage), false)
	if err != nil {
		return err
	}
	own := found[len(items)]
	c.self = own.Owner
	for i, it := range items {
		dir := found[i]
		// Its name is no secret, so in a shared directory it could be anybody's.
		if dir.Exists && (!dir.isDir() || dir.Owner.UID != own.Owner.UID || dir.Mode.Perm() != own.Mode.Perm()) {
			continue
		}
		// A failure here is a race with another transfer, or will show again on the stage.
		if err := c.takePartial(ctx, it, dir.Exists, resumable(it)); err != nil {
			if _, ok := errors.AsType[*fs.PathError](err); !ok {
				return err
			}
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
		after = []Step{{Op: Remove, Path: dir}}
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
		if content, err = c.src.Sums(ctx, pieces(it.from, it.Size, pieceSize)); err != nil {
			return "", err
		}
	}
	return digest(fmt.Sprint(it.Size, it.ModTime.Unix(), content)), nil
}

// measurePartial finds how much of a partial file is good. Its size does not say:
// writes on several channels leave holes near the end.
func (c *copier) measurePartial(ctx context.Context, it *item, size int64) error {
	size -= size % Align
	// Few pieces where it is surely whole, and small ones where it may not be.
	sure := max(0, size-2*pieceSize) / pieceSize * pieceSize
	var src, dst []Span
	for offset := int64(0); offset < size; {
		span := Span{Path: it.from, Offset: offset, Length: Align}
		if offset < sure {
			span.Length = pieceSize
		}
		src = append(src, span)
		span.Path = it.partial
		dst = append(dst, span)
		offset += span.Length
	}
	equal, err := c.equalSpans(ctx, src, dst)
	if err != nil {
		return err
	}
	for i := 0; i < len(equal) && equal[i]; i++ {
		it.offset += src[i].Length
	}
	c.res.Resumed += it.offset
	c.progress.add("", it.offset)
	return nil
}
