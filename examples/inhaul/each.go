package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A task is what a sub-command does to one host.
type task func(context.Context, *hostRun) (report, error)

// A hostRun is the state of one host while its task runs.
type hostRun struct {
	host           inventory.Host
	start          time.Time
	stdout, stderr *lineWriter // nil unless output is shown as it comes
	streamed       bool
	meter          meter
}

// streams returns the writers for a command's output. They are nil if the output
// is shown once the host has finished.
func (t *hostRun) streams() (stdout, stderr io.Writer) {
	t.streamed = t.stdout != nil
	if !t.streamed {
		return nil, nil
	}
	return t.stdout, t.stderr
}

// each does a task on every host, and shows the outcomes.
func (a *app) each(ctx context.Context, do task, opts ...runner.EachOption) (err error) {
	if len(a.hosts) == 0 {
		return errors.New("no host is selected")
	}
	var summary runner.Summary
	opts = append(opts, runner.WithConcurrency(a.forks), runner.WithWaves(a.waves...), runner.WithSummary(&summary))
	if a.maxFailures != nil {
		opts = append(opts, runner.WithMaxFailures(*a.maxFailures))
	}
	if a.journal != "" {
		journal, openErr := a.openJournal()
		if openErr != nil {
			return openErr
		}
		defer func() {
			if closeErr := journal.Close(); closeErr != nil {
				a.screen.printError(closeErr)
				err = errHostsFailed
			}
		}()
		opts = append(opts, runner.WithJournal(journal))
	}

	v := a.newView()
	opts = append(opts, runner.WithBetweenWaves(func(_ context.Context, w runner.Wave) error {
		v.beginWave(w)
		return nil
	}))
	visit := func(ctx context.Context, h inventory.Host) (report, error) { return a.runTask(ctx, v, h, do) }
	failed := errHostsFailed
	for o := range runner.Each(ctx, a.hosts, visit, opts...) {
		v.show(o)
		if code := o.Value.ExitCode; a.largestStatus && code != nil {
			failed = max(failed, failedRun(min(*code, maxExitStatus)))
		}
		if o.Value.OutputOpen {
			a.warnings.add(o.Host.Name, []string{"the command exited while something that it started still held its output: more may have followed"})
		}
	}
	v.finish()
	a.warnings.report(a.screen)
	if len(a.hosts) > 1 && (!a.json || a.screen.err.terminal) {
		a.screen.printErr(summarize(a.screen.err, summary, time.Since(v.progress.start)))
	}
	if !summary.OK() {
		return failed
	}
	return nil
}

func (a *app) runTask(ctx context.Context, v *view, h inventory.Host, do task) (report, error) {
	// Only the warnings matter: the dial reports the error.
	warnings := make(chan []string, 1)
	go func() {
		var s sshtransport.Settings
		if a.sshProgram == "" { // which honours its own settings
			s, _ = a.resolve(ctx, h)
		}
		warnings <- s.Warnings
	}()

	t := v.begin(h)
	defer v.end(t)
	r, err := a.locked(do)(ctx, t)
	r.streamed = t.streamed
	a.warnings.add(h.Name, withoutSystemWarnings(<-warnings, err))
	return r, err
}

func (a *app) openJournal() (*runner.Journal, error) {
	work := fmt.Sprintf("%q become=%v %q", a.journalKey, a.become, a.becomeUser)
	if a.extraVars != nil {
		work += fmt.Sprintf(" %q", a.extraVars)
	}
	journal, err := runner.OpenJournal(a.journal, work)
	if err != nil || !a.rerun {
		return journal, err
	}
	if err := journal.Forget(a.hosts...); err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	return journal, nil
}
