package streams

import (
	"errors"
	"io"
	"reflect"
	"sync"
)

// largeCapture is the size from which an Output lets go of what it has handed over.
const largeCapture = 16 << 10

// An Output takes in what a command prints. It keeps a capture of each stream, and
// passes everything on to the caller's writers.
type Output struct {
	streams [2]outputStream // stdout, stderr
	onWrite func()

	mu       sync.Mutex
	captures [2]Capture
	latest   int // the stream that was written last
	closed   bool
}

type outputStream struct {
	output *Output
	index  int
	w      io.Writer // nil if the caller gave none
}

// Output guards the caller's writers, either of which may be nil, and captures up to
// limit bytes of each stream. It calls onWrite before and after each write.
func (s *Set) Output(stdout, stderr io.Writer, limit int, onWrite func()) *Output {
	guarded := func(name string, w io.Writer) io.Writer {
		if w == nil {
			return nil
		}
		g := s.newGuard(name, writerAllowance)
		g.needsAll = true
		return &guardedWriter{g, w}
	}
	o := &Output{onWrite: onWrite, captures: [2]Capture{{Limit: limit}, {Limit: limit}}}
	o.streams[0] = outputStream{o, 0, guarded("Stdout writer", stdout)}
	if stderr != nil && reflect.ValueOf(stderr).Comparable() && stderr == stdout {
		o.streams[1] = outputStream{o, 1, o.streams[0].w} // one guard, for one write at a time
	} else {
		o.streams[1] = outputStream{o, 1, guarded("Stderr writer", stderr)}
	}
	s.output = o
	return o
}

// Writers returns the writers to give to a driver.
func (o *Output) Writers() (stdout, stderr io.Writer) { return &o.streams[0], &o.streams[1] }

func (s *outputStream) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := s.output.capture(s.index, p); err != nil {
		return 0, err
	}
	s.output.onWrite()
	if s.w != nil {
		// A writer that was cut off must not stop the driver, which has to read on
		// to learn that the command is dead.
		if _, err := s.w.Write(p); err != nil && !errors.Is(err, ErrCutOff) {
			return 0, err
		}
		s.output.onWrite()
	}
	return len(p), nil
}

func (o *Output) capture(index int, p []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return ErrCutOff
	}
	o.captures[index].Add(p)
	o.latest = index
	return nil
}

func (o *Output) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}

// Take hands over the captures, once the set is closed. Of large ones it keeps only
// what LastLine needs, since a stopped timer can keep the call in memory for long.
func (o *Output) Take() (stdout, stderr []byte, truncated bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	stdout, stderr = o.captures[0].Bytes(), o.captures[1].Bytes()
	truncated = o.captures[0].Truncated || o.captures[1].Truncated
	if len(stdout)+len(stderr) > largeCapture {
		last := o.captures[o.latest].last(redactWindow)
		o.captures = [2]Capture{}
		o.captures[o.latest].head = last
	}
	return stdout, stderr, truncated
}

// LastLine returns the last line printed on either stream, fit for a message.
func (o *Output) LastLine(secrets Redactor) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return secrets.lastLines(o.captures[o.latest].last(redactWindow), 1, maxLine)
}
