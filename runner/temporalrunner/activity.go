package temporalrunner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

const (
	heartbeatInterval = time.Second
	// beginLimit is how long a shard goes on beginning hosts. It then returns the rest
	// to the workflow, so that none waits behind a stuck one.
	beginLimit = 5 * time.Second
	// callLimit bounds a call of the user's resolver or sink.
	callLimit = 30 * time.Second
)

// A shardRun is the state of one shard's activity, on its worker.
type shardRun struct {
	*activities
	shard
	stop    context.CancelFunc
	storing errgroup.Group // results on their way to the sink

	mu        sync.Mutex
	marks     []mark
	claimed   []bool
	failures  []failure
	failed    int
	confirmed time.Time // when Temporal last agreed that the shard is this worker's
}

// runShard is the activity. However it is interrupted, it leaves the jobs running and
// reports where each host stands: what to do about that is the workflow's to decide.
func (a *activities) runShard(ctx context.Context, sh shard) (report, error) {
	if sh.Identities == nil {
		sh.Identities = make([]string, len(sh.Hosts))
	}
	if len(sh.Stages) != len(sh.Hosts) || len(sh.Identities) != len(sh.Hosts) || sh.Slots < 1 || sh.LostAfter < time.Second ||
		!slices.Contains([]mode{modeRun, modeFinish, modeStop, modeCleanup}, sh.Mode) {
		return report{}, fmt.Errorf("%s was given a shard that this worker does not understand", activityName)
	}
	work, stop := context.WithCancel(ctx)
	s := &shardRun{
		activities: a, shard: sh, stop: stop, confirmed: time.Now(),
		marks: slices.Repeat([]mark{waiting}, len(sh.Hosts)), claimed: make([]bool, len(sh.Hosts)),
	}
	s.storing.SetLimit(sh.Slots)

	// Heartbeats go on while an interrupted activity winds down. Signals do not: its result follows.
	heartbeats, stopHeartbeats := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stopHeartbeats()
	defer stop()
	helpers.Go(func() { s.sendHeartbeats(heartbeats) })
	helpers.Go(func() { s.sendSignals(work) })
	helpers.Go(func() {
		select {
		case <-activity.GetWorkerStopChannel(ctx):
			stop()
		case <-heartbeats.Done():
		}
	})
	if sh.Mode != modeCleanup {
		defer time.AfterFunc(beginLimit, s.returnUnclaimed).Stop()
	}

	hosts, index := make([]inventory.Host, len(sh.Hosts)), make(map[string]int, len(sh.Hosts))
	for k, name := range sh.Hosts {
		hosts[k].Name, index[name] = name, k
	}
	runHost := func(ctx context.Context, h inventory.Host) (res *Result, _ error) {
		k := index[h.Name]
		claimed := s.claim(k)
		if claimed {
			res = s.runHost(ctx, k)
		}
		if res != nil {
			s.count(*res)
		}
		return res, nil
	}
	for o := range runner.Each(work, hosts, runHost, runner.WithConcurrency(sh.Slots)) {
		if o.Err != nil {
			s.hostAborted(work, o.Index, o.Err)
		} else if o.Value != nil {
			s.finish(work, o.Index, *o.Value)
		}
	}
	_ = s.storing.Wait()
	return s.report(), nil
}

// claim reserves host k, and reports whether it may still begin.
func (s *shardRun) claim(k int) bool {
	lost := s.stopIfLost()
	s.mu.Lock()
	defer s.mu.Unlock()
	if lost && s.marks[k] == waiting {
		s.marks[k] = returned
	}
	s.claimed[k] = s.marks[k] == waiting
	return s.claimed[k]
}

func (s *shardRun) returnUnclaimed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.returnUnclaimedLocked()
}

func (s *shardRun) returnUnclaimedLocked() {
	for k, claimed := range s.claimed {
		if !claimed {
			s.marks[k] = returned
		}
	}
}

