package temporalrunner

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/inhaul/inhaul/internal/fleet/waves"
	"github.com/inhaul/inhaul/transport"
)

// A dispatcher is workflow code that hands a run's hosts to workers. Every host that
// has no outcome is in a later wave, in its zone's queue, or held by one active shard.
//
// A change to the commands that it issues breaks runs under way: guard it with
// [workflow.GetVersion]. The histories in testdata check that.
type dispatcher struct {
	*hostTable
	ctx     workflow.Context // outlives a cancel, so that jobs can be stopped
	zones   []*zone
	active  []*activeShard
	number  int  // of the last shard
	changed bool // something has happened since run's last pass

	wakePending bool      // a timer will set changed
	sentAt      time.Time // the time of the workflow task that sentBytes counts for
	sentBytes   int
}

func newDispatcher(ctx workflow.Context, s state) (*dispatcher, error) {
	t, err := unpack(s)
	if err != nil {
		return nil, err
	}
	if t.Key == "" {
		// A workflow's id can be used again, and a job's record may outlast that.
		newKey := func(ctx workflow.Context) any {
			return workflow.GetInfo(ctx).WorkflowExecution.ID + "@" + rand.Text()[:12]
		}
		if err := workflow.SideEffect(ctx, newKey).Get(&t.Key); err != nil {
			return nil, err
		}
		t.Deadline = workflow.Now(ctx).Add(t.Plan.Spec.Timeout)
	}
	d := &dispatcher{hostTable: t}
	for i, name := range t.Plan.Zones {
		d.zones = append(d.zones, &zone{name: name, workerStatus: &t.Workers[i]})
	}
	for i, e := range t.entries {
		if z := d.zone(i); e.flags&needsCleanup != 0 {
			z.cleanup = append(z.cleanup, i)
		}
	}
	return d, nil
}

func (d *dispatcher) zone(host int) *zone { return d.zones[d.zoneOf[host]] }

// run returns true once the run has ended, or false once the history is full and no
// shard is active. Jobs run on without a worker, so it does not wait for them in that case.
func (d *dispatcher) run(caller workflow.Context, full func() bool) bool {
	var release workflow.CancelFunc
	d.ctx, release = workflow.NewDisconnectedContext(caller)
	defer release()
	workflow.Go(d.ctx, d.listen)
	d.after(d.Deadline.Sub(workflow.Now(d.ctx)), func() {})

	canceled := func() bool { return caller.Err() != nil && d.Mode != modeStop }
	homeLost := workflow.GetSignalChannel(d.ctx, homeLostSignal)
	stalled := func() bool { return homeLost.Len() > 0 && d.Mode == modeRun }
	for {
		d.changed = false
		if stalled() {
			limit, queue := d.Plan.Spec.Launch, workflow.GetInfo(d.ctx).TaskQueueName
			d.halt(modeFinish, unstarted(transport.ErrTimeout, "the home zone had "+noWorker(queue, limit), limit, launchOption))
		}
		if canceled() {
			d.halt(modeStop, unstarted(transport.ErrCanceled, "the run was canceled", 0, ""))
		} else if limit := d.Plan.Spec.Timeout; d.Mode != modeStop && !workflow.Now(d.ctx).Before(d.Deadline) {
			d.halt(modeStop, unstarted(transport.ErrTimeout, fmt.Sprint("the run did not end within ", limit), limit, "Work.Timeout"))
		}
		d.advance()
		switch {
		case len(d.active) == 0 && d.allSettled() && !slices.ContainsFunc(d.zones, func(z *zone) bool { return len(z.cleanup) > 0 }):
			return true
		case !full():
			d.launch()
		case len(d.active) == 0:
			return false
		default:
			for _, sh := range d.active {
				sh.cancel()
			}
		}
		_ = workflow.Await(d.ctx, func() bool { return d.changed || canceled() || stalled() }) // d.ctx ends only on return
	}
}

