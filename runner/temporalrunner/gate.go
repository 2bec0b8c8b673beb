package temporalrunner

import (
	"context"
	"errors"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A gate stands between one [runner.JobHandle.Run] and the Runner. It lets the job be
// started only if it may be, keeps its record, and notes how far it got.
type gate struct {
	runner.Runner
	mode    mode
	stage   stage
	confirm func() // is called once the host has confirmed the job
	fenced  bool   // the job never started, and now never can
}

// Job implements [runner.Runner].
func (g *gate) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	switch req.Verb {
	case transport.JobRemove:
		// Until the verdict is in the history, the record is what keeps the job from running again.
		return transport.JobReply{}, nil
	case transport.JobStart:
		reply, err := g.start(ctx, host, req)
		if err == nil {
			g.stage = begun
			g.confirm()
		} else if g.stage == fresh && transport.ErrorOf(err).Effect != transport.NotStarted {
			g.stage = inDoubt
		}
		return reply, g.qualify(err)
	default:
		return g.Runner.Job(ctx, host, req)
	}
}

func (g *gate) start(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	if g.stage != begun {
		if g.mode == modeRun {
			return g.Runner.Job(ctx, host, req)
		}
		// To look would not do: a worker that was taken for dead could start the job just
		// after. Taking its id for a command that does nothing settles it either way.
		req.Command = runner.Command{Shell: "true", Env: transport.Env{"INHAUL_FENCE": req.ID}}
		_, err := g.Runner.Job(ctx, host, req)
		if g.fenced = err == nil; g.fenced {
			return transport.JobReply{}, transport.ErrSkipped
		} else if !errors.Is(err, transport.ErrConflict) {
			return transport.JobReply{}, err
		}
		g.stage = begun
	}
	// It is never asked for again, even if somebody has removed its record.
	ask := transport.JobRequest{Verb: transport.JobRead, ID: req.ID, Dir: req.Dir, BecomeUser: req.BecomeUser, Limits: req.Limits}
	if g.mode == modeStop {
		ask.Verb = transport.JobStop
	}
	return g.Runner.Job(ctx, host, ask)
}

// qualify keeps err from saying "not started" of a job that another worker may have started.
func (g *gate) qualify(err error) error {
	if err == nil || g.stage == fresh {
		return err
	}
	e := transport.ErrorOf(err)
	e.Effect = transport.Unknown
	return e
}
