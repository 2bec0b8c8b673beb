package streams

import (
	"bytes"
	"io"
	"sync"
)

// pipeSize is how much a Pipe holds before a Write waits.
const pipeSize = 256 << 10

// A Pipe is [io.Pipe] with a buffer, so that a little output which nobody reads does not
// hold up its command, and can still be read after the command's end.
type Pipe struct {
	mu      sync.Mutex
	changed *sync.Cond
	data    bytes.Buffer
	end     error // what Read returns after data
}

// NewPipe returns an empty Pipe.
func NewPipe() *Pipe {
	p := new(Pipe)
	p.changed = sync.NewCond(&p.mu)
	return p
}

func (p *Pipe) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.end == nil && p.data.Len() >= pipeSize {
		p.changed.Wait()
	}
	if p.end != nil {
		return 0, io.ErrClosedPipe
	}
	p.changed.Broadcast()
	return p.data.Write(b)
}

func (p *Pipe) Read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.end == nil && p.data.Len() == 0 {
		p.changed.Wait()
	}
	if p.data.Len() == 0 {
		return 0, p.end
	}
	p.changed.Broadcast()
	return p.data.Read(b)
}

// End fails further writes, and has Read return err once it has given all that was written.
func (p *Pipe) End(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = err
	p.changed.Broadcast()
}
