package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/runner/temporalrunner"
)

var errHostsFailed = errors.New("not every host succeeded")

// start runs a command across the fleet and prints the results. If ctx ends, it cancels the run.
func start(ctx context.Context, args []string, out io.Writer) error {
	var c common
	flags := c.flags("start")
	pattern := flags.String("l", "all", "the `pattern` of hosts")
	home := flags.String("home", "", "the `zone` whose workers run the workflow")
	launch := flags.Duration("launch-timeout", time.Minute, "how long a zone may have no worker")
	if err := flags.Parse(args); err != nil {
		return err
	}
	temporal, inv, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer temporal.Close()

	run, err := temporalrunner.Start(ctx, temporal, temporalrunner.Request{
		Inventory: inv, Pattern: *pattern, ZoneVar: "zone", HomeZone: *home,
		Work: temporalrunner.Work{
			Command:       runner.Shell(strings.Join(flags.Args(), " ")),
			EnvVars:       map[string]string{"ZONE": "zone"},
			LaunchTimeout: *launch,
		},
	})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "started", run.ID())
	if !follow(ctx, run, out) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), *launch+2*time.Minute)
		defer cancel()
		if err := run.Cancel(ctx); err != nil {
			return err
		}
	}

	var failed error
	for res, err := range run.Results(ctx, temporalrunner.DirSink(c.results)) {
		switch {
		case err != nil:
			return err
		case res.Err != nil:
			fmt.Fprintln(out, res.Err)
			failed = errHostsFailed
		default:
			fmt.Fprintf(out, "%s: %s\n", res.Host, runner.Printable(strings.TrimSpace(string(res.Stdout))))
		}
	}
	return failed
}

// follow prints the run's progress, and reports whether it ended before ctx did.
func follow(ctx context.Context, run *temporalrunner.Handle, out io.Writer) bool {
	var last temporalrunner.Progress
	for !last.Done {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(time.Second):
		}
		// The run goes on while Temporal or a worker is being restarted.
		if p, err := run.Progress(ctx); err != nil {
			fmt.Fprintln(out, err)
		} else if p != last {
			last = p
			fmt.Fprintf(out, "of %d hosts, %d have succeeded and %d failed\n", p.Hosts, p.Succeeded, p.Failed)
		}
	}
	return true
}
