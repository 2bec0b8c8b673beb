package transfer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/transport"
)

const (
	// pieceSize is how much one checksum covers. A host sums one piece while the
	// next are on their way, and each answer shows that it has not stalled.
	pieceSize = MaxInFlight + Align
	// maxUnsized bounds a file that claims to be empty, as those in /proc do,
	// unless MaxBytes does.
	maxUnsized = 256 << 20
	maxPage    = 64 << 10
)

// A piece is a span of a file on the host, and the checksum of what went by.
type piece struct {
	Span
	sum Sum
}

// copyContent copies the content of the pending files, and has the host confirm it.
func (c *copier) copyContent(ctx context.Context) error {
	c.effect = transport.Stopped
	files := c.filter(func(it *item) bool { return it.pending() && it.isFile() })
	if len(files) == 0 {
		return nil
	}
	g, moving := errgroup.WithContext(ctx)
	early := make(chan piece, 64)
	var late []piece
	var contents [][]piece
	g.Go(func() error {
		for p := range early {
			// All that wait go together, or each would cost a round trip and fall further behind.
			pieces := []piece{p}
			for range len(early) {
				pieces = append(pieces, <-early)
			}
			if err := c.verify(moving, pieces); err != nil {
				return err
			}
		}
		return nil
	})
	var unsized []*item
	one := func(i int, r io.Reader) error {
		t := &hashingReader{ctx: moving, copier: c, item: files[i], from: r, early: early, hash: sha256.New(), start: files[i].offset}
		if err := t.drain(); err != nil {
			return err
		}
		if err := t.end(); err != nil {
			return err
		}
		if it := t.item; it.Size == 0 && it.old.isFile() && it.old.Size == t.passed {
			unsized, contents = append(unsized, it), append(contents, t.pieces)
		}
		late = append(late, t.unverified()...)
		return nil
	}
	g.Go(func() (err error) {
		defer close(early)
		if c.reader != nil {
			err = one(0, c.reader)
		} else {
			err = c.src.Read(moving, mapSlice(files, c.spanToRead), one)
		}
		if err == nil && c.dst != nil {
			err = c.dst.Flush(moving)
		}
		if err != nil {
			return err
		}
		return c.verify(moving, late)
	})
	if err := g.Wait(); err != nil {
		return err
	}
	if c.writer != nil {
		c.res.Files, c.res.Changed = 1, true
	}
	return c.compareUnsized(ctx, unsized, contents)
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
		return c.maxBytes
	}
	return maxUnsized
}

// verify checks pieces against the host's checksums.
func (c *copier) verify(ctx context.Context, pieces []piece) error {
	if len(pieces) == 0 || !c.host().CanSum() {
		return nil
	}
	got, err := c.host().Sums(ctx, mapSlice(pieces, func(p piece) Span { return p.Span }))
	if err != nil {
		return err
	}
	for i, p := range pieces {
		switch {
		case got[i] == p.sum:
		case p.Whole && !c.upload: // it may only have grown
			p.Whole = false
			if err := c.verify(ctx, []piece{p}); err != nil {
				return err
			}
		default:
			return pathError("verify", p.Path, errChecksum)
		}
	}
	return nil
}

// compareUnsized marks the files whose content, which was not known before it had
// moved, turns out to be at the destination already.
func (c *copier) compareUnsized(ctx context.Context, items []*item, content [][]piece) error {
	var spans []Span
	for i, it := range items {
		for _, p := range content[i] {
			p.Path = it.to
			spans = append(spans, p.Span)
		}
	}
	got, err := sums(ctx, c.dst, spans)
	if err != nil {
		if _, lost := errors.AsType[*transport.Error](err); lost {
			return err
		}
		return nil // what cannot be read may still be replaced
	}
	for i, it := range items {
		n := len(content[i])
		it.same = slices.Equal(got[:n], mapSlice(content[i], func(p piece) Sum { return p.sum }))
		got = got[n:]
	}
	return nil
}

