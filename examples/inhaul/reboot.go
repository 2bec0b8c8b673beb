package main

import (
	"context"

	"github.com/inhaul/inhaul/runner"
)

func (a *app) reboot(ctx context.Context, _ []string) error {
	opts := []runner.RebootOption{runner.WithRebootTimeout(a.limits.Command)}
	if a.rebootCommand != "" {
		opts = append(opts, runner.WithRebootCommand(runner.Shell(a.rebootCommand)))
	}
	if a.rebootCheck != "" {
		opts = append(opts, runner.WithRebootCheck(runner.Shell(a.rebootCheck)))
	}
	a.journalKey = append(a.journalKey, a.rebootCommand)
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		took, err := runner.Reboot(ctx, a.client, t.host, opts...)
		if err != nil {
			return report{}, err
		}
		return report{Note: "back after " + brief(took)}, nil
	})
}
