package transfer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"

	"github.com/inhaul/inhaul/transport"
)

// maxPage is the largest size that the files in /sys claim, whatever they hold.
const maxPage = 64 << 10

// A hashingReader reads one file's content. It enforces the limits on size, reports
// progress, and adds a checksum to the item for every pieceSize bytes.
type hashingReader struct {
	ctx    context.Context
	copier *copier
	item   *item
	from   io.Reader
	stored chan<- piece

	hash  hash.Hash
	start int64 // the offset of the piece that is being summed
	// awaitSum, if set, gives that piece's checksum in place of hash.
	awaitSum func() (Sum, error)
}

func newHashingReader(ctx context.Context, c *copier, it *item, from io.Reader, stored chan<- piece) *hashingReader {
	return &hashingReader{ctx: ctx, copier: c, item: it, from: from, stored: stored, hash: sha256.New(), start: it.offset}
}

func (h *hashingReader) position() int64 { return h.item.offset + h.item.read }

func (h *hashingReader) Read(p []byte) (int, error) {
	if err := h.ctx.Err(); err != nil {
		return 0, err
	}
	c, it := h.copier, h.item
	if h.position() == h.start && h.awaitSum == nil {
		h.awaitSum = c.startSharedSum(h.ctx, it, h.start)
	}
	room := h.start + pieceSize - h.position()
	n, err := h.from.Read(p[:min(int64(len(p)), room)])
	if err != nil && err != io.EOF && c.reader != nil { //nolint:errorlint // an error that wraps io.EOF is no end of input
		err = streamError("reading the upload", err)
	}
	if h.awaitSum == nil {
		h.hash.Write(p[:n])
	}
	it.read += int64(n)
	if it.Size == 0 {
		c.total += int64(n)
		if err := h.checkUnsizedLimits(); err != nil {
			return 0, err
		}
	}
	c.res.Bytes += int64(n)
	c.progress.add(c.nameOnHost(it), int64(n))
	if int64(n) == room {
		if err := h.endPiece(); err != nil {
			return 0, err
		}
		h.sendStored()
	}
	return n, err
}

func (h *hashingReader) checkUnsizedLimits() error {
	switch c, it := h.copier, h.item; {
	case c.total > c.maxBytes:
		return c.tooLarge(it.from)
	case c.reader == nil && it.read > c.unsizedLimit():
		return pathError("read", it.from, fmt.Errorf("it claims to be empty, and is %w of %d bytes for such files (MaxBytes)", transport.ErrTooLarge, maxUnsized))
	}
	return nil
}

// finish sums the last piece, once the content has been read to its end.
func (h *hashingReader) finish() error {
	it, size := h.item, h.position()
	if size < it.Size && it.Size > maxPage {
		return pathError("read", it.from, errSourceChanged)
	}
	if size > h.start {
		if err := h.endPiece(); err != nil {
			return err
		}
		it.pieces[0].Whole = size == it.pieces[0].Length
	}
	return nil
}

func (h *hashingReader) endPiece() (err error) {
	p := piece{Span: Span{Path: h.item.from, Offset: h.start, Length: h.position() - h.start}}
	h.hash.Sum(p.sum[:0])
	h.hash.Reset()
	if h.awaitSum != nil {
		p.sum, err = h.awaitSum()
		h.awaitSum = nil
	}
	h.start, h.item.pieces = h.position(), append(h.item.pieces, p)
	return err
}

// sendStored has all pieces but the last verified. They are stored by now, as a piece
// is longer than [MaxInFlight].
func (h *hashingReader) sendStored() {
	c, it := h.copier, h.item
	for ; it.verified < len(it.pieces)-1 && !c.isVolatile(it) && !c.dryRun; it.verified++ {
		p := it.pieces[it.verified]
		p.Path = c.pathOnHost(it)
		select {
		case h.stored <- p:
		case <-h.ctx.Done():
		}
	}
}
