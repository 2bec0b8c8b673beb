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
	// outage is how late a launch limit is noticed if Temporal itself has been away.
	outage = 15 * time.Second

	released = -1
)

// A flight is a shard that has gone out, as the workflow sees it.
type flight struct {
	number    int
	zone      *zone
	mode      mode
	hosts     []int // indexes in the ledger, or released
	held      int   // how many are not released
	slots     int
	heard     bool // a worker has it
	sent, due time.Time
	recall    workflow.CancelFunc // has the worker hand its hosts back; no job is stopped by it
}

func (f *flight) release(k int) {
	f.hosts[k] = released
	f.held--
}

// apply takes over the hosts that the worker is done with.
func (d *dispatcher) apply(f *flight, r report) {
	if len(r.Marks) != len(f.hosts) {
		return
	}
	verdicts := map[int]verdict{}
	for _, failure := range r.Failures {
		for _, k := range failure.Hosts {
			verdicts[k] = failure.Verdict
		}
	}
	for k, i := range f.hosts {
		m := mark(r.Marks[k])
		if i == released || m == waiting {
			continue
		}
		e := &d.entries[i]
		if m.final() {
			f.release(k)
		}
		switch {
		case f.mode == modeSweep && m == finished:
			e.flags &^= toSweep
		case f.mode == modeSweep:
			d.retry(f, i)
		case m == watching:
			e.stage = begun
		case m == returnedBegun:
			e.stage = begun
			d.enqueue(i)
		case m == returned:
			d.enqueue(i)
		case m == finished && e.flags&keepRecord == 0:
			e.flags |= toSweep
			f.zone.sweep = append(f.zone.sweep, i)
			d.settle(i, verdicts[k])
		case m == finishedUnsaved:
			e.flags |= unstored
			fallthrough
		case m == finished || m == finishedKeep:
			d.settle(i, verdicts[k])
		default:
			e.doubt()
			d.enqueue(i)
		}
	}
}

// doubt notes that a worker may have asked for the host's job, or may yet.
func (e *entry) doubt() {
	if e.stage == fresh || e.stage == inDoubt {
		e.stage, e.flags = inDoubt, e.flags|keepRecord
	}
}

// retry puts host i back where f had it from.
func (d *dispatcher) retry(f *flight, i int) {
	if f.mode == modeSweep {
		f.zone.sweep = append(f.zone.sweep, i)
	} else {
		d.enqueue(i)
	}
}

// land deals with the end of f's activity.
func (d *dispatcher) land(f *flight, r report, err error) {
	d.flights = slices.DeleteFunc(d.flights, func(other *flight) bool { return other == f })
	f.zone.flights--
	d.changed = true

	// The activity answers a recall with a report, so only one that never began is canceled.
	taken := f.heard || !temporal.IsCanceledError(err)
	timeout, timedOut := errors.AsType[*temporal.TimeoutError](err)
	switch {
	case err == nil:
		*f.zone.contact = contact{}
		d.apply(f, r)
	case timedOut && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START:
		taken = false
		d.unanswered(f)
	case timedOut && timeout.HasLastHeartbeatDetails() && timeout.LastHeartbeatDetails(&r) == nil:
		d.apply(f, r)
	}
	if taken && !f.zone.Asked.After(f.sent) {
		f.zone.Asked = time.Time{}
	}
	for _, i := range f.hosts {
		switch {
		case i == released:
		case taken:
			d.lose(f, i, err)
		default:
			d.retry(f, i)
		}
	}
}

// unanswered decides whether a shard that no worker took means that there is none.
func (d *dispatcher) unanswered(f *flight) {
	z := f.zone
	switch {
	case z.Asked.IsZero() || z.Asked.After(f.sent):
		// There has been word since.
	case slices.ContainsFunc(d.flights, func(other *flight) bool { return other.zone == z && other.heard }):
		z.Asked = time.Time{} // its workers are busy
	case !z.Excused && workflow.Now(d.ctx).Sub(f.due) > outage:
		z.Asked, z.Excused = time.Time{}, true
	default:
		z.Gone = true
	}
}

// lose deals with a host whose worker never said what became of it.
func (d *dispatcher) lose(f *flight, i int, err error) {
	e := &d.entries[i]
	e.doubt()
	e.losses++
	switch {
	case e.losses < maxLosses:
		d.retry(f, i)
	case f.mode == modeSweep:
		e.flags &^= toSweep
	default:
		why := "the worker's report left it out"
		if cause := errors.Unwrap(err); cause != nil {
			why = hosttext.Excerpt(cause.Error(), 200)
		}
		d.settle(i, abandoned(fmt.Sprintf("its shard failed %d times; last: %s", maxLosses, why), 0, ""))
	}
}
