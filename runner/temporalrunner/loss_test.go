package temporalrunner

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// remoteWorker starts a worker for us, and returns a function that cuts it off from Temporal.
func (s *memSite) remoteWorker(cfg Config) (cutOff func()) {
	link := lab.StartProxy(s.t, s.addr)
	s.worker(s.dial(link.Addr()), s.us, cfg, nil)
	s.t.Cleanup(link.Thaw) // or the worker could not stop
	return func() {
		link.FreezeAll()
		link.Cut()
	}
}

func TestZoneWhoseWorkersVanishEndsOnTime(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 1, 20)
	hold, release := held()
	defer release()
	s.fleet.On("*", "work", hold)
	s.fleet.On("*0", "work", memtransport.Reply("ok"))
	s.serve(s.eu)
	cutOff := s.remoteWorker(s.config())
	work := Work{Command: runner.Shell("work"), Concurrency: 1, WorkerLostAfter: 3 * time.Second, LaunchTimeout: launchLimit}
	h := s.start(work)
	s.untilSucceeded(h, 2)
	s.until("us1 runs", func() bool { return s.starts("work")["us1"] == 1 })
	cutOff()
	began := time.Now()

	results := s.results(h)
	if took := time.Since(began); took > work.WorkerLostAfter+work.LaunchTimeout+20*time.Second {
		t.Errorf("the run ended %v after the worker had gone", took)
	}
	wantSuccess(t, results["eu0"], "ok")
	wantSuccess(t, results["us0"], "ok")
	wantFailure(t, results["us1"], transport.ErrLost, transport.Unknown, "its worker has gone, and there was no worker on the task queue "+TaskQueue(s.us))
	wantFailure(t, results["us19"], transport.ErrTimeout, transport.NotStarted, "no worker on the task queue")
	keep(t, "v1-vanished", s.histories(h.ID())[0])
}

// A stalledRunner sits on each request to start a job, and sends it once woken, whatever
// has become of its context: as a worker does that was frozen at the worst moment.
type stalledRunner struct {
	runner.Runner
	stalled, wake chan struct{}
	answers       chan error
}

func (r stalledRunner) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	if req.Verb != transport.JobStart {
		return r.Runner.Job(ctx, host, req)
	}
	close(r.stalled)
	<-r.wake
	reply, err := r.Runner.Job(context.WithoutCancel(ctx), host, req)
	r.answers <- err
	return reply, err
}

func TestWorkerThatWakesAfterTheRunStartsNothing(t *testing.T) {
	for name, canceled := range map[string]bool{"finished": false, "canceled": true} {
		t.Run(name, func(t *testing.T) {
			s := newMemSite(t, sharedServer(t), 0, 1)
			s.fleet.On("*", "work", memtransport.Reply("ok"))
			s.serve(s.eu)
			stalled := stalledRunner{s.runner, make(chan struct{}), make(chan struct{}), make(chan error, 1)}
			wake := sync.OnceFunc(func() { close(stalled.wake) })
			defer wake()
			cfg := s.config()
			cfg.Runner = stalled
			cutOff := s.remoteWorker(cfg)
			h := s.start(Work{Command: runner.Shell("work"), WorkerLostAfter: 3 * time.Second})
			<-stalled.stalled
			cutOff()
			if canceled {
				lab.Check(t, h.Cancel(s.ctx))
			}
			s.serve(s.us)
			must(h.Wait(s.ctx))(t)

			wake()
			if err := <-stalled.answers; errors.Is(err, transport.ErrConflict) != canceled {
				t.Errorf("the late request gave %v", err)
			}
			if res := s.results(h)["us0"]; canceled {
				wantFailure(t, res, transport.ErrCanceled, transport.NotStarted, "the run was canceled")
				s.wantStartedOnce(0)
			} else {
				wantSuccess(t, res, "ok")
				s.wantStartedOnce(1)
			}
		})
	}
}

func TestHandedOverJobIsNeverAskedForAgain(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 0, 2)
	hold, release := held()
	defer release()
	s.fleet.On("*", "work", hold)
	s.serve(s.eu)
	stop := s.worker(s.client, s.us, s.config(), nil)
	h := s.start(Work{Command: runner.Shell("work")})
	s.untilRunning(2)
	s.until("the worker has heard so", func() bool {
		watching := 0
		for _, a := range s.runner.Snapshot() {
			if a.Op == "job read" {
				watching++
			}
		}
		return watching == 2
	})
	stop()
	release()
	s.untilRunning(0)

	// One host has lost the record, and the other no longer lets anybody in.
	us0, _ := s.inv.Host("us0")
	must(runner.PruneJobs(s.ctx, s.runner, us0, 0))(t)
	s.fleet.Inject("us1", memtransport.FailAt(transport.PhaseAuth, transport.ErrAuth))
	s.runner.Reset()
	s.serve(s.us)
	results := s.results(h)
	wantFailure(t, results["us0"], transport.ErrFile, transport.Unknown, "no such job")
	wantFailure(t, results["us1"], transport.ErrAuth, transport.Unknown, "outcome unknown")
	s.wantStartedOnce(2)
}

func TestBusyZoneIsNotMissing(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 0, 2*shardSlots)
	hold, release := held()
	defer release()
	s.fleet.On("*", "work", hold, memtransport.Reply("ok"))
	s.serve(s.eu)
	options := workerOptions()
	options.MaxConcurrentActivityExecutionSize = 1
	w := worker.New(s.client, TaskQueue(s.us), options)
	lab.Check(t, Register(w, s.config()))
	lab.Check(t, w.Start())
	defer w.Stop()
	h := s.start(Work{Command: runner.Shell("work"), Concurrency: 2 * shardSlots, LaunchTimeout: launchLimit})
	s.until("the second shard has waited out the limit twice", func() bool {
		timeouts := 0
		for _, e := range s.histories(h.ID())[0].Events {
			if e.GetActivityTaskTimedOutEventAttributes() != nil {
				timeouts++
			}
		}
		return timeouts >= 2
	})
	release()
	for _, res := range s.results(h) {
		wantSuccess(t, res, "ok")
	}
}

func TestShardThatKeepsFailingIsGivenUp(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 0, 1)
	s.serve(s.eu)
	w := worker.New(s.client, TaskQueue(s.us), workerOptions())
	w.RegisterActivityWithOptions(func() error { return nil }, activity.RegisterOptions{Name: "other"})
	lab.Check(t, w.Start())
	defer w.Stop()
	res := s.results(s.start(Work{Command: runner.Shell("work")}))["us0"]
	wantFailure(t, res, transport.ErrLost, transport.Unknown, "its shard failed 10 times; last: unable to find activityType="+activityName)
}
