package temporalrunner

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

const (
	// lastCallLimit bounds the calls that Start still makes once its time is up.
	lastCallLimit = 5 * time.Second
	// taskTimeout is how long a worker may take over a workflow task.
	taskTimeout = 10 * time.Second
)

// A Request asks for a run.
type Request struct {
	// ID is the workflow's id, for [Attach]. One that Temporal still remembers gives
	// [transport.ErrConflict], so a starter that is retried starts nothing twice. The
	// default is random.
	ID string

	// Inventory and Pattern, as in [inventory.Inventory.Select], are required. Only the
	// hosts' names, zones and identities are sent, so the inventory needs no credentials.
	Inventory *inventory.Inventory
	Pattern   string

	// ZoneVar is the variable that names each host's zone. Or ZoneGroups lists groups
	// that are zones, of which a host may be in one. A host with neither is in the
	// zone with no name.
	ZoneVar    string
	ZoneGroups []string
	// HomeZone is the zone whose workers run the workflow itself. While it has none,
	// the run stands still: see [Handle.Wait]. The default is the zone with no name.
	HomeZone string

	Work Work
}

// Start starts a run, and returns once a worker has taken it up. The run outlives ctx
// and this program.
//
// A term of the pattern that names nothing, an empty selection and a request too large
// for Temporal are errors of kind [transport.ErrConfig]. If no worker of the home zone
// answers within [Work].LaunchTimeout, or ctx ends first, the run is canceled. A worker that
// Temporal has handed the run to by then has 30 seconds more.
func Start(ctx context.Context, c client.Client, req Request) (*Handle, error) {
	p, err := req.plan()
	if err == nil && c == nil {
		err = errors.New("the Temporal client is nil")
	}
	if err != nil {
		return nil, configError("start", err)
	}
	return start(ctx, c, cmp.Or(req.ID, "inhaul-"+rand.Text()), req.HomeZone, p)
}

func start(ctx context.Context, c client.Client, id, home string, p plan) (*Handle, error) {
	limit := p.Spec.Timeout + maxLosses*(p.Spec.Launch+p.Spec.LostAfter) + stopAllowance
	_, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                       id,
		TaskQueue:                TaskQueue(home),
		WorkflowExecutionTimeout: limit,
		WorkflowRunTimeout:       limit,
		WorkflowTaskTimeout:      taskTimeout,
		WorkflowIDReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		Memo:                     map[string]any{launchMemo: p.Spec.Launch},

		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, workflowName, state{Plan: p})
	if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
		return nil, &transport.Error{Op: "start", Kind: transport.ErrConflict, Effect: transport.NotStarted, Err: fmt.Errorf("there is a run %q already; attach to it", id)}
	} else if err != nil {
		return nil, fmt.Errorf("starting the run %q: %w", id, err)
	}

	h := Attach(c, id)
	if h.awaitFirstTask(ctx, p.Spec.Launch) {
		return h, nil
	}
	e := transport.Interrupted(ctx, transport.PhaseQueue, transport.Unknown)
	if ctx.Err() == nil {
		e.Kind, e.Limit, e.Option = transport.ErrTimeout, p.Spec.Launch, launchOption
		e.Err = errors.New(noWorker(TaskQueue(home), e.Limit))
	}
	// Left alone, the run would begin whenever a worker came.
	after, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCallLimit)
	defer cancel()
	if err := h.Cancel(after); err != nil {
		e.Err = fmt.Errorf("%w; %w", e.Err, err)
	} else if got, err := h.firstTask(after); err == nil && got != taskDone {
		e.Effect = transport.NotStarted
	}
	e.Op = "start " + id
	return nil, e
}

// awaitFirstTask waits until a worker has run the workflow's first task. It checks once more
// when limit has passed, so that it never misses a worker that came in time.
func (h *Handle) awaitFirstTask(ctx context.Context, limit time.Duration) bool {
	got := h.pollFirstTask(ctx, limit)
	if got == taskTaken {
		// There is a worker. A busy server can lose the task on its way there, and offers
		// it again only after taskTimeout.
		got = h.pollFirstTask(ctx, 3*taskTimeout)
	}
	return got == taskDone
}

