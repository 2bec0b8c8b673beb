package memtransport

import (
	"fmt"
	"io"
)

// A chunk is one write of a script, on its way to Run.
type chunk struct {
	data   []byte
	stderr bool
	done   chan struct{} // closed when data is no longer needed
}

// An output is a script's stdout or stderr. What cannot reach the client is discarded.
type output struct {
	p      *process
	stderr bool
}

func (o output) Write(data []byte) (int, error) {
	p := o.p
	if p.ctx.Err() != nil {
		return 0, io.ErrClosedPipe
	}
	if len(data) > 0 {
		p.noteOutput()
	}
	if p.job != nil {
		p.conn.fleet.mu.Lock()
		defer p.conn.fleet.mu.Unlock()
		p.job.write(data, o.stderr && !p.record.command.MergeStderr)
		return len(data), nil
	}
	if len(data) == 0 || !p.conn.carries() {
		return len(data), nil
	}
	c := chunk{data, o.stderr, make(chan struct{})}
	select {
	case p.output <- c:
		<-c.done
	case <-p.detached:
	case <-p.ctx.Done():
		return 0, io.ErrClosedPipe
	}
	return len(data), nil
}

func writeAll(w io.Writer, data []byte) error {
	if w == nil {
		return nil
	}
	n, err := w.Write(data)
	if err == nil && n < len(data) {
		return io.ErrShortWrite
	}
	return err
}

// An input is a script's stdin. It reads the caller's only on demand, and in a
// goroutine of its own, since Run must not wait for that.
type input struct {
	p      *process
	source io.Reader // nil after its end
}

func (in *input) Read(buf []byte) (int, error) {
	p := in.p
	if p.ctx.Err() != nil {
		return 0, io.ErrClosedPipe
	}
	if in.source == nil {
		return 0, io.EOF
	}
	if !p.conn.carries() || isClosed(p.detached) {
		return 0, in.cutOff()
	}

	// The Read may outlast this call, and buf is only lent.
	data, err := make([]byte, min(len(buf), 32<<10)), error(nil)
	done := make(chan struct{})
	go func(source io.Reader) {
		defer close(done)
		var n int
		n, err = source.Read(data)
		data = data[:n]
	}(in.source)
	select {
	case <-done:
	case <-p.detached:
		return 0, in.cutOff()
	case <-p.ctx.Done():
		return 0, io.ErrClosedPipe
	}
	if !p.conn.carries() {
		return 0, in.cutOff()
	}

	p.conn.fleet.recordStdin(p.record, data)
	if err == io.EOF { //nolint:errorlint // only io.EOF itself is the end of input
		in.source = nil
	} else if err != nil {
		p.kill(localError(fmt.Errorf("reading stdin: %w", err)))
		err = io.ErrClosedPipe
	}
	return copy(buf, data), err
}

// cutOff ends a command that wants input which can no longer come: it must not
// take that for the end of its input.
func (in *input) cutOff() error {
	if in.p.conn.dead.Err() == nil {
		select {
		case <-in.p.detached:
		case <-in.p.ctx.Done():
		}
	}
	in.p.kill(errHungUp)
	return io.ErrClosedPipe
}
