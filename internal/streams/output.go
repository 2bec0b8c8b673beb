package runner

import (
	"errors"
	"io"
	"reflect"
	"sync"
)

const largeCapture = 16 << 10

// An output takes in what a command prints: it keeps the captures, counts as
// progress, and feeds the caller's writers.
type output struct {
	op      *operation
	writers [2]*guardedWriter // nil where the caller gave none

	mu       sync.Mutex
	captures [2]capture
	latest   int // the stream that was written last
	closed   bool
}

func (op *operation) newOutput(stdout, stderr io.Writer) *output {
	o := &output{op: op}
	o.captures[0].limit, o.captures[1].limit = op.limits.Capture, op.limits.Capture
	if stdout != nil {
		o.writers[0] = op.guardWriter("Stdout writer", stdout)
	}
	switch {
	case stderr == nil:
	case reflect.ValueOf(stderr).Comparable() && stderr == stdout:
		o.writers[1] = o.writers[0] // one write at a time
	default:
		o.writers[1] = op.guardWriter("Stderr writer", stderr)
	}
	op.output = o
	return o
}

// An outputStream is stdout (0) or stderr (1) of an output.
type outputStream struct {
	*output
	index int
}

func (s outputStream) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.captures[s.index].write(p)
		s.latest = s.index
	}
	s.mu.Unlock()
	if closed {
		return 0, errCutOff
	}
	s.op.beat()
	if w := s.writers[s.index]; w != nil {
		// A writer that was cut off must not stop the driver, which has to read
		// on to hear that the command is dead.
		if _, err := w.Write(p); err != nil && !errors.Is(err, errCutOff) {
			return 0, err
		}
		s.op.beat()
	}
	return len(p), nil
}

// close ends the output, and returns the writer that missed some of it, if one did.
func (o *output) close() *streamError {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	var missed *streamError
	for _, w := range o.writers {
		if w == nil {
			continue
		}
		if err := w.close(); err != nil && missed == nil {
			var ok bool
			if missed, ok = errors.AsType[*streamError](err); !ok {
				missed = &streamError{w.name, err}
			}
		}
	}
	return missed
}

// fill hands the captures to res, after close. Of large ones it keeps only what
// lastLine needs, for a stopped timer can hold the operation long after its end.
func (o *output) fill(res *Result) {
	res.Stdout, res.Stderr = o.captures[0].bytes(), o.captures[1].bytes()
	res.Truncated = o.captures[0].truncated || o.captures[1].truncated
	if len(res.Stdout)+len(res.Stderr) > largeCapture {
		window := o.op.redactor().window()
		o.mu.Lock()
		defer o.mu.Unlock()
		last := o.captures[o.latest].last(window)
		o.captures = [2]capture{}
		o.captures[o.latest].head = last
	}
}

// lastLine returns the last line printed, fit for a message.
func (o *output) lastLine(hide redactor) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return hide.lastLine(o.captures[o.latest].last(hide.window()))
}
