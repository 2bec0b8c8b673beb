package main

import (
	"bytes"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// maxLine is where a line is broken, so that one without end takes no memory.
const maxLine = 1 << 20

// A lineWriter prints a host's output in whole lines, each behind its name.
type lineWriter struct {
	prefix string
	print  func(string)

	mu      sync.Mutex // a write that the runner gave up on may still be under way
	partial []byte
}

func (s *screen) lineWriters(host string) (stdout, stderr *lineWriter) {
	name := oneLine(host) + ":"
	return &lineWriter{prefix: s.out.paint(cyan, name) + " ", print: s.print},
		&lineWriter{prefix: s.err.paint(yellow, name) + " ", print: s.printErr}
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	end := bytes.LastIndexByte(p, '\n') + 1
	if end > 0 {
		w.print(prefixLines(w.prefix, string(append(w.partial, p[:end]...))))
		w.partial = w.partial[:0]
	}
	w.partial = append(w.partial, p[end:]...)
	for len(w.partial) > maxLine {
		cut := maxLine
		for cut > maxLine-utf8.UTFMax && !utf8.RuneStart(w.partial[cut]) {
			cut--
		}
		w.print(prefixLines(w.prefix, string(w.partial[:cut])))
		w.partial = w.partial[:copy(w.partial, w.partial[cut:])]
	}
	return len(p), nil
}

// flush prints a last line that has no newline.
func (w *lineWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.print(prefixLines(w.prefix, string(w.partial)))
	w.partial = nil
}

// prefixLines returns text escaped, and in whole lines that each begin with prefix.
func prefixLines(prefix, text string) string {
	var b strings.Builder
	for line := range strings.Lines(runner.Printable(text)) {
		b.WriteString(prefix)
		b.WriteString(strings.TrimSuffix(line, "\n"))
		b.WriteByte('\n')
	}
	return b.String()
}

// printLines prints what has not been shown yet of an outcome.
func (s *screen) printLines(o outcome) {
	stdout, stderr := s.lineWriters(o.Host.Name)
	if r := o.Value; !r.streamed {
		s.print(prefixLines(stdout.prefix, string(r.Stdout)))
		s.printErr(prefixLines(stderr.prefix, string(r.Stderr)))
	}
	if r := o.Value; r.Truncated && (!r.streamed || r.Job != nil) {
		s.warn(o.Host.Name + ": " + truncatedNote)
	}
	s.print(prefixLines(stdout.prefix, o.Value.Note))
	// The summary names the hosts that a threshold skipped, which would bury the failure here.
	if e := transport.ErrorOf(o.Err); e != nil && e.Option != "WithMaxFailures" {
		s.printLabeled(red, "inhaul: "+oneLine(o.Host.Name)+":", failure(o))
	}
}
