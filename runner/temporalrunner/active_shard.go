package temporalrunner

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

const (
	// maxLosses is how many shards may fail with a host in them.
	maxLosses = 10
	// outageDelay is how late a launch limit has to fire for Temporal itself to have been down.
	outageDelay = 15 * time.Second

	released = -1
)

// An activeShard is a shard whose activity is scheduled or running, as the workflow sees it.
type activeShard struct {
	number    int
	zone      *zone
	mode      mode
	hosts     []int // indexes in the hostTable, or released
	held      int   // how many are not released
	slots     int
	reported  bool // a worker has signalled about it
	sent, due time.Time
	cancel    workflow.CancelFunc // makes the worker return its hosts; it stops no job
}

func (sh *activeShard) release(k int) {
	sh.hosts[k] = released
	sh.held--
}

// apply records what r says of sh's hosts, and releases those that the worker is done with.
func (d *dispatcher) apply(sh *activeShard, r report) {
	if len(r.Marks) != len(sh.hosts) {
		return
	}
	outcomes := map[int]outcome{}
	for _, failure := range r.Failures {
		for _, k := range failure.Hosts {
			outcomes[k] = failure.Outcome
		}
	}
	for k, i := range sh.hosts {
		m := mark(r.Marks[k])
		if i == released || m == waiting {
			continue
		}
		e := &d.entries[i]
		if m.final() {
			sh.release(k)
		}
		switch {
		case sh.mode == modeCleanup && m == finished:
			e.flags &^= needsCleanup
		case sh.mode == modeCleanup:
			d.retry(sh, i)
		case m == watching:
			e.stage = begun
		case m == returnedBegun:
			e.stage = begun
			d.enqueue(i)
		case m == returned:
			d.enqueue(i)
		case m == finished && e.flags&keepRecord == 0:
			e.flags |= needsCleanup
			sh.zone.cleanup = append(sh.zone.cleanup, i)
			d.settle(i, outcomes[k])
		case m == finishedUnsaved:
			e.flags |= unstored
			fallthrough
		case m == finished || m == finishedKeep:
			d.settle(i, outcomes[k])
		default:
			e.markInDoubt()
			d.enqueue(i)
		}
	}
}

// markInDoubt notes that a worker may have asked for the host's job, or may yet.
func (e *entry) markInDoubt() {
	if e.stage == fresh || e.stage == inDoubt {
		e.stage, e.flags = inDoubt, e.flags|keepRecord
	}
}

// retry puts host i back in the queue that sh took it from.
func (d *dispatcher) retry(sh *activeShard, i int) {
	if sh.mode == modeCleanup {
		sh.zone.cleanup = append(sh.zone.cleanup, i)
	} else {
		d.enqueue(i)
	}
}

// shardEnded records the result of sh's activity, and queues the hosts that it left.
func (d *dispatcher) shardEnded(sh *activeShard, r report, err error) {
	d.active = slices.DeleteFunc(d.active, func(other *activeShard) bool { return other == sh })
	sh.zone.active--
	d.changed = true

	// The activity answers a cancel with a report, so only one that never began ends as canceled.
	taken := sh.reported || !temporal.IsCanceledError(err)
	timeout, timedOut := errors.AsType[*temporal.TimeoutError](err)
	switch {
	case err == nil:
		*sh.zone.workerStatus = workerStatus{}
		d.apply(sh, r)
	case timedOut && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START:
		taken = false
		d.shardNotTaken(sh)
	case timedOut && timeout.HasLastHeartbeatDetails() && timeout.LastHeartbeatDetails(&r) == nil:
		d.apply(sh, r)
	}
	if taken && !sh.zone.WaitingSince.After(sh.sent) {
		sh.zone.WaitingSince = time.Time{}
	}
	for _, i := range sh.hosts {
		switch {
		case i == released:
		case taken:
			d.hostLost(sh, i, err)
		default:
			d.retry(sh, i)
		}
	}
}

// shardNotTaken decides, for a shard that no worker took, whether the zone's workers are missing.
func (d *dispatcher) shardNotTaken(sh *activeShard) {
	z := sh.zone
	switch {
	case z.WaitingSince.IsZero() || z.WaitingSince.After(sh.sent):
		// A worker has reported since sh was sent.
	case slices.ContainsFunc(d.active, func(other *activeShard) bool { return other.zone == z && other.reported }):
		z.WaitingSince = time.Time{} // its workers are busy
	case !z.OutageExcused && workflow.Now(d.ctx).Sub(sh.due) > outageDelay:
		z.WaitingSince, z.OutageExcused = time.Time{}, true
	default:
		z.Missing = true
	}
}

// hostLost retries a host whose worker never reported its end, up to maxLosses times.
func (d *dispatcher) hostLost(sh *activeShard, i int, err error) {
	e := &d.entries[i]
	e.markInDoubt()
	e.losses++
	switch {
	case e.losses < maxLosses:
		d.retry(sh, i)
	case sh.mode == modeCleanup:
		e.flags &^= needsCleanup
	default:
		why := "the worker's report left it out"
		if cause := errors.Unwrap(err); cause != nil {
			why = hosttext.Excerpt(cause.Error(), 200)
		}
		d.settle(i, abandoned(d.Plan.Spec.phase(), fmt.Sprintf("its shard failed %d times; last: %s", maxLosses, why), 0, ""))
	}
}
