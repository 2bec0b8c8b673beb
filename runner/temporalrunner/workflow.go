package temporalrunner

import (
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/inhaul/inhaul/transport"
)

// fleetWorkflow is the workflow that Start starts.
func fleetWorkflow(ctx workflow.Context, s state) (state, error) {
	d, err := newDispatcher(ctx, s)
	if err != nil {
		return state{}, temporal.NewNonRetryableApplicationError(err.Error(), string(transport.ErrConfig), nil)
	}
	if err := workflow.SetQueryHandler(ctx, progressQuery, func() (Progress, error) { return d.report(), nil }); err != nil {
		return state{}, err
	}
	info := workflow.GetInfo(ctx)
	done := d.run(ctx, func() bool {
		return info.GetCurrentHistoryLength() >= s.Plan.Events || info.GetCurrentHistorySize() >= bytesPerHistory
	})
	switch {
	case !done:
		return state{}, workflow.NewContinueAsNewError(ctx, workflowName, d.pack())
	case ctx.Err() != nil:
		return state{}, temporal.NewCanceledError(d.pack())
	}
	return d.pack(), nil
}

// Execute does work on the named hosts of a zone from a workflow of your own, with the
// activities that [Register] has put on the zone's workers. It returns a [Result] for
// each host, in their order. They are Brief: an activity of yours can fetch the rest
// from the [Sink].
//
// If ctx is canceled, it stops the jobs and returns the results with ctx's error. Bad
// input is an error of kind [transport.ErrConfig]. A host's failure is no error.
//
// Its events go in your workflow's history, up to about ten a host when commands end
// at different times. For thousands of hosts, use [Start].
func Execute(ctx workflow.Context, zone string, hosts []string, work Work) ([]Result, error) {
	targets := make([]target, len(hosts))
	for i, name := range hosts {
		targets[i] = target{name: name, zone: zone}
	}
	p, err := newPlan(work, targets)
	if err != nil {
		return nil, configError("execute", err)
	}
	d, err := newDispatcher(ctx, state{Plan: p})
	if err != nil {
		return nil, err
	}
	d.run(ctx, func() bool { return false })
	results := make([]Result, len(hosts))
	for i := range results {
		results[i] = d.result(i)
	}
	return results, ctx.Err()
}
