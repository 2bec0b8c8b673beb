package transfer

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"time"
)

const (
	// chunkSize is how much is compressed, or not, at a time.
	chunkSize = 256 << 10
	// fastLink is the rate, in bytes a second, from which compressing costs more than it saves.
	fastLink = 16 << 20
	// skipAfterMiss is how many chunks are not tried after one that did not shrink.
	skipAfterMiss = 4
)

// A compressor makes one gzip member of each chunk. It shrinks them while the link keeps
// it waiting and the data shrinks, and otherwise only wraps them.
type compressor struct {
	shrinking, wrapping *gzip.Writer
	member              bytes.Buffer

	sent   int64
	waited time.Duration // for the link to take what was sent
	skip   int
}

// newChunkWriter returns a writer to w that goes through zip, unless that is nil.
func newChunkWriter(w io.Writer, zip *compressor) *bufio.Writer {
	if zip != nil {
		w = memberWriter{zip, w}
	}
	return bufio.NewWriterSize(w, chunkSize)
}

type memberWriter struct {
	zip *compressor
	to  io.Writer
}

func (m memberWriter) Write(chunk []byte) (int, error) {
	member := m.zip.encode(chunk)
	start := time.Now()
	_, err := m.to.Write(member)
	m.zip.sent, m.zip.waited = m.zip.sent+int64(len(member)), m.zip.waited+time.Since(start)
	if err != nil {
		return 0, err
	}
	return len(chunk), nil
}

// isSlow reports whether the link is slow. It is taken to be until the first window is full.
func (z *compressor) isSlow() bool {
	return z.sent < 2*firstWindow || z.waited.Seconds()*fastLink > float64(z.sent)
}

// encode returns chunk as a gzip member, which holds until the next call.
func (z *compressor) encode(chunk []byte) []byte {
	shrink := z.skip == 0 && z.isSlow()
	z.skip = max(z.skip-1, 0)
	writer, level := &z.wrapping, gzip.NoCompression
	if shrink {
		writer, level = &z.shrinking, gzip.DefaultCompression
	}
	if *writer == nil {
		*writer, _ = gzip.NewWriterLevel(nil, level) // both levels are valid
	}
	z.member.Reset()
	w := *writer
	w.Reset(&z.member)
	_, _ = w.Write(chunk) // a bytes.Buffer does not fail
	_ = w.Close()
	if shrink && z.member.Len() > len(chunk)*4/5 {
		z.skip = skipAfterMiss
	}
	return z.member.Bytes()
}