// hostAborted marks a host for which runHost was never called, panicked or did not return.
func (s *shardRun) hostAborted(ctx context.Context, k int, err error) {
	s.mu.Lock()
	claimed := s.claimed[k]
	s.mu.Unlock()
	switch {
	case !claimed:
		s.mark(k, returned, outcome{})
	case s.Mode == modeCleanup:
		s.mark(k, finished, outcome{})
	case ctx.Err() != nil:
		s.mark(k, returnedInDoubt, outcome{})
	default:
		res := s.result(k, runner.Result{ExitCode: -1}, err)
		s.count(res)
		s.finish(ctx, k, res)
	}
}

// mark records where host k stands, unless its mark is final.
func (s *shardRun) mark(k int, m mark, o outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.marks[k].final() {
		return
	}
	s.marks[k] = m
	if o == (outcome{}) {
		return
	}
	at := slices.IndexFunc(s.failures, func(f failure) bool { return f.Outcome == o })
	if at < 0 {
		at, s.failures = len(s.failures), append(s.failures, failure{Outcome: o})
	}
	s.failures[at].Hosts = append(s.failures[at].Hosts, k)
}

// count counts a failure, and returns the hosts that have not begun once there are too
// many. It runs before the failed host's slot is free, so that no other host begins first.
func (s *shardRun) count(res Result) {
	if res.Err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed++
	if s.Tolerate >= 0 && s.failed > s.Tolerate {
		s.returnUnclaimedLocked()
	}
}

func (s *shardRun) report() report {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := report{Number: s.Number, Marks: string(s.marks), Failures: slices.Clone(s.failures)}
	unreported := s.failed
	for _, f := range s.failures {
		unreported -= len(f.Hosts)
	}
	if unreported > 0 && s.Tolerate >= 0 {
		// A failure is still being stored. If the workflow got the returned hosts before it
		// knew of that, it would begin them in another shard.
		r.Marks = strings.ReplaceAll(r.Marks, string(returned), string(waiting))
	}
	return r
}

// stopIfLost ends the activity, and reports true, if no heartbeat has been confirmed for so
// long that Temporal may have given the shard's hosts to another worker.
func (s *shardRun) stopIfLost() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.confirmed) > s.LostAfter {
		s.stop()
		return true
	}
	return false
}

// sendHeartbeats sends heartbeats until ctx ends. It goes through the client, because
// [activity.RecordHeartbeat] holds them back, which delays a cancel, and hides the answer.
func (s *shardRun) sendHeartbeats(ctx context.Context) {
	c, token := activity.GetClient(ctx), activity.GetInfo(ctx).TaskToken
	every(ctx, min(heartbeatInterval, s.LostAfter/4), s.LostAfter/2, func(ctx context.Context) {
		sent := time.Now()
		err := c.RecordActivityHeartbeat(ctx, token, s.report())
		_, forgotten := errors.AsType[*serviceerror.NotFound](err)
		canceled := temporal.IsCanceledError(err) || errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset)
		s.mu.Lock()
		if err == nil || canceled {
			s.confirmed = sent
		} else if forgotten {
			s.confirmed = time.Time{}
		}
		s.mu.Unlock()
		s.stopIfLost()
		if canceled {
			s.stop()
		}
	})
}

// sendSignals signals the workflow whenever a mark has changed, until ctx ends. The first signal
// says that the zone has a worker.
func (s *shardRun) sendSignals(ctx context.Context) {
	c, run := activity.GetClient(ctx), activity.GetInfo(ctx).WorkflowExecution
	sent, sentAt := "", time.Time{}
	every(ctx, heartbeatInterval, s.LostAfter/2, func(ctx context.Context) {
		r := s.report()
		if r.Marks == sent || sent != "" && s.Mode == modeCleanup || time.Since(sentAt) < s.ReportEvery {
			return
		}
		began := time.Now()
		if err := c.SignalWorkflow(ctx, run.ID, run.RunID, signalPrefix+s.Key, r); err == nil {
			sent, sentAt = r.Marks, began
		}
	})
}

// every calls f at each interval, with a limit on each call, until ctx ends.
func every(ctx context.Context, interval, limit time.Duration, f func(context.Context)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			call, cancel := context.WithTimeout(ctx, limit)
			f(call)
			cancel()
		}
	}
}
