package hostjob

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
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

// launch runs the launcher, whose job comes through g. Ending the launcher would end the
// job too, where the host can give that neither a session nor a group. So once the
// job is on its way, half of the grace is for the launcher to finish.
func (h Host) launch(ctx context.Context, launcher transport.Command, g *gate) (int, error) {
	if ctx.Err() != nil {
		return 0, transport.Interrupted(ctx, transport.PhaseSession, transport.NotStarted)
	}
	half := max(launcher.Limits.Or(transport.Limits{}).Grace/2, time.Nanosecond)
	launcher.Stdin, launcher.Limits.Grace = g, half
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		if g.decide(false) && !abort.LinkLost(ctx) {
			select {
			case <-time.After(half):
			case <-later.Done():
			}
		}
		cancel(context.Cause(ctx))
	})()

	status, err := h.Run(later, launcher)
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Kind == transport.ErrCanceled && ctx.Err() != nil {
		e.Kind = transport.Interrupted(ctx, e.Phase, e.Effect).Kind // later cannot show a deadline
	}
	if !g.decide(false) {
		err = notStarted(err)
	}
	return status, err
}

// notStarted returns the error of a launcher that was never given its job.
func notStarted(err error) error {
	known, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err
	}
	e := *known
	e.Effect, e.Survivors = transport.NotStarted, nil
	return &e
}