// pollFirstTask returns the state of the first task once it is done, or limit has passed.
func (h *Handle) pollFirstTask(ctx context.Context, limit time.Duration) (got taskState) {
	deadline := time.Now().Add(limit)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(lastCallLimit))
	defer cancel()
	for wait := 20 * time.Millisecond; sleep(ctx, min(wait, time.Until(deadline))); wait = min(2*wait, time.Second) {
		last := !time.Now().Before(deadline)
		now, _ := h.firstTask(ctx)
		got = max(got, now)
		if got == taskDone || last {
			break
		}
	}
	return got
}

// A taskState is how far a workflow's first task has come.
type taskState int

const (
	taskWaiting taskState = iota
	taskTaken             // Temporal has handed it to a worker; the workflow has done nothing yet
	taskDone
)

func (h *Handle) firstTask(ctx context.Context) (got taskState, _ error) {
	events := h.client.GetWorkflowHistory(ctx, h.id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		e, err := events.Next()
		switch {
		case err != nil:
			return got, err
		case e.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED || e.GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId() != "":
			return taskDone, nil
		case e.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_STARTED:
			got = taskTaken
		}
	}
	return got, nil
}

func (req Request) plan() (plan, error) {
	hosts, err := req.hosts()
	if err = cmp.Or(err, checkName("id", req.ID), checkName("home zone", req.HomeZone)); err != nil {
		return plan{}, err
	}
	targets := make([]target, len(hosts))
	for i, host := range hosts {
		zone, err := req.zone(host)
		if err != nil {
			return plan{}, fmt.Errorf("the zone of %s: %w", host.Name, err)
		}
		targets[i] = target{name: host.Name, zone: zone, identity: host.Identity}
	}
	if req.ZoneVar != "" && !slices.ContainsFunc(targets, func(t target) bool { return t.zone != "" }) {
		return plan{}, fmt.Errorf("none of the hosts has the variable %q (Request.ZoneVar)", req.ZoneVar)
	}
	return newPlan(req.Work, targets)
}

func (req Request) hosts() ([]inventory.Host, error) {
	switch {
	case req.Inventory == nil:
		return nil, errors.New("Request.Inventory is nil")
	case strings.TrimSpace(req.Pattern) == "":
		return nil, errors.New(`Request.Pattern is empty; "all" selects every host`)
	case req.ZoneVar != "" && len(req.ZoneGroups) > 0:
		return nil, errors.New("set only one of Request.ZoneVar and Request.ZoneGroups")
	}
	for _, group := range req.ZoneGroups {
		if !slices.Contains(req.Inventory.Groups(), group) {
			return nil, fmt.Errorf("the inventory has no group %q (Request.ZoneGroups)", group)
		}
	}
	hosts, err := req.Inventory.Select(req.Pattern)
	if err != nil {
		return nil, err
	}
	if unknown := req.Inventory.Unmatched(req.Pattern); len(unknown) > 0 {
		return nil, fmt.Errorf("the inventory has no host or group %q", unknown[0])
	}
	if len(hosts) == 0 {
		return nil, fmt.Errorf("the pattern %q selects no host", req.Pattern)
	}
	return hosts, nil
}

func (req Request) zone(host inventory.Host) (string, error) {
	if req.ZoneVar == "" {
		in := slices.DeleteFunc(slices.Clone(host.Groups()), func(g string) bool { return !slices.Contains(req.ZoneGroups, g) })
		if len(in) > 1 {
			return "", fmt.Errorf("it is in both %s and %s", in[0], in[1])
		}
		return strings.Join(in, ""), nil
	}
	value, err := host.Var(req.ZoneVar)
	if err != nil {
		if _, set := host.Vars()[req.ZoneVar]; !set && errors.Is(err, inventory.ErrUndefined) {
			return "", nil
		}
		return "", err
	}
	switch value.(type) {
	case string, json.Number:
		return fmt.Sprint(value), nil
	}
	return "", fmt.Errorf("the variable %s is a secret, or is not text", req.ZoneVar)
}
