package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A jobTask is what one of job's verbs does to one host's job.
type jobTask func(context.Context, *hostRun, *runner.JobHandle) (report, error)

// eachJob does a task to the job that --id names, on every host.
func (a *app) eachJob(ctx context.Context, do jobTask, opts ...runner.EachOption) error {
	if a.id == "" {
		return errors.New("a job needs --id")
	}
	if err := (transport.JobRequest{Verb: transport.JobRead, ID: a.id}).Validate(); err != nil {
		return fmt.Errorf("--id: %w", err)
	}
	a.journalKey = append(a.journalKey, a.id, a.jobDir)
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		return do(ctx, t, runner.Job(a.client, t.host, a.id, runner.WithJobDir(remotePath(a.jobDir))))
	}, opts...)
}

// withinTimeout makes --timeout bound a call about a job, and not the job.
func (a *app) withinTimeout() runner.EachOption { return runner.WithHostTimeout(a.limits.Command) }

func (a *app) jobStart(ctx context.Context, words []string) error {
	cmd, in, err := a.shellCommand(ctx, words)
	if err != nil {
		return err
	}
	defer in.close()
	commandFor := a.expander(cmd)
	return a.eachJob(ctx, func(ctx context.Context, t *hostRun, job *runner.JobHandle) (report, error) {
		cmd, err := commandFor(t.host)
		if err != nil {
			return report{}, err
		}
		cmd.Stdin = in.reader()
		st, err := job.Start(ctx, cmd)
		r := describedJob(st)
		if st.EndsAtLogout {
			a.warnings.add(t.host.Name, []string{"logind will kill the job at logout: run loginctl enable-linger there, or become root"})
		}
		if st.Created {
			r.Note = "started, " + r.Note
		} else if err == nil {
			r.Note = "found, " + r.Note
		}
		return r, err
	})
}

func (a *app) jobStatus(ctx context.Context, _ []string) error {
	return a.eachJob(ctx, func(ctx context.Context, _ *hostRun, job *runner.JobHandle) (report, error) {
		st, err := job.Status(ctx)
		return describedJob(st), err
	}, a.withinTimeout())
}

func (a *app) jobWait(ctx context.Context, _ []string) error {
	return a.eachJob(ctx, func(ctx context.Context, t *hostRun, job *runner.JobHandle) (report, error) {
		if stdout, stderr := t.streams(); stdout != nil {
			st, err := job.Follow(ctx, &runner.JobOutput{Stdout: stdout, Stderr: stderr})
			return jobReport(st), err
		}
		res, err := job.Wait(ctx)
		r := jobReport(res.Status)
		r.Stdout, r.Stderr, r.Truncated = res.Stdout, res.Stderr, res.Truncated
		return r, err
	}, a.withinTimeout())
}

func (a *app) jobLogs(ctx context.Context, words []string) error {
	if a.follow {
		return a.jobWait(ctx, words)
	}
	return a.eachJob(ctx, func(ctx context.Context, t *hostRun, job *runner.JobHandle) (report, error) {
		if stdout, stderr := t.streams(); stdout != nil {
			st, err := job.Output(ctx, &runner.JobOutput{Stdout: stdout, Stderr: stderr})
			return jobReport(st), err
		}
		// What is held in memory is the end of the log, up to the capture limit.
		st, err := job.Status(ctx)
		if err != nil {
			return jobReport(st), err
		}
		keep := int64(a.limits.Or(runner.Limits{}).Capture)
		from := transport.JobOffset{Stdout: max(0, st.Size.Stdout-keep), Stderr: max(0, st.Size.Stderr-keep)}
		var stdout, stderr bytes.Buffer
		st, err = job.Output(ctx, &runner.JobOutput{Stdout: &stdout, Stderr: &stderr, Offset: from})
		r := jobReport(st)
		r.Stdout, r.Stderr, r.Truncated = stdout.Bytes(), stderr.Bytes(), st.Truncated || from != transport.JobOffset{}
		return r, err
	}, a.withinTimeout())
}

func (a *app) jobStop(ctx context.Context, _ []string) error {
	return a.eachJob(ctx, func(ctx context.Context, t *hostRun, job *runner.JobHandle) (report, error) {
		st, err := job.Stop(ctx)
		if err == nil && st.Effect == transport.Survivors {
			err = &transport.Error{
				Host: t.host.Name, Op: "job stop", Kind: transport.ErrCanceled, Phase: transport.PhaseCommand,
				Effect: st.Effect, Survivors: st.Survivors, Err: errors.New("the job has not wholly ended"),
			}
		}
		return describedJob(st), err
	}, a.withinTimeout())
}

func (a *app) jobRemove(ctx context.Context, _ []string) error {
	return a.eachJob(ctx, func(ctx context.Context, _ *hostRun, job *runner.JobHandle) (report, error) {
		if err := job.Remove(ctx); err != nil {
			return report{}, err
		}
		return report{Note: "removed", extras: extras{State: transport.JobAbsent}}, nil
	}, a.withinTimeout())
}

func (a *app) jobList(ctx context.Context, _ []string) error {
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		jobs, err := runner.ListJobs(ctx, a.client, t.host, runner.WithJobDir(remotePath(a.jobDir)))
		if err != nil {
			return report{}, err
		}
		r := report{Note: "no jobs", extras: extras{Jobs: append([]runner.JobStatus{}, jobs...)}}
		var lines []string
		for _, st := range jobs {
			lines = append(lines, oneLine(st.ID)+": "+describedJob(st).Note)
		}
		if lines != nil {
			r.Note = strings.Join(lines, "\n")
		}
		return r, nil
	}, a.withinTimeout())
}

func jobReport(st runner.JobStatus) report {
	if st.State == "" { // the host has not said
		return report{}
	}
	r := reportOf(runner.Result{ExitCode: st.ExitCode, Truncated: st.Truncated, OutputOpen: st.OutputOpen})
	r.State, r.Job = st.State, &st
	return r
}

// describedJob is jobReport, with a note that leaves out times, so that equal states fold.
func describedJob(st runner.JobStatus) report {
	r := jobReport(st)
	r.Note, r.Truncated = string(st.State), false
	switch {
	case st.State == transport.JobExited:
		r.Note += fmt.Sprint(" with status ", st.ExitCode)
	case st.Idle:
		r.Note += fmt.Sprint(" after no output for ", st.Limit)
	case st.Limit > 0:
		r.Note += fmt.Sprint(" after ", st.Limit)
	case st.Reason != "":
		r.Note += ": " + st.Reason
	}
	if st.Diagnosis != nil {
		r.Note += "; " + st.Diagnosis.Detail
	}
	if st.LogFailed {
		r.Note += "; the host could not store all of the output"
	}
	return r
}
