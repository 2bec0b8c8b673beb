package transfer

import (
	"context"
	"io"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/transport"
)

const (
	// pieceSize is how much one checksum covers. The host sums one piece while the
	// next are in flight, and each answer shows that it has not stalled.
	pieceSize = MaxInFlight + 1<<20
	// maxUnsized bounds a file that claims to be empty, as those in /proc do,
	// unless MaxBytes does.
	maxUnsized = 256 << 20
)

// A piece is a span of a file, and the checksum that it should have.
type piece struct {
	Span
	sum Sum
}

// piecesAt returns pieces for the same ranges of another file.
func piecesAt(path string, pieces []piece) []piece {
	return mapSlice(pieces, func(p piece) piece { p.Path = path; return p })
}

// copyContent copies the content of the pending files, and checks it against the
// host's checksums.
func (c *copier) copyContent(ctx context.Context) error {
	c.effect = transport.Stopped
	files := c.filter(func(it *item) bool { return it.needsContent() && !it.patched })
	if len(files) == 0 {
		return nil
	}
	if err := c.sendArchives(ctx); err != nil {
		return err
	}
	var after []Entry
	g, copying := errgroup.WithContext(ctx)
	stored := make(chan piece, 64)
	g.Go(func() error { return c.verifyAsStored(copying, stored) })
	g.Go(func() error {
		defer close(stored)
		if err := c.stream(copying, filter(files, (*item).needsStreaming), stored); err != nil {
			return err
		}
		g.Go(func() (err error) { after, err = c.statSources(copying, files); return err })
		var rest []piece
		for _, it := range files {
			rest = append(rest, c.unverified(it)...)
		}
		return c.verify(copying, rest)
	})
	if err := g.Wait(); err != nil {
		return c.blameSource(ctx, files, err)
	}
	if err := c.checkSources(ctx, files, after); err != nil {
		return err
	}
	if c.writer != nil {
		c.root().changed = true
		return nil
	}
	return c.compareUnsized(ctx, files)
}

// stream reads files from the source and writes them to the destination. It sends to
// stored the pieces that can be verified before the end.
func (c *copier) stream(ctx context.Context, files []*item, stored chan<- piece) (err error) {
	write := func(i int, r io.Reader) error {
		h := newHashingReader(ctx, c, files[i], r, stored)
		if err := c.write(ctx, files[i], h); err != nil {
			return err
		}
		return h.finish()
	}
	if c.reader != nil {
		err = write(0, c.reader)
	} else {
		err = c.src.Read(ctx, mapSlice(files, c.spanToRead), write)
	}
	if err != nil || c.writer != nil || c.dryRun {
		return err
	}
	return c.dst.Flush(ctx)
}

func (c *copier) write(ctx context.Context, it *item, r io.Reader) error {
	if c.dryRun {
		_, err := io.Copy(io.Discard, r)
		return err
	}
	if c.writer != nil {
		_, err := io.CopyBuffer(callerWriter{c.writer}, r, make([]byte, min(max(it.Size, 4<<10), 256<<10)))
		return err
	}
	span := Span{Path: it.tempPath(), Offset: it.offset, Length: it.Size - it.offset}
	if c.reader != nil {
		span.Length = -1
	}
	return c.dst.Put(ctx, span, c.modeOf(it), r)
}

// spanToRead stops at the size that the file had, so that a growing log has an end.
func (c *copier) spanToRead(it *item) Span {
	if it.Size == 0 {
		return Span{Path: it.from, Length: c.unsizedLimit() + 1, Unsized: true}
	}
	return Span{Path: it.from, Offset: it.offset, Length: it.Size - it.offset}
}

func (c *copier) unsizedLimit() int64 {
	if c.maxBytes < math.MaxInt64 {
		return min(c.maxBytes, math.MaxInt64-1)
	}
	return maxUnsized
}

// compareUnsized marks the files whose size was not known before they were read, and
// whose content turns out to be at the destination already.
func (c *copier) compareUnsized(ctx context.Context, files []*item) error {
	files = filter(files, func(it *item) bool { return it.Size == 0 && it.old.isFile() && it.old.Size == it.read })
	var spans []Span
	for _, it := range files {
		spans = append(spans, spansOf(piecesAt(it.to, it.pieces))...)
	}
	got, err := sums(ctx, c.dst, spans)
	if isFileError(err) {
		return nil // what cannot be read may still be replaced
	}
	if err != nil {
		return err
	}
	for _, it := range files {
		n := len(it.pieces)
		it.same = slices.Equal(got[:n], mapSlice(it.pieces, func(p piece) Sum { return p.sum }))
		got = got[n:]
	}
	return nil
}

func spansOf(pieces []piece) []Span { return mapSlice(pieces, func(p piece) Span { return p.Span }) }

// A callerWriter marks its writer's errors as the caller's.
type callerWriter struct{ w io.Writer }

func (c callerWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	if err != nil {
		err = streamError("writing the download", err)
	}
	return n, err
}
