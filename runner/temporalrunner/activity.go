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
	beatEvery = time.Second
	// beginWithin is how long a shard goes on beginning hosts. It then hands the rest
	// back, so that none waits behind a stuck one.
	beginWithin = 5 * time.Second
	// callWithin bounds a call of the user's resolver or sink.
	callWithin = 30 * time.Second
)

// A shift is one worker's time with a shard.
type shift struct {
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

// attend is the activity. However it is interrupted, it leaves the jobs running and
// reports where each host stands: what to do about that is the workflow's to decide.
func (a *activities) attend(ctx context.Context, sh shard) (report, error) {
	if len(sh.Stages) != len(sh.Hosts) || sh.Slots < 1 || sh.LostAfter < time.Second ||
		!slices.Contains([]mode{modeRun, modeFinish, modeStop, modeSweep}, sh.Mode) {
		return report{}, fmt.Errorf("%s was given a shard that this worker does not understand", activityName)
	}
	work, stop := context.WithCancel(ctx)
	s := &shift{
		activities: a, shard: sh, stop: stop, confirmed: time.Now(),
		marks: slices.Repeat([]mark{waiting}, len(sh.Hosts)), claimed: make([]bool, len(sh.Hosts)),
	}
	s.storing.SetLimit(sh.Slots)

	// Heartbeats go on while an interrupted shift winds down. Signals do not: its result follows.
	talk, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer hangUp()
	defer stop()
	helpers.Go(func() { s.beat(talk) })
	helpers.Go(func() { s.tell(work) })
	helpers.Go(func() {
		select {
		case <-activity.GetWorkerStopChannel(ctx):
			stop()
		case <-talk.Done():
		}
	})
	if sh.Mode != modeSweep {
		defer time.AfterFunc(beginWithin, s.returnUnclaimed).Stop()
	}

	hosts, index := make([]inventory.Host, len(sh.Hosts)), make(map[string]int, len(sh.Hosts))
	for k, name := range sh.Hosts {
		hosts[k].Name, index[name] = name, k
	}
	visit := func(ctx context.Context, h inventory.Host) (res *Result, _ error) {
		if k := index[h.Name]; s.claim(k) {
			res = s.visit(ctx, k)
		}
		if res != nil {
			s.count(*res)
		}
		return res, nil
	}
	for o := range runner.Each(work, hosts, visit, runner.WithConcurrency(sh.Slots)) {
		if o.Err != nil {
			s.unvisited(work, o.Index, o.Err)
		} else if o.Value != nil {
			s.finish(work, o.Index, *o.Value)
		}
	}
	_ = s.storing.Wait()
	return s.report(), nil
}

// claim reports whether host k may still begin.
func (s *shift) claim(k int) bool {
	current := s.current()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !current && s.marks[k] == waiting {
		s.marks[k] = returned
	}
	s.claimed[k] = s.marks[k] == waiting
	return s.claimed[k]
}

func (s *shift) returnUnclaimed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.returnUnclaimedLocked()
}

func (s *shift) returnUnclaimedLocked() {
	for k, claimed := range s.claimed {
		if !claimed {
			s.marks[k] = returned
		}
	}
}

// unvisited deals with a host whose visit never began, panicked or was abandoned.
func (s *shift) unvisited(ctx context.Context, k int, err error) {
	s.mu.Lock()
	claimed := s.claimed[k]
	s.mu.Unlock()
	switch {
	case !claimed:
		s.mark(k, returned, verdict{})
	case s.Mode == modeSweep:
		s.mark(k, finished, verdict{})
	case ctx.Err() != nil:
		s.mark(k, returnedInDoubt, verdict{})
	default:
		res := s.result(k, runner.Result{ExitCode: -1}, err)
		s.count(res)
		s.finish(ctx, k, res)
	}
}

// mark records where host k stands, unless it has been let go.
func (s *shift) mark(k int, m mark, v verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.marks[k].final() {
		return
	}
	if s.marks[k] = m; v == (verdict{}) {
		return
	}
	at := slices.IndexFunc(s.failures, func(f failure) bool { return f.Verdict == v })
	if at < 0 {
		at, s.failures = len(s.failures), append(s.failures, failure{Verdict: v})
	}
	s.failures[at].Hosts = append(s.failures[at].Hosts, k)
}

// count is called before a result's slot is free, so the next host cannot slip past
// the threshold.
func (s *shift) count(res Result) {
	if res.Err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed++; s.Tolerate >= 0 && s.failed > s.Tolerate {
		s.returnUnclaimedLocked()
	}
}

func (s *shift) report() report {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := report{Number: s.Number, Marks: string(s.marks), Failures: slices.Clone(s.failures)}
	untold := s.failed
	for _, f := range s.failures {
		untold -= len(f.Hosts)
	}
	if untold > 0 && s.Tolerate >= 0 {
		// Handed back ahead of a failure that is still being stored, they would begin elsewhere.
		r.Marks = strings.ReplaceAll(r.Marks, string(returned), string(waiting))
	}
	return r
}

// current reports whether Temporal may still hold the shard to be this worker's, and
// ends the shift if not.
func (s *shift) current() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.confirmed) > s.LostAfter {
		s.stop()
		return false
	}
	return true
}

// beat sends heartbeats until ctx ends. It goes through the client, because
// [activity.RecordHeartbeat] holds them back, which delays a cancel, and hides the answer.
func (s *shift) beat(ctx context.Context) {
	c, token := activity.GetClient(ctx), activity.GetInfo(ctx).TaskToken
	every(ctx, min(beatEvery, s.LostAfter/4), s.LostAfter/2, func(ctx context.Context) {
		sent := time.Now()
		err := c.RecordActivityHeartbeat(ctx, token, s.report())
		_, forgotten := errors.AsType[*serviceerror.NotFound](err)
		recalled := temporal.IsCanceledError(err) || errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset)
		s.mu.Lock()
		if err == nil || recalled {
			s.confirmed = sent
		} else if forgotten {
			s.confirmed = time.Time{}
		}
		s.mu.Unlock()
		if !s.current() || recalled {
			s.stop()
		}
	})
}

// tell signals the workflow whenever there is news, until ctx ends. The first signal
// says that the zone has a worker.
func (s *shift) tell(ctx context.Context) {
	c, run := activity.GetClient(ctx), activity.GetInfo(ctx).WorkflowExecution
	told, toldAt := "", time.Time{}
	every(ctx, beatEvery, s.LostAfter/2, func(ctx context.Context) {
		r := s.report()
		if r.Marks == told || told != "" && s.Mode == modeSweep || time.Since(toldAt) < s.ReportEvery {
			return
		}
		began := time.Now()
		if c.SignalWorkflow(ctx, run.ID, run.RunID, signalPrefix+s.Key, r) == nil {
			told, toldAt = r.Marks, began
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
