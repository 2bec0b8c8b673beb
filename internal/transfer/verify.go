package transfer

import (
	"context"
	"errors"
)

// recheckFrom is the size above which an upload's source is read a second time, if
// nothing else can show that it did not change.
const recheckFrom = 1 << 20

var (
	errChecksum      = errors.New("the checksums at the two ends differ: it was damaged, or changed on the way")
	errSourceChanged = errors.New("it changed while it was read")
)

// pathOnHost returns the host's file that has to hold the item's content.
func (c *copier) pathOnHost(it *item) string {
	if c.upload {
		return it.tempPath()
	}
	return it.from
}

// nameOnHost returns the host's path of the item, as the caller knows it.
func (c *copier) nameOnHost(it *item) string {
	if c.upload {
		return it.to
	}
	return it.from
}

// isVolatile reports whether the host's file may read differently each time, as one
// does that claims to be empty and is not.
func (c *copier) isVolatile(it *item) bool { return !c.upload && it.Size == 0 && it.read > 0 }

// unverified returns the host's pieces of an item that have yet to be verified.
func (c *copier) unverified(it *item) []piece {
	if c.isVolatile(it) {
		return nil
	}
	return piecesAt(c.pathOnHost(it), it.pieces[it.verified:])
}

// verifyAsStored verifies pieces until the channel is closed.
func (c *copier) verifyAsStored(ctx context.Context, stored <-chan piece) error {
	for p := range stored {
		// All that wait go together, or each would cost a round trip and fall further behind.
		pieces := []piece{p}
		for range len(stored) {
			pieces = append(pieces, <-stored)
		}
		if err := c.verify(ctx, pieces); err != nil {
			return err
		}
	}
	return nil
}

// verify checks pieces against the host's checksums, if it has a tool for them.
func (c *copier) verify(ctx context.Context, pieces []piece) error {
	if !c.host().CanSum() {
		return nil
	}
	differing, err := mismatches(ctx, c.host(), pieces)
	if err == nil && !c.upload {
		// The source may only have grown.
		differing, err = mismatches(ctx, c.host(), asRanges(differing))
	}
	if len(differing) > 0 {
		return pathError("verify", differing[0].Path, errChecksum)
	}
	return err
}

// mismatches returns the pieces that have another checksum in s.
func mismatches(ctx context.Context, s Store, pieces []piece) ([]piece, error) {
	got, err := sums(ctx, s, spansOf(pieces))
	if err != nil {
		return nil, err
	}
	var differing []piece
	for i, p := range pieces {
		if got[i] != p.sum {
			differing = append(differing, p)
		}
	}
	return differing, nil
}

// asRanges returns pieces that cover their own bytes alone, even if the file is longer.
func asRanges(pieces []piece) []piece {
	return mapSlice(pieces, func(p piece) piece { p.Whole = false; return p })
}

// statSources describes files in the source, once they have been read.
func (c *copier) statSources(ctx context.Context, files []*item) ([]Entry, error) {
	if c.reader != nil {
		return nil, nil
	}
	return c.src.Stat(ctx, mapSlice(files, func(it *item) string { return it.from }), true)
}

// blameSource returns the better error for a checksum that differs because an upload's
// source changed between being summed and being sent.
func (c *copier) blameSource(ctx context.Context, files []*item, err error) error {
	if !c.upload || !errors.Is(err, errChecksum) {
		return err
	}
	after, _ := c.statSources(ctx, files)
	if changed := c.checkSources(ctx, files, after); errors.Is(changed, errSourceChanged) {
		return changed
	}
	return err
}

// checkSources fails if a file was written to while it was read, so that the copy may
// be a mix of two versions. after is from statSources. Where that does not settle it,
// the source's checksums have to be the same a second time.
func (c *copier) checkSources(ctx context.Context, files []*item, after []Entry) error {
	var again []piece
	for i, now := range after {
		it := files[i]
		modified := now.Size != it.Size || !now.ModTime.Equal(it.ModTime) || now.Inode != it.Inode
		switch {
		case it.Size == 0 && (now.Size == 0 || !c.upload):
			// It was read to its end, and in /proc its times mean nothing.
		case !modified && now.ChangeTime != "" && now.ChangeTime == it.ChangeTime:
		case c.upload && (now.Size != it.Size || modified && it.Inode != 0),
			now.Size > it.Size && now.Inode != it.Inode: // a longer file has taken its place
			return pathError("read", it.from, errSourceChanged)
		case !c.upload && c.src.CanSum():
			again = append(again, it.pieces[:it.verified]...) // the rest were verified after the last read
		case modified || c.upload && it.Size > recheckFrom:
			again = append(again, it.pieces...)
		}
	}
	src := c.src
	if c.shared != nil {
		src = c.shared.Store // the checksums have to be made anew
	}
	differing, err := mismatches(ctx, src, asRanges(again))
	if len(differing) > 0 {
		return pathError("read", differing[0].Path, errSourceChanged)
	}
	return err
}
