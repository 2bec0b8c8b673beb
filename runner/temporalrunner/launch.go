package temporalrunner

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

const (
	maxShards   = 400 // active at once, over all zones; Temporal allows 2,000 activities
	shardSlots  = 50  // hosts in flight in a shard, unless that would take too many shards
	shardRounds = 4   // a shard has up to so many hosts for each slot
	shardHosts  = 1000
	// signalsPerSecond is how many signals a run's full shards may send together. Temporal
	// fails a workflow task during which over 100 events arrive, and each fills the history.
	signalsPerSecond = 50
	// taskBytes is how much one workflow task sends. Temporal refuses 4 MB.
	taskBytes = 1 << 20
	// stopAllowance is how long past the run's deadline Temporal lets it stop its jobs,
	// besides the time to find workers.
	stopAllowance = 24 * time.Hour
)

// A workerStatus is what is known of a zone's workers. A report from one resets it.
type workerStatus struct {
	WaitingSince  time.Time `json:"asked,omitzero"`    // when the oldest shard without an answer was sent
	OutageExcused bool      `json:"excused,omitempty"` // the launch limit has run out once during an outage
	Missing       bool      `json:"gone,omitempty"`    // it has run out for good
}

// A zone is the hosts that wait for the workers of one task queue.
type zone struct {
	*workerStatus
	name string
	// The queue, in this order: a job that may be running takes a slot, watched or not.
	begun, inDoubt, returned, fresh []int

	cleanup  []int     // settled hosts whose records are to be removed
	active   int       // how many of its shards are
	narrowAt time.Time // when a shard with few slots was last sent
}

func (z *zone) queued() int { return len(z.begun) + len(z.inDoubt) + len(z.returned) + len(z.fresh) }

// take removes the first n hosts from the queue.
func (z *zone) take(n int) []int {
	hosts := make([]int, 0, n)
	for _, part := range []*[]int{&z.begun, &z.inDoubt, &z.returned, &z.fresh} {
		k := min(n-len(hosts), len(*part))
		hosts, *part = append(hosts, (*part)[:k]...), (*part)[k:]
	}
	return hosts
}

// launch sends out as many shards as there are free slots for.
func (d *dispatcher) launch() {
	now := workflow.Now(d.ctx)
	if !now.Equal(d.sentAt) {
		d.sentAt, d.sentBytes = now, 0
	}
	for _, z := range d.zones {
		for !z.Missing && z.active < maxShards/len(d.zones) {
			launched := d.launchHosts(z, now) || d.launchCleanup(z)
			if !launched {
				break
			}
			z.active++
		}
	}
}

// shardSize returns how many hosts a zone has in flight, and how many a full shard has.
func (d *dispatcher) shardSize() (concurrency, width int) {
	concurrency = min(d.Plan.Spec.Concurrency, len(d.entries))
	return concurrency, min(max(shardSlots, 2*concurrency*len(d.zones)/maxShards), shardHosts)
}

// reportInterval returns the time between a shard's signals that keeps to signalsPerSecond.
func (d *dispatcher) reportInterval() time.Duration {
	concurrency, width := d.shardSize()
	shards := len(d.zones) * ((concurrency + width - 1) / width)
	return time.Duration(shards) * time.Second / signalsPerSecond
}

// launchHosts sends out a shard of z's queue, and reports whether it could.
func (d *dispatcher) launchHosts(z *zone, now time.Time) bool {
	concurrency, width := d.shardSize()
	free, queued := concurrency, z.queued()
	for _, sh := range d.active {
		if sh.zone == z && sh.mode != modeCleanup {
			free -= min(sh.slots, sh.held)
		}
	}
	slots := min(free, queued, width)
	if slots <= 0 {
		return false
	}
	// Slots that come free one by one are gathered, or every host would get a shard.
	narrow := slots < min(queued, width/2, (concurrency+4)/5)
	if d.sentBytes >= taskBytes || narrow && now.Sub(z.narrowAt) < time.Second {
		d.wakeSoon()
		return false
	}
	if narrow {
		z.narrowAt = now
	}
	share := queued * slots / concurrency
	d.send(z, d.Mode, z.take(min(max(share, slots), slots*shardRounds, shardHosts)), slots)
	return true
}

