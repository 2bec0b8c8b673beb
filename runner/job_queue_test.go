package runner_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

func TestWaitingForJobsLeavesRoomForOtherWork(t *testing.T) {
	for name, tc := range map[string]struct {
		policy             runner.Multiplex
		hosts, maxSessions int
	}{
		"by default":           {hosts: 1},
		"with one session":     {policy: runner.Multiplex{SessionsPerConn: 1, ConnsPerHost: 1}, hosts: 1},
		"on a strict server":   {hosts: 1, maxSessions: 1},
		"with few connections": {policy: runner.Multiplex{MaxConns: 4}, hosts: 40},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				if tc.maxSessions > 0 {
					s.fleet.LimitSessions("*", tc.maxSessions)
				}
				c := s.client(runner.WithMultiplex(tc.policy))
				var jobs []*runner.JobHandle
				for i := range 40 {
					jobs = append(jobs, runner.Job(c, inventory.Host{Name: fmt.Sprint("h", i%tc.hosts)}, fmt.Sprint(i)))
					if _, err := jobs[i].Start(s.Context(), runner.Shell("hang")); err != nil {
						s.Fatal(err)
					}
				}
				var waits sync.WaitGroup
				for _, job := range jobs {
					waits.Go(func() {
						_, err := job.Wait(s.Context())
						wantError(s.T, err, "canceled/command/stopped")
					})
				}
				s.pass(10 * time.Second)

				start := time.Now()
				mustRun(s.T, c, inventory.Host{Name: "h0"}, runner.Shell("true"))
				for _, job := range jobs {
					if _, err := job.Stop(s.Context()); err != nil {
						s.Error(err)
					}
				}
				wantSame(s, "time for a Run and every Stop", time.Since(start), 0)
				waits.Wait()
				wantSame(s, "every Wait heard within 4 s", time.Since(start) <= 4*time.Second, true)
			})
		})
	}
}

func TestADeadlineInTheQueueNamesTheQueue(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 1, ConnsPerHost: 1}))
		defer s.begin(s.Context(), c, s.web, runner.Shell("work"))()
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		_, err := c.Run(ctx, s.web, runner.Shell("true"))
		wantError(s.T, err, "timeout/queue/not-started", "in the queue for a free session")
	})
}
