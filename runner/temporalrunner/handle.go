package temporalrunner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/inhaul/inhaul/transport"
)

// A Handle names a run. It holds no state and is safe for concurrent use. A context
// bounds only the call that it is given to, and never ends the run.
type Handle struct {
	client client.Client
	id     string
}

// Attach returns a handle for the run with this id, from any program, for as long as
// Temporal remembers it. It asks Temporal nothing.
func Attach(c client.Client, id string) *Handle { return &Handle{client: c, id: id} }

// ID returns the id of the run's workflow.
func (h *Handle) ID() string { return h.id }

// Progress says how far the run is. Until the run has ended, it takes a worker of the
// home zone to answer.
func (h *Handle) Progress(ctx context.Context) (p Progress, err error) {
	about, err := h.client.DescribeWorkflow(ctx, h.id, "")
	if err != nil {
		return p, h.fail(ctx, "asking about", err)
	}
	status := about.Status
	if status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING && status != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		return h.Wait(ctx)
	}
	answer, err := h.client.QueryWorkflow(ctx, h.id, "", progressQuery)
	if err != nil {
		return p, h.fail(ctx, fmt.Sprintf("asking the workers of the task queue %s about", about.TaskQueueName), err)
	}
	return p, h.fail(ctx, "asking about", answer.Get(&p))
}

// Cancel has the run stop its jobs, by whichever workers their zones have, and begin
// no more. It returns once Temporal has the request; [Handle.Wait] returns once the
// jobs are dead. A run that has ended stays as it is.
func (h *Handle) Cancel(ctx context.Context) error {
	err := h.client.CancelWorkflow(ctx, h.id, "")
	if _, notRunning := errors.AsType[*serviceerror.NotFound](err); notRunning {
		_, err = h.client.DescribeWorkflow(ctx, h.id, "")
	}
	return h.fail(ctx, "canceling", err)
}

// Wait waits until every host has its result, and returns the counts. Hosts that
// failed are no error, and neither is a cancel.
//
// If it sees the home zone without a worker for [Work].LaunchTimeout, or for 10 seconds
// if that is longer, it halts the run and returns [transport.ErrTimeout]. No further host
// begins, and running jobs go on. Once the zone has a worker again, the run collects
// their results and ends, and another Wait returns as usual.
func (h *Handle) Wait(ctx context.Context) (Progress, error) {
	t, err := h.wait(ctx)
	if err != nil {
		return Progress{}, err
	}
	t.progress.Wave, t.progress.Done = t.progress.Waves, true
	return t.report(), nil
}

// Results waits as [Handle.Wait] does, and yields one result for each host, in their
// order. If the waiting fails, it yields only that error.
//
// The history says how each host ended, and sink adds the output and the message. Nil
// means [DirSink](""). What the sink lacks is yielded as Brief; so is what it fails to
// give, along with the error.
func (h *Handle) Results(ctx context.Context, sink Sink) iter.Seq2[Result, error] {
	if sink == nil {
		sink = DirSink("")
	}
	return func(yield func(Result, error) bool) {
		t, err := h.wait(ctx)
		if err != nil {
			yield(Result{}, err)
			return
		}
		for i := range t.entries {
			if !yield(complete(ctx, sink, t, i)) {
				return
			}
		}
	}
}

// complete returns host i's result, with what the sink has to add.
func complete(ctx context.Context, sink Sink, t *hostTable, i int) (Result, error) {
	brief := t.result(i)
	if o := t.Outcomes[t.entries[i].outcome]; o.Reason != "" && o.Effect == transport.NotStarted {
		return brief, nil
	}
	whole, err := Result{}, ctx.Err()
	if err == nil {
		whole, err = sink.Get(ctx, brief.Run, brief.Host)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return brief, nil
	case err != nil:
		return brief, fmt.Errorf("reading the result of %s from the sink: %w", brief.Host, err)
	case outcomeOf(whole) != outcomeOf(brief):
		// It is from a worker that was taken for dead. The history's outcome is the one that counted.
		return brief, nil
	}
	return whole, nil
}

func (h *Handle) wait(ctx context.Context) (*hostTable, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop(nil)
	watcher.Go(func() {
		if err := h.watchHome(ctx); err != nil {
			stop(err)
		}
	})

	var s state
	err := h.awaitEnd(ctx, &s)
	if canceled, ok := errors.AsType[*temporal.CanceledError](err); ok && canceled.HasDetails() {
		err = canceled.Details(&s)
	}
	if err != nil {
		return nil, h.fail(ctx, "waiting for", err)
	}
	t, err := unpack(s)
	if err == nil && t.settledHosts() != len(t.entries) {
		err = errors.New("it ended with hosts that have no result")
	}
	return t, h.fail(ctx, "reading", err)
}

// awaitEnd reads the workflow's last state into s. The SDK gives each of its long polls a
// deadline, which a busy server can miss. That ends the wait only if Temporal is not answering.
func (h *Handle) awaitEnd(ctx context.Context, s *state) error {
	for {
		err := h.client.GetWorkflow(ctx, h.id, "").Get(ctx, s)
		_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
		if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); ended || !late && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if _, down := h.client.DescribeWorkflow(ctx, h.id, ""); down != nil {
			return err
		}
	}
}

// fail explains err, by ctx's cause if that has ended: gRPC's errors do not match it.
func (h *Handle) fail(ctx context.Context, doing string, err error) error {
	if err == nil {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 50*time.Millisecond {
		<-ctx.Done() // the server has the deadline too, and may say so first
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("%s the run %q: %w", doing, h.id, err)
}
