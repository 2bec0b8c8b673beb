package temporalrunner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"

	"github.com/inhaul/inhaul/transport"
)

// minHomeLimit is the least that a workflow task may wait. Temporal first offers it to
// the worker that ran the last one, for 5 seconds, even if that worker is dead.
const minHomeLimit = 10 * time.Second

// noWorker says that a task queue has had no worker for the launch limit.
func noWorker(queue string, limit time.Duration) string {
	return fmt.Sprintf("no worker on the task queue %s within %v", queue, limit)
}

// watchHome returns nil once ctx ends, or an error once the home zone has had no worker
// for the launch limit. The workflow cannot see that by itself, because it is not running.
// So watchHome leaves it a signal, after which it begins no further host.
func (h *Handle) watchHome(ctx context.Context) error {
	limit, ok := h.launchLimit(ctx)
	if !ok {
		return nil
	}
	queue, stalled := h.awaitStall(ctx, max(limit, minHomeLimit))
	if !stalled {
		return nil
	}
	cause := errors.New("the home zone has had " + noWorker(queue, limit))
	if err := h.client.SignalWorkflow(ctx, h.id, "", homeLostSignal, nil); err != nil {
		cause = fmt.Errorf("%w, and the run could not be halted: %w", cause, err)
	}
	return &transport.Error{Kind: transport.ErrTimeout, Effect: transport.Unknown, Limit: limit, Option: launchOption, Err: cause}
}

// launchLimit returns the run's Work.LaunchTimeout. It reports false if ctx ends, or if
// the run's starter did not record the limit.
func (h *Handle) launchLimit(ctx context.Context) (limit time.Duration, ok bool) {
	for sleep(ctx, time.Second) {
		if about, err := h.client.DescribeWorkflow(ctx, h.id, ""); err == nil {
			err = about.GetMemoValue(launchMemo, &limit)
			return limit, err == nil
		}
	}
	return 0, false
}

// awaitStall waits until one workflow task has gone without a worker for limit, and
// returns its task queue. It reports false if ctx ends first. It counts only the time
// between two answers in a row, so that an outage of Temporal is not blamed on the workers.
// A call that fails keeps the count, or a server that fails now and then would hide a stall.
func (h *Handle) awaitStall(ctx context.Context, limit time.Duration) (queue string, stalled bool) {
	var scheduled, lastAnswer time.Time
	var waited time.Duration
	for interval := min(limit/10, 15*time.Second); sleep(ctx, interval); {
		asked := time.Now()
		call, cancel := context.WithTimeout(ctx, minHomeLimit/2)
		described, err := h.client.DescribeWorkflow(call, h.id, "")
		cancel()
		if err != nil {
			lastAnswer = time.Time{}
			continue
		}
		about := described.RawResponse
		task := about.GetPendingWorkflowTask()
		switch {
		case task.GetState() != enums.PENDING_WORKFLOW_TASK_STATE_SCHEDULED:
			scheduled = time.Time{}
		case !task.GetScheduledTime().AsTime().Equal(scheduled):
			scheduled, waited = task.GetScheduledTime().AsTime(), 0
		case lastAnswer.IsZero():
		case waited+asked.Sub(lastAnswer) >= limit:
			return about.GetExecutionConfig().GetTaskQueue().GetName(), true
		default:
			waited += time.Since(lastAnswer)
		}
		lastAnswer = time.Now()
	}
	return "", false
}

// sleep reports whether d has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
