package temporalrunner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

const (
	reconnectLimit = 10 * time.Minute
	// stopLimit is how long a canceled run goes on trying a host that is out of reach.
	stopLimit = 30 * time.Second
)

// runHost does what the shard's mode says to host k. It returns a result that is yet to
// be stored, or else marks the host.
func (s *shardRun) runHost(ctx context.Context, k int) *Result {
	if s.Mode == modeCleanup {
		s.cleanup(ctx, k)
		return nil
	}
	if stage(s.Stages[k]) != fresh {
		// An earlier worker may have stored the result, and had no time to report it.
		res, err := bounded(ctx, s.watchdog, "Sink.Get", func(ctx context.Context) (Result, error) { return s.Sink.Get(ctx, s.Key, s.Hosts[k]) })
		if err == nil {
			s.count(res)
			s.mark(k, finishedAs(res), outcomeOf(res))
			return nil
		}
	}
	if s.Upload != nil {
		return s.uploadHost(ctx, k)
	}
	g := &startGuard{Runner: s.Runner, mode: s.Mode, stage: stage(s.Stages[k]), confirm: func() { s.mark(k, watching, outcome{}) }}
	res, err := s.runJob(ctx, k, g)
	lost := s.stopIfLost()
	switch {
	case g.fenced:
		s.mark(k, finishedKeep, s.Halt)
	case ctx.Err() == nil && !lost:
		return new(s.result(k, res, err))
	case g.stage == begun:
		s.mark(k, returnedBegun, outcome{})
	case g.stage == inDoubt:
		s.mark(k, returnedInDoubt, outcome{})
	default:
		s.mark(k, returned, outcome{})
	}
	return nil
}

func (s *shardRun) runJob(ctx context.Context, k int, g *startGuard) (runner.Result, error) {
	cmd := s.Command.forRunner()
	host, err := s.resolve(ctx, s.Hosts[k], s.Identities[k])
	if err == nil {
		// A job that only has to be watched or stopped can do without its environment.
		cmd.Env, err = environment(host, s.Command.EnvVars)
		if err != nil && (g.stage == begun || s.Mode != modeRun) {
			cmd.PublicEnv, err = nil, nil // it may name only what is in Env
		}
	}
	if err != nil {
		return runner.Result{ExitCode: -1}, g.withTrueEffect(s.setupError(k, "resolve", err))
	}
	res, err := s.job(g, host, k).Run(ctx, cmd)
	if s.Mode == modeStop && res.Status.State == transport.JobStopped && err != nil {
		e := transport.ErrorOf(err)
		e.Kind, e.Err, e.Limit, e.Option = s.Halt.Kind, errors.New(s.Halt.Reason), s.Halt.Limit, s.Halt.Option
		err = e
	}
	return res.Result, err
}

// setupError returns the error of host k, for which the worker lacks something.
func (s *shardRun) setupError(k int, op string, err error) error {
	e := transport.ErrorOf(err)
	if _, typed := errors.AsType[*transport.Error](err); !typed && e.Kind == transport.ErrLocal {
		e.Kind = transport.ErrConfig
	}
	e.Host, e.Op, e.Effect = s.Hosts[k], op, transport.NotStarted
	return e
}

func (s *shardRun) job(r runner.Runner, host inventory.Host, k int) *runner.JobHandle {
	opts := append([]runner.JobOption{runner.WithJobReconnect(reconnectLimit)}, s.JobOptions...)
	if s.Command.User != "" {
		opts = append(opts, runner.WithJobUser(s.Command.User))
	}
	if s.Mode == modeStop {
		opts = append(opts, runner.WithJobReconnect(stopLimit))
	}
	return runner.Job(r, host, jobID(s.Key, s.Hosts[k]), opts...)
}

// environment looks up the host's variables that vars names.
func environment(host inventory.Host, vars map[string]string) (transport.Env, error) {
	env := transport.Env{}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		value, err := host.Var(vars[name])
		if err != nil {
			return env, fmt.Errorf("Work.EnvVars[%q]: %w", name, err)
		}
		switch value := value.(type) {
		case inventory.Secret:
			env[name] = value.Reveal()
		case string, json.Number, bool:
			env[name] = fmt.Sprint(value)
		default:
			return env, fmt.Errorf("Work.EnvVars[%q]: the variable %s is not text, a number or a boolean", name, vars[name])
		}
	}
	return env, nil
}

func (s *shardRun) result(k int, res runner.Result, err error) Result {
	job := ""
	if s.Upload == nil {
		job = jobID(s.Key, s.Hosts[k])
	}
	return Result{
		Run: s.Key, Host: s.Hosts[k], Zone: s.Zone, Job: job, Err: transport.ErrorOf(err),
		ExitCode: res.ExitCode, Stdout: res.Stdout, Stderr: res.Stderr, Truncated: res.Truncated, OutputOpen: res.OutputOpen,
		Duration: res.Duration,
	}
}

// finish has host k's result stored while its slot goes to the next host.
func (s *shardRun) finish(ctx context.Context, k int, res Result) {
	s.storing.Go(func() error {
		s.store(ctx, k, res)
		return nil
	})
}

// store puts host k's result in the sink, and marks it. An interruption does not cut
// that short: the sink would be left with a result for a host that is then run afresh.
func (s *shardRun) store(ctx context.Context, k int, res Result) {
	m, o := finishedAs(res), outcomeOf(res)
	_, err := bounded(context.WithoutCancel(ctx), s.watchdog, "Sink.Put", func(ctx context.Context) (struct{}, error) {
		err := s.Sink.Put(ctx, res)
		for wait := 100 * time.Millisecond; err != nil && wait < 2*time.Second && ctx.Err() == nil; wait *= 4 {
			time.Sleep(wait)
			err = s.Sink.Put(ctx, res)
		}
		return struct{}{}, err
	})
	if err != nil {
		activity.GetLogger(ctx).Error("The sink refused a result, so the job's record stays on its host.", "Host", res.Host, "Job", res.Job, "Error", err)
		m = finishedUnsaved
	}
	s.mark(k, m, o)
}

// finishedAs returns the mark for a stored result. As in [runner.JobHandle.Run], the
// record of a job that is lost or has survivors stays. An upload has no record.
func finishedAs(res Result) mark {
	if res.Job != "" && (res.Err == nil || res.Err.Effect == transport.Exited || res.Err.Effect == transport.Stopped) {
		return finished
	}
	return finishedKeep
}

// cleanup removes host k's record if it can. One that stays does no harm.
func (s *shardRun) cleanup(ctx context.Context, k int) {
	host, err := s.resolve(ctx, s.Hosts[k], s.Identities[k])
	if err == nil {
		err = s.job(s.Runner, host, k).Remove(ctx)
	}
	if err != nil && ctx.Err() != nil {
		s.mark(k, returned, outcome{})
		return
	}
	if err != nil {
		activity.GetLogger(ctx).Warn("A job's record stays on its host.", "Host", s.Hosts[k], "Error", err)
	}
	s.mark(k, finished, outcome{})
}