// A hashingReader is one file's content on its way. It counts it, and sums it in pieces.
type hashingReader struct {
	ctx    context.Context
	copier *copier
	item   *item
	from   io.Reader
	early  chan<- piece

	hash   hash.Hash
	start  int64 // of the piece that is being summed
	passed int64
	pieces []piece
	sent   int // to early
}

func (t *hashingReader) drain() error {
	c, it := t.copier, t.item
	if c.writer != nil {
		_, err := io.CopyBuffer(callerWriter{c.writer}, t, make([]byte, min(max(it.Size, 4<<10), 256<<10)))
		return err
	}
	length := it.Size - it.offset
	if c.reader != nil {
		length = -1
	}
	return c.dst.Put(t.ctx, Span{Path: cmp.Or(it.partial, it.staged), Offset: it.offset, Length: length}, t)
}

func (t *hashingReader) Read(p []byte) (int, error) {
	if err := t.ctx.Err(); err != nil {
		return 0, err
	}
	c, it := t.copier, t.item
	room := t.start + pieceSize - it.offset - t.passed
	n, err := t.from.Read(p[:min(int64(len(p)), room)])
	if err != nil && err != io.EOF && c.reader != nil { //nolint:errorlint // an error that wraps io.EOF is no end of input
		err = streamError("reading the upload", err)
	}
	t.hash.Write(p[:n])
	t.passed += int64(n)
	if it.Size == 0 {
		if c.total += int64(n); c.total > c.maxBytes {
			return 0, c.tooLarge(it.from)
		}
		if c.reader == nil && t.passed > c.unsizedLimit() {
			return 0, pathError("read", it.from, fmt.Errorf("it claims to be empty, and is %w of %d bytes for such files (MaxBytes)", transport.ErrTooLarge, maxUnsized))
		}
	}
	c.res.Bytes += int64(n)
	if c.upload {
		c.progress.add(it.to, int64(n))
	} else {
		c.progress.add(it.from, int64(n))
	}
	if int64(n) == room {
		t.cut()
		t.sendEarly()
	}
	return n, err
}

// end sums the last piece.
func (t *hashingReader) end() error {
	it := t.item
	size := it.offset + t.passed
	// The files in /sys all claim to be a page long.
	if size < it.Size && it.Size > maxPage {
		return pathError("read", it.from, errors.New("it became shorter while it was read"))
	}
	if size > t.start {
		t.cut()
		t.pieces[0].Whole = size == t.pieces[0].Length
	}
	return nil
}

// cut ends the piece that is being summed.
func (t *hashingReader) cut() {
	it := t.item
	p := piece{Span: Span{Path: it.from, Offset: t.start, Length: it.offset + t.passed - t.start}}
	if t.copier.upload {
		p.Path = cmp.Or(it.partial, it.staged)
	}
	t.hash.Sum(p.sum[:0])
	t.hash.Reset()
	t.start, t.pieces = t.start+p.Length, append(t.pieces, p)
}

// sendEarly has the piece before the last verified, as that is stored by now.
func (t *hashingReader) sendEarly() {
	for ; t.sent < len(t.pieces)-1 && !t.volatile(); t.sent++ {
		select {
		case t.early <- t.pieces[t.sent]:
		case <-t.ctx.Done():
		}
	}
}

// volatile reports whether the host's file may read differently each time.
func (t *hashingReader) volatile() bool { return !t.copier.upload && t.item.Size == 0 && t.passed > 0 }

// unverified returns the pieces that have yet to be verified.
func (t *hashingReader) unverified() []piece {
	if t.volatile() {
		t.copier.res.Verified = false
		return nil
	}
	return t.pieces[t.sent:]
}

// A callerWriter tells the caller's failures from a file's.
type callerWriter struct{ w io.Writer }

func (c callerWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	if err != nil {
		err = streamError("writing the download", err)
	}
	return n, err
}
