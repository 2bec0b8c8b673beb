package transfer

import (
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// samples is how many blocks are compared to see whether a file is worth patching.
	samples = 8
	// coarseBlock is the unit of comparison on a host where smaller ones would each cost processes.
	coarseBlock = 1 << 20
)

// findPatchable marks the large files that have much in common with those that they
// replace. It compares a few blocks, so that a wholly new file costs little.
func (c *copier) findPatchable(ctx context.Context) error {
	if c.reader != nil || !c.host().CanSum() {
		return nil
	}
	for _, it := range c.filter(func(it *item) bool { return it.needsContent() && it.commonSize() >= Large }) {
		spans := make([]Span, samples)
		stride := it.commonSize() / samples / Align * Align
		for i := range spans {
			spans[i] = Span{Path: it.from, Offset: int64(i)*stride + stride/2/Align*Align, Length: Align}
		}
		differing, err := c.differing(ctx, spans, it.to)
		if err != nil && !isFileError(err) { // what cannot be read may still be replaced
			return err
		}
		it.patched = err == nil && len(differing) <= samples/2
	}
	return nil
}

// commonSize returns the length of the part that both versions of a file have.
func (it *item) commonSize() int64 { return min(it.Size, it.oldSize()) }

// differing returns the spans of the source that differ in a file at the destination.
func (c *copier) differing(ctx context.Context, spans []Span, other string) ([]Span, error) {
	_, equal, err := c.compareSpans(ctx, spans, spansAt(other, spans))
	var differing []Span
	for i := range equal {
		if !equal[i] {
			differing = append(differing, spans[i])
		}
	}
	return differing, err
}

func spansAt(path string, spans []Span) []Span {
	return mapSlice(spans, func(span Span) Span { span.Path, span.Whole = path, false; return span })
}

// patchFiles builds the patchable files. One for which that fails is sent whole.
func (c *copier) patchFiles(ctx context.Context) error {
	for _, it := range c.filter(func(it *item) bool { return it.patched }) {
		reused, err := c.patch(ctx, it)
		if err == nil {
			c.res.Reused += reused
			c.progress.add(c.nameOnHost(it), reused)
			continue
		}
		if !isFileError(err) {
			return err
		}
		_ = c.dst.Flush(ctx) // its errors are about the file that is given up
		if err := c.apply(ctx, []Step{{Op: Remove, Path: it.staged}}); err != nil {
			return err
		}
		it.patched, it.pieces, it.verified = false, nil, 0
	}
	return nil
}

// patch stages a copy of the old file, writes over the blocks that differ, and verifies
// the whole. It returns how many bytes did not move.
func (c *copier) patch(ctx context.Context, it *item) (int64, error) {
	common := it.commonSize()
	if common < it.Size {
		common -= common % Align // what is added has to start at a block
	}
	pieces := spansAt(it.from, split(it.from, common, pieceSize))
	for _, p := range pieces {
		if err := c.apply(ctx, []Step{{Op: Copy, Path: it.staged, To: it.to, Offset: p.Offset, Length: p.Length}}); err != nil {
			return 0, err
		}
	}
	pieces, err := c.differing(ctx, pieces, it.staged)
	if err != nil {
		return 0, err
	}
	var runs []Span
	for _, p := range pieces {
		blocks, err := c.differingBlocks(ctx, it, p)
		if err != nil {
			return 0, err
		}
		runs = appendRuns(runs, blocks...)
	}
	if common < it.Size {
		runs = appendRuns(runs, Span{Path: it.from, Offset: common, Length: it.Size - common})
	}
	moved, err := c.copyRuns(ctx, it, runs)
	if err != nil {
		return 0, err
	}
	return it.Size - moved, c.verifyPatched(ctx, it)
}

// differingBlocks returns the blocks of a piece of the source that the staged file lacks.
func (c *copier) differingBlocks(ctx context.Context, it *item, p Span) ([]Span, error) {
	summer, ok := c.dst.(BlockSummer)
	if _, slow := c.src.(BlockSummer); slow {
		return c.differing(ctx, blocksOf(p, coarseBlock), it.staged) // a download writes nothing on its host
	}
	blocks := blocksOf(p, Align)
	if !ok {
		return c.differing(ctx, blocks, it.staged)
	}
	var ours, theirs []Sum
	var g errgroup.Group
	g.Go(func() (err error) { ours, err = c.src.Sums(ctx, blocks); return err })
	g.Go(func() (err error) {
		theirs, err = summer.BlockSums(ctx, Span{Path: it.staged, Offset: p.Offset, Length: p.Length}, Join(parentOf(it.staged), TempName()))
		return err
	})
	if err := g.Wait(); isFileError(err) {
		return c.differing(ctx, blocksOf(p, coarseBlock), it.staged)
	} else if err != nil {
		return nil, err
	}
	var differing []Span
	for i, block := range blocks {
		if ours[i] != theirs[i] {
			differing = append(differing, block)
		}
	}
	return differing, nil
}

func blocksOf(span Span, size int64) []Span {
	return mapSlice(split(span.Path, span.Length, size), func(block Span) Span {
		block.Offset, block.Whole = block.Offset+span.Offset, false
		return block
	})
}

// appendRuns adds spans to runs, joining those that touch.
func appendRuns(runs []Span, spans ...Span) []Span {
	for _, span := range spans {
		if last := len(runs) - 1; last >= 0 && runs[last].Offset+runs[last].Length == span.Offset {
			runs[last].Length += span.Length
		} else {
			runs = append(runs, span)
		}
	}
	return runs
}

// copyRuns writes spans of the source into the staged file, and returns their length.
func (c *copier) copyRuns(ctx context.Context, it *item, runs []Span) (moved int64, err error) {
	for _, run := range runs {
		moved += run.Length
	}
	if host, ok := c.host().(Expecter); ok {
		host.Expect(ctx, len(runs), moved)
	}
	if err := c.src.Read(ctx, runs, func(i int, r io.Reader) error {
		return c.dst.Put(ctx, Span{Path: it.staged, Offset: runs[i].Offset, Length: runs[i].Length}, c.modeOf(it), countingReader{c, it, r})
	}); err != nil {
		return 0, err
	}
	return moved, c.dst.Flush(ctx)
}

// verifyPatched checks that the staged file is one version of the source.
func (c *copier) verifyPatched(ctx context.Context, it *item) error {
	spans := spansAt(it.from, split(it.from, it.Size, pieceSize))
	sums, equal, err := c.compareSpans(ctx, spans, spansAt(it.staged, spans))
	if err != nil {
		return err
	}
	if slices.Contains(equal, false) {
		return pathError("verify", it.staged, errChecksum)
	}
	for i, span := range spans {
		it.pieces = append(it.pieces, piece{span, sums[i]})
	}
	it.verified = len(it.pieces)
	after, err := c.statSources(ctx, []*item{it})
	if err != nil {
		return err
	}
	return c.checkSources(ctx, []*item{it}, after)
}

// A countingReader reports what is read of an item as moved.
type countingReader struct {
	copier *copier
	item   *item
	from   io.Reader
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.copier.res.Bytes += int64(n)
	r.copier.progress.add(r.copier.nameOnHost(r.item), int64(n))
	return n, err
}
