package temporalrunner

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// A flakyClient fails every eighth DescribeWorkflow, as an overloaded server may.
type flakyClient struct {
	client.Client
	calls atomic.Int64
}

func (c *flakyClient) DescribeWorkflow(ctx context.Context, id, runID string) (*client.WorkflowExecutionDescription, error) {
	if c.calls.Add(1)%8 == 0 {
		return nil, context.DeadlineExceeded
	}
	return c.Client.DescribeWorkflow(ctx, id, runID)
}

func TestRunWhoseHomeZoneHasNoWorkerIsHalted(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 0, 3)
	first, releaseFirst := held()
	defer releaseFirst()
	second, releaseSecond := held()
	defer releaseSecond()
	s.fleet.On("*", "work", second, memtransport.Reply("ok"))
	s.fleet.On("us0", "work", first, memtransport.Reply("ok"))
	stopHome := s.worker(s.client, s.eu, s.config(), nil)
	s.serve(s.us)
	work := Work{Command: runner.Shell("work"), Waves: []runner.WaveSize{{Hosts: 2}}, LaunchTimeout: launchLimit}
	h := s.start(work)
	s.untilRunning(2)
	stopHome()
	releaseFirst() // which gives the workflow something to do

	began := time.Now()
	_, err := Attach(&flakyClient{Client: s.client}, h.ID()).Wait(s.ctx)
	cause := "no worker on the task queue " + TaskQueue(s.eu) + " within 10s"
	if !errors.Is(err, transport.ErrTimeout) || !strings.Contains(err.Error(), cause+" (Work.LaunchTimeout)") {
		t.Fatalf("Wait gave %v", err)
	}
	if took := time.Since(began); took < work.LaunchTimeout || took > work.LaunchTimeout+30*time.Second {
		t.Errorf("Wait returned after %v, with a limit of %v", took, work.LaunchTimeout)
	}

	// A worker that comes later collects the job that ran on, and begins no other.
	s.serve(s.eu)
	s.until("the run has halted", func() bool {
		p, err := h.Progress(s.ctx)
		return err == nil && strings.Contains(p.Halted, cause)
	})
	releaseSecond()
	results := s.results(h)
	wantSuccess(t, results["us0"], "ok")
	wantSuccess(t, results["us1"], "ok")
	wantFailure(t, results["us2"], transport.ErrTimeout, transport.NotStarted, "the home zone had "+cause)
	s.wantStartedOnce(2)
	keep(t, "v1-home-lost", s.histories(h.ID())[0])
}