// launchCleanup sends out a shard that removes records, once there are enough of them.
func (d *dispatcher) launchCleanup(z *zone) bool {
	cleaning := slices.ContainsFunc(d.active, func(sh *activeShard) bool { return sh.zone == z && sh.mode == modeCleanup })
	idle := z.active == 0 && z.queued() == 0 && d.progress.Wave == len(d.spans)
	if cleaning || len(z.cleanup) == 0 || len(z.cleanup) < shardHosts && !idle {
		return false
	}
	if d.sentBytes >= taskBytes {
		d.wakeSoon()
		return false
	}
	n := min(len(z.cleanup), shardHosts)
	d.send(z, modeCleanup, slices.Clone(z.cleanup[:n]), min(d.Plan.Spec.Concurrency, n))
	z.cleanup = z.cleanup[n:]
	return true
}

// wakeSoon wakes run in a second.
func (d *dispatcher) wakeSoon() {
	if !d.wakePending {
		d.wakePending = true
		d.after(time.Second, func() { d.wakePending = false })
	}
}

func (d *dispatcher) send(z *zone, m mode, hosts []int, slots int) {
	spec, now := d.Plan.Spec, workflow.Now(d.ctx)
	d.number++
	s := shard{
		Key: d.Key, Number: d.number, Zone: z.name, Mode: m, Halt: d.Halt, Command: spec.Command, Upload: spec.Upload,
		Slots: slots, Tolerate: -1, LostAfter: spec.LostAfter, ReportEvery: d.reportInterval(),
	}
	if m == modeRun && spec.MaxFailures >= 0 {
		s.Tolerate = spec.MaxFailures - d.progress.Failed
	} else if m == modeCleanup {
		s.Command = command{User: spec.Command.User}
	}
	stages := make([]byte, len(hosts))
	for k, i := range hosts {
		s.Hosts, stages[k] = append(s.Hosts, d.names[i]), byte(d.entries[i].stage)
		d.sentBytes += len(d.names[i]) + 4
		if d.identities != nil {
			s.Identities = append(s.Identities, d.identities[i])
			d.sentBytes += len(d.identities[i]) + 3
		}
	}
	s.Stages = string(stages)
	d.sentBytes += 2*len(s.Command.text()+s.Upload.text()) + 1024

	if z.WaitingSince.IsZero() {
		z.WaitingSince = now
	}
	// The zone's limit runs from the first shard that went unanswered.
	wait := max(z.WaitingSince.Add(spec.Launch).Sub(now), min(spec.Launch, 5*time.Second))
	work := max(d.Deadline.Sub(now), 0) + stopAllowance
	ctx, cancel := workflow.WithCancel(workflow.WithActivityOptions(d.ctx, workflow.ActivityOptions{
		TaskQueue:              TaskQueue(z.name),
		ScheduleToStartTimeout: wait,
		StartToCloseTimeout:    work,
		ScheduleToCloseTimeout: wait + work,
		HeartbeatTimeout:       spec.LostAfter,
		WaitForCancellation:    true,
		// The dispatcher tries again itself, since it has to know which hosts are in doubt.
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
		// Else the workflow's own worker would take every shard of its zone.
		DisableEagerExecution: true,
	}))
	sh := &activeShard{number: s.Number, zone: z, mode: m, hosts: hosts, held: len(hosts), slots: slots, sent: now, due: now.Add(wait), cancel: cancel}
	d.active = append(d.active, sh)
	future := workflow.ExecuteActivity(ctx, activityFor(d.Plan.Version), s)
	workflow.Go(d.ctx, func(ctx workflow.Context) {
		var r report
		err := future.Get(ctx, &r)
		d.shardEnded(sh, r, err)
	})
}
