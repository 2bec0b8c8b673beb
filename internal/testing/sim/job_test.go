package sim

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// longestPause is that between two attempts to reach a job's host. A handle is no
// part of the Client, and so hears of Close only at the next.
const longestPause = 10 * time.Second

// A job is one id on one host, which several controllers start, follow and stop.
// The world's mu guards it.
type job struct {
	*call   // holds the job's own limits
	program *program
	cmd     runner.Command

	mayRun bool // a controller was not told that it had certainly not started
}

func (w *world) newJob() func() {
	c := w.newCall("job", oneOf(w.dice, w.hosts...))
	c.setLimits(runner.Limits{Command: 10 * w.span(), Grace: w.span()})
	j := &job{call: c, program: c.newProgram(false), cmd: runner.Command{Shell: c.name, Limits: c.own}}
	w.lastWords = append(w.lastWords, j.checkLater)
	var controllers []func()
	for range 1 + w.IntN(3) {
		controllers = append(controllers, j.newController())
	}
	return func() {
		for _, controller := range controllers {
			w.callers.Go(controller)
		}
	}
}

// newController returns a caller that starts the job or finds it, follows it in
// stretches from where the last one ended, and may stop it.
func (j *job) newController() func() {
	var (
		handle  = runner.Job(j.runner, j.host, j.name, runner.WithJobReconnect(10*time.Minute))
		wait    = rarely(j.dice, 50, j.span())
		printed [2]strings.Builder
		out     = &runner.JobOutput{Stdout: lockedWriter{j.world, &printed[0]}, Stderr: lockedWriter{j.world, &printed[1]}}
		steps   []func()
	)
	steps = append(steps, j.newStep("job start", func(ctx context.Context) error {
		_, err := handle.Start(ctx, j.cmd)
		j.locked(func() { j.mayRun = j.mayRun || effectOf(err) != transport.NotStarted })
		return err
	}))
	for range j.IntN(4) {
		steps = append(steps, j.newStep("job follow", func(ctx context.Context) error {
			st, err := handle.Follow(ctx, out)
			j.locked(func() { j.checkFollow(st, err, [2]string{printed[0].String(), printed[1].String()}) })
			return err
		}))
	}
	if j.percent(20) {
		steps[len(steps)-1] = j.newStep("job stop", func(ctx context.Context) error {
			st, err := handle.Stop(ctx)
			j.locked(func() {
				j.expect(err != nil || st.State != transport.JobStopped || !j.program.running, nothingLeft, "it runs on, after Stop")
			})
			return err
		})
	}
	return func() {
		time.Sleep(wait)
		for _, step := range steps {
			step()
		}
	}
}

// newStep returns one call of a handle's method, which may make many exchanges.
func (j *job) newStep(kind string, do func(context.Context) error) func() {
	c, newContext := j.newCall(kind, j.host), j.newContext()
	c.setLimits(runner.Limits{})
	return func() {
		ctx, cancel := newContext()
		defer cancel()
		c.begin(ctx)
		err := do(context.WithValue(ctx, callKey{}, c))
		ended := c.end(err)
		c.locked(func() {
			over := max(c.called, min(ended, sum(c.closeBegin, longestPause)))
			c.expect(c.returned <= sum(over, c.limits.Grace, slack), everyCallReturns, "returned %v after its end: %v", c.returned-over, err)
			e, ok := errors.AsType[*transport.Error](err)
			c.expect(err == nil || ok && e.Host == c.host.Name && e.Kind != "", errorSaysWhy, "the error does not name the host: %v", err)
		})
	}
}

func (j *job) checkFollow(st runner.JobStatus, err error, printed [2]string) {
	p := j.program
	for i, got := range printed {
		j.expect(strings.HasPrefix(p.output[i], got), nothingTwice, "followed as %q, of %q", got, p.output[i])
	}
	if err == nil || errors.Is(err, transport.ErrExit) {
		j.expect(p.finished && st.ExitCode == p.status && (err == nil) == (p.status == 0) && printed == p.output, errorSaysWhy,
			"it finished: %v, with %d; followed as %q, %d, %v", p.finished, p.status, printed, st.ExitCode, err)
	}
}

func (j *job) checkLater() {
	p := j.program
	j.expect(p.starts == 0 || j.mayRun, nothingTwice, "it ran, though every error said that it had not")
	j.expect(!p.running && p.died <= sum(p.born, j.limits.Command, j.limits.Grace, slack), nothingLeft, "it outlived its limit")
}

type lockedWriter struct {
	*world
	to *strings.Builder
}

func (w lockedWriter) Write(p []byte) (n int, err error) {
	w.locked(func() { n, err = w.to.Write(p) })
	return n, err
}

// Job passes an exchange on. Where the call's driver has a vice, the first answer is lost.
func (c *witnessConn) Job(ctx context.Context, req transport.JobRequest) (transport.JobReply, error) {
	defer c.enter()()
	call, first := callOf(ctx), false
	c.locked(func() { first, call.attempts = call.attempts == 0, 1 })
	reply, err := c.Conn.(transport.JobKeeper).Job(ctx, req)
	if first && call.driver != sound {
		_ = c.indulge(call.driver, call.lag)
		return transport.JobReply{}, &transport.Error{Kind: transport.ErrLost, Err: errors.New("the answer was lost")}
	}
	return reply, err
}
