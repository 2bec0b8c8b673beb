package temporalrunner

import (
	"context"
	"errors"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A startGuard wraps the Runner for one call of [runner.JobHandle.Run]. It lets the job be
// started only if it may be, keeps its record, and notes how far it got.
type startGuard struct {
	runner.Runner
	mode    mode
	stage   stage
	confirm func() // is called once the host has confirmed the job
	fenced  bool   // the job never started, and now never can
}

// Job implements [runner.Runner].
func (g *startGuard) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	switch req.Verb {
	case transport.JobRemove:
		// Until the outcome is in the history, the record is what keeps the job from running again.
		return transport.JobReply{}, nil
	case transport.JobStart:
		reply, err := g.start(ctx, host, req)
		if err == nil {
			g.stage = begun
			g.confirm()
		} else if g.stage == fresh && transport.ErrorOf(err).Effect != transport.NotStarted {
			g.stage = inDoubt
		}
		return reply, g.withTrueEffect(err)
	default:
		return g.Runner.Job(ctx, host, req)
	}
}

func (g *startGuard) start(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	if g.stage != begun {
		if g.mode == modeRun {
			return g.Runner.Job(ctx, host, req)
		}
		// Reading the job's status is not enough: a worker that was taken for dead could start
		// the job just after. Starting an empty command under its id prevents that, or finds the job.
		req.Command = runner.Command{Shell: "true", Env: transport.Env{"INHAUL_FENCE": req.ID}}
		_, err := g.Runner.Job(ctx, host, req)
		g.fenced = err == nil
		if g.fenced {
			return transport.JobReply{}, transport.ErrSkipped
		} else if !errors.Is(err, transport.ErrConflict) {
			return transport.JobReply{}, err
		}
		g.stage = begun
	}
	// The job is never started again, even if somebody has removed its record.
	ask := transport.JobRequest{Verb: transport.JobRead, ID: req.ID, Dir: req.Dir, BecomeUser: req.BecomeUser, Limits: req.Limits}
	if g.mode == modeStop {
		ask.Verb = transport.JobStop
	}
	return g.Runner.Job(ctx, host, ask)
}

// withTrueEffect keeps err from saying "not started" of a job that another worker may have started.
func (g *startGuard) withTrueEffect(err error) error {
	if err == nil || g.stage == fresh {
		return err
	}
	e := transport.ErrorOf(err)
	e.Effect = transport.Unknown
	return e
}
