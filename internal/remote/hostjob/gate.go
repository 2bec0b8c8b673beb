package hostjob

import (
	"io"
	"sync"
)

// A gate holds a job back from its launcher until that asks for it. A job that
// exists is then not sent again, and a launcher that a stalled link delivers late,
// after its job has been run and removed, has nothing to run.
type gate struct {
	source  io.Reader
	once    sync.Once
	decided chan struct{}
	open    bool
}

func newGate(source io.Reader) *gate { return &gate{source: source, decided: make(chan struct{})} }

// decide opens or shuts the gate for good, and reports which the first call did.
func (g *gate) decide(open bool) bool {
	g.once.Do(func() {
		g.open = open
		close(g.decided)
	})
	return g.open
}

func (g *gate) Read(p []byte) (int, error) {
	if <-g.decided; !g.open {
		return 0, io.EOF
	}
	return g.source.Read(p)
}
