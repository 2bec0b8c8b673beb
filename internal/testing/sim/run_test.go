package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// secret is in every command's Env, and in all that it prints.
const secret = "hunter22"

// A run is a call of Run.
type run struct {
	*call
	program *program
	cmd     runner.Command
	input   string
	writers [2]*stream
	effect  transport.Effect // as the call reported it
}

func (w *world) newRun(host inventory.Host) *run {
	c := w.newCall("run", host)
	r := &run{call: c, program: c.newProgram(false), cmd: runner.Command{Shell: c.name, Limits: c.own}}
	if r.cmd.Raw = w.percent(5) && !host.Become.Enabled; !r.cmd.Raw {
		r.cmd.Env, r.cmd.LeaveRunning, c.hasSecret = map[string]string{"TOKEN": secret}, w.percent(5), true
	}
	if w.percent(30) {
		r.input = "input of " + c.name
		r.cmd.Stdin = c.newStream(r.input)
	}
	if w.percent(40) {
		r.writers[0] = c.newStream("")
		r.cmd.Stdout = r.writers[0]
	}
	if w.percent(20) {
		r.writers[1] = c.newStream("")
		r.cmd.Stderr = r.writers[1]
	}
	w.lastWords = append(w.lastWords, r.checkLater)
	return r
}

func (r *run) perform(ctx context.Context) error {
	var res runner.Result
	err := r.observe(ctx, func(ctx context.Context) (err error) {
		res, err = r.runner.Run(ctx, r.host, r.cmd)
		return err
	})
	r.locked(func() { r.check(res, err) })
	return err
}

func (r *run) check(res runner.Result, err error) {
	p := r.program
	r.effect = effectOf(err)
	r.expect(!p.running || r.effect == transport.Unknown || r.effect == transport.Survivors, nothingLeft, "it still runs, after: %v", err)
	r.expect(res.Duration == r.returned-r.called, errorSaysWhy, "the result says that it took %v", res.Duration)
	if e, ok := errors.AsType[*transport.Error](err); err != nil && (!ok || e.Kind != transport.ErrExit) {
		r.expect(res.ExitCode == -1 || r.effect == transport.Exited || r.driver == deaf, errorSaysWhy, "exit status %d beside: %v", res.ExitCode, err)
		return
	}
	r.expect(p.finished && res.ExitCode == p.status && (err == nil) == (p.status == 0), errorSaysWhy,
		"it finished: %v, with %d; the result is %d, %v", p.finished, p.status, res.ExitCode, err)
	truncated := false
	for i, got := range [...][]byte{res.Stdout, res.Stderr} {
		want := p.output[i]
		r.expect(r.writers[i] == nil || r.writers[i].written.String() == want, errorSaysWhy, "a writer missed some of the output, and the error is %v", err)
		if limit := r.limits.Capture; len(want) > limit {
			want, truncated = want[:limit/2]+want[len(want)-(limit+1)/2:], true
		}
		r.expect(string(got) == want, errorSaysWhy, "captured %q, want %q", got, want)
	}
	r.expect(res.Truncated == truncated, errorSaysWhy, "truncated: %v", res.Truncated)
}

// checkLater checks what became of the command, long after the call.
func (r *run) checkLater() {
	p := r.program
	r.expect(p.starts == 0 || r.effect != transport.NotStarted, nothingTwice, "it ran, though the error said that a retry was safe")
	r.expect(p.input == nil || *p.input == r.input, errorSaysWhy, "it took a part of its input for the whole")
	if !r.cmd.Raw && !r.cmd.LeaveRunning && r.returned != never {
		deadline := sum(max(r.returned, r.workEnded), r.limits.LostAfter, r.limits.Grace, slack)
		r.expect(!p.running && p.died <= deadline, nothingLeft, "it ran on after the call, which returned at %v with the effect %v", r.returned, r.effect)
	}
}

func isBystander(host string) bool { return strings.HasPrefix(host, "calm") }

// newBystander returns a sound command on a sound host of its own, which nothing that
// befalls the others may touch, unless they can use up the connections.
func (w *world) newBystander() func() {
	c := w.newCall("bystander", inventory.Host{Name: fmt.Sprint("calm", w.serial)})
	c.driver = sound
	c.setLimits(runner.Limits{Queue: never, Command: never, Idle: never})
	r := &run{call: c, program: c.newProgram(true), cmd: runner.Command{Shell: c.name, Limits: c.own}}
	return func() {
		err := r.perform(context.Background())
		w.locked(func() {
			if w.policy.MaxConns > 100 && w.descriptors == 0 && w.closeBegin == never {
				r.expect(err == nil && r.returned-r.called == r.program.length, ownSlotOnly, "took %v for work of %v: %v", r.returned-r.called, r.program.length, err)
			}
		})
	}
}
