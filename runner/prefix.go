package runner

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

// maxPrefixedLine is where a line is broken, so that one without end takes no more memory.
const maxPrefixedLine = 1 << 20

// A Prefixer shows the output of many hosts on one writer, in whole lines that each say
// whose they are. It is safe for concurrent use.
type Prefixer struct {
	turn chan struct{} // holds a token during a write; a mutex would stop fake time
	w    io.Writer
}

// NewPrefixer returns a Prefixer that makes one write at a time to w.
func NewPrefixer(w io.Writer) *Prefixer { return &Prefixer{turn: make(chan struct{}, 1), w: w} }

// Writer returns a writer for one stream of one host. Each line is made [Printable] and
// follows "name: ". One of over 1 MiB is broken. Close writes a last line that has no newline.
func (p *Prefixer) Writer(name string) io.WriteCloser {
	return &prefixWriter{to: p, prefix: hosttext.Line(name) + ": "}
}

type prefixWriter struct {
	to     *Prefixer
	prefix string

	mu      sync.Mutex // a write that the runner gave up on may still be under way
	partial []byte
}

func (w *prefixWriter) Write(p []byte) (int, error) {
	return len(p), w.print(w.take(p, false))
}

func (w *prefixWriter) Close() error { return w.print(w.take(nil, true)) }

// take adds p, and returns the lines that are complete.
func (w *prefixWriter) take(p []byte, end bool) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lines strings.Builder
	add := func(n int) {
		lines.WriteString(w.prefix + strings.TrimSuffix(Printable(string(w.partial[:n])), "\n") + "\n")
		w.partial = w.partial[:copy(w.partial, w.partial[n:])]
	}
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece...)
		for len(w.partial) > maxPrefixedLine+len("\r\n") {
			cut := maxPrefixedLine
			for cut > maxPrefixedLine-utf8.UTFMax && !utf8.RuneStart(w.partial[cut]) {
				cut--
			}
			add(cut)
		}
		if piece[len(piece)-1] == '\n' {
			add(len(w.partial))
		}
	}
	if end && len(w.partial) > 0 {
		add(len(w.partial))
	}
	return lines.String()
}

func (w *prefixWriter) print(lines string) error {
	if lines == "" {
		return nil
	}
	w.to.turn <- struct{}{}
	defer func() { <-w.to.turn }()
	_, err := io.WriteString(w.to.w, lines)
	return err
}