func (d *dispatcher) allSettled() bool { return d.settledHosts() == len(d.entries) }

// after calls f, and wakes run, once wait has passed.
func (d *dispatcher) after(wait time.Duration, f func()) {
	workflow.Go(d.ctx, func(ctx workflow.Context) {
		if workflow.Sleep(ctx, max(wait, 0)) == nil {
			f()
			d.changed = true
		}
	})
}

// listen applies the reports that workers send while their shards run.
func (d *dispatcher) listen(ctx workflow.Context) {
	events := workflow.NewSelector(ctx).AddReceive(ctx.Done(), func(workflow.ReceiveChannel, bool) {})
	events.AddReceive(workflow.GetSignalChannel(ctx, signalPrefix+d.Key), func(c workflow.ReceiveChannel, _ bool) {
		var r report
		if !c.ReceiveAsync(&r) {
			return
		}
		if i := slices.IndexFunc(d.active, func(sh *activeShard) bool { return sh.number == r.Number }); i >= 0 {
			d.active[i].reported = true
			*d.active[i].zone.workerStatus = workerStatus{}
			d.apply(d.active[i], r)
			d.changed = true
		}
	})
	for ctx.Err() == nil {
		events.Select(ctx)
	}
}

// advance settles the hosts that need no worker, and opens the next wave once
// the last has ended.
func (d *dispatcher) advance() {
	for {
		for _, z := range d.zones {
			if z.Missing && z.active == 0 {
				d.failZone(z)
			}
		}
		if err := waves.Exceeded(d.progress.Failed, d.Plan.Spec.MaxFailures); err != nil && d.Mode == modeRun {
			d.halt(modeFinish, unstarted(transport.ErrSkipped, "skipped: "+err.Error(), 0, "Work.MaxFailures"))
		}
		wave := d.progress.Wave
		if wave == len(d.spans) || wave > 0 && d.settledHosts() < d.spans[wave-1].End {
			return
		}
		d.progress.Wave++
		for i := d.spans[wave].Start; i < d.spans[wave].End; i++ {
			if d.entries[i].stage != settled {
				d.enqueue(i)
			}
		}
	}
}

// halt lets no further host begin, and cancels the shards that were sent in the earlier mode.
func (d *dispatcher) halt(m mode, o outcome) {
	d.Mode, d.Halt = m, o
	for _, z := range d.zones {
		for _, i := range z.take(z.queued()) {
			d.enqueue(i)
		}
	}
	for _, sh := range d.active {
		if sh.mode != modeCleanup {
			sh.cancel()
		}
	}
}

// enqueue queues host i for a shard. If the run has halted before i began, it settles i instead.
func (d *dispatcher) enqueue(i int) {
	switch z, stage := d.zone(i), d.entries[i].stage; {
	case stage == begun:
		z.begun = append(z.begun, i)
	case stage == inDoubt:
		z.inDoubt = append(z.inDoubt, i)
	case d.Mode != modeRun:
		d.settle(i, d.Halt)
	case len(z.fresh) > 0 && i < z.fresh[len(z.fresh)-1]:
		z.returned = append(z.returned, i)
	default:
		z.fresh = append(z.fresh, i)
	}
}

// failZone settles the waiting hosts of a zone that has no worker.
func (d *dispatcher) failZone(z *zone) {
	limit := d.Plan.Spec.Launch
	reason := noWorker(TaskQueue(z.name), limit)
	for _, i := range z.take(z.queued()) {
		if d.entries[i].stage == fresh {
			d.settle(i, unstarted(transport.ErrTimeout, reason, limit, launchOption))
		} else {
			d.settle(i, abandoned(d.Plan.Spec.phase(), "its worker has gone, and there was "+reason, limit, launchOption))
		}
	}
	for _, i := range z.cleanup {
		d.entries[i].flags &^= needsCleanup
	}
	z.cleanup = nil
}
