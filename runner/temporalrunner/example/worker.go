package main

import (
	"context"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/runner/temporalrunner"
)

// work serves one zone until ctx ends. Its jobs run on, for the next worker.
func work(ctx context.Context, args []string) error {
	var c common
	flags := c.flags("worker")
	zone := flags.String("zone", "", "the `zone` to serve")
	jobs := flags.String("jobs", "", "the `directory` of job records on the hosts (default ~/.inhaul/jobs/MACHINE)")
	if err := flags.Parse(args); err != nil {
		return err
	}
	temporal, inv, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer temporal.Close()
	r, err := runner.New()
	if err != nil {
		return err
	}
	defer r.Close()

	w := worker.New(temporal, temporalrunner.TaskQueue(*zone), worker.Options{
		WorkerStopTimeout:                  15 * time.Second, // to hand its hosts over
		MaxConcurrentActivityExecutionSize: 20,               // shards, of 50 hosts at a time
	})
	err = temporalrunner.Register(w, temporalrunner.Config{
		Runner:     r,
		Inventory:  inv,
		Sink:       temporalrunner.DirSink(c.results),
		JobOptions: []runner.JobOption{runner.WithJobDir(*jobs)},
	})
	if err != nil {
		return err
	}
	if err := w.Start(); err != nil {
		return err
	}
	<-ctx.Done()
	w.Stop()
	return nil
}
