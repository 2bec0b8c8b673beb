package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// racers is how many controllers start one job at once.
const racers = 5

func jobRaceCase(s scale) benchCase {
	ids := s.of(40, 6)
	return benchCase{
		name: "job-race", work: fmt.Sprintf("%d racing starts of %d jobs, with controllers killed", ids*racers, ids),
		show: []measure{killed, notOnce}, rounds: 1,
		method: fmt.Sprintf("%d processes start each job at once. Each gets KILL at a random moment within 1.25 times the length of an undisturbed race, "+
			"unless it has finished. Then one more starts the job and waits for it. Every run adds a line to a file on the host.", racers),
		targets: []target{within(notOnce, 0).saying("exactly one run of each job")},
		stage: func(r *rig) []contender {
			server, site := r.oneHost(0)
			return []contender{{name: inhaul, task: raceTask{Site: site, IDs: ids, Ledger: filepath.Join(server.Home(), "ledger")}}}
		},
	}
}

// A controllerTask starts a job that writes its id in the ledger.
type controllerTask struct {
	Site site
	ID   string
	Wait bool
}

func (t controllerTask) run(ctx context.Context, _ *outcome) error {
	return t.Site.withClient(func(c *runner.Client) error {
		job := runner.Job(c, t.Site.hosts()[0], t.ID)
		_, err := job.Start(ctx, runner.Command{Shell: `echo "$ID" >>ledger`, Env: transport.Env{"ID": t.ID}})
		if err == nil && t.Wait {
			_, err = job.Wait(ctx)
		}
		return err
	})
}

type raceTask struct {
	Site   site
	IDs    int
	Ledger string
}

func (t raceTask) run(ctx context.Context, out *outcome) error {
	start := time.Now()
	if _, err := t.race(ctx, "undisturbed", func() time.Duration { return time.Minute }); err != nil {
		return err
	}
	span := time.Since(start) * 5 / 4
	id := func(i int) string { return fmt.Sprint("job-", i) }
	for i := range t.IDs {
		n, err := t.race(ctx, id(i), func() time.Duration { return rand.N(span) })
		if err != nil {
			return err
		}
		out.Figures[killed] += float64(n)
		if _, err := runChild(ctx, request{Task: controllerTask{Site: t.Site, ID: id(i), Wait: true}}, nil); err != nil {
			return err
		}
	}
	ledger, err := os.ReadFile(t.Ledger)
	out.Figures[notOnce] = 0
	for i := range t.IDs {
		if strings.Count(string(ledger), id(i)+"\n") != 1 {
			out.Figures[notOnce]++
		}
	}
	return err
}

// race starts a job from several processes at once, and returns how many of them
// were killed for outliving their lifetime.
func (t raceTask) race(ctx context.Context, id string, lifetime func() time.Duration) (int64, error) {
	var g errgroup.Group
	var victims atomic.Int64
	for range racers {
		g.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, lifetime())
			defer cancel()
			_, err := runChild(ctx, request{Task: controllerTask{Site: t.Site, ID: id}}, nil)
			if errors.Is(err, context.DeadlineExceeded) {
				victims.Add(1)
				return nil
			}
			return err
		})
	}
	err := g.Wait()
	return victims.Load(), err
}

func jobStatusCase(s scale) benchCase {
	const empty = inhaul + ", with an empty log"
	length := int64(s.of(60, 8)) * mib
	return benchCase{
		name: "job-status", work: "Status of a job with a log of " + size(float64(length)),
		show: []measure{latency}, rounds: s.of(3, 1),
		method:  "The median of 30 calls on loopback, while the job runs.",
		targets: []target{atMost(1.2, "times the time with an empty log", cost(latency, empty))},
		stage: func(r *rig) []contender {
			_, site := r.oneHost(0)
			return []contender{{name: inhaul, task: statusTask{site, length}}, {name: empty, task: statusTask{site, 0}}}
		},
	}
}

// A statusTask asks after a job that has printed so many bytes. The job ends with its host.
type statusTask struct {
	Site   site
	Length int64
}

func (t statusTask) run(ctx context.Context, out *outcome) error {
	return t.Site.withClient(func(c *runner.Client) error {
		job := runner.Job(c, t.Site.hosts()[0], fmt.Sprint("log-", t.Length))
		if _, err := job.Start(ctx, runner.Shell(fmt.Sprintf("head -c %d /dev/zero; sleep 600", t.Length))); err != nil {
			return err
		}
		var times []float64
		for len(times) < 30 {
			start := time.Now()
			status, err := job.Status(ctx)
			switch {
			case err != nil:
				return err
			case status.State != transport.JobRunning:
				return fmt.Errorf("the job is %s, with %d bytes of output", status.State, status.Size.Stdout)
			case status.Size.Stdout == t.Length:
				times = append(times, time.Since(start).Seconds())
			}
		}
		out.Figures[latency] = median(times)
		return nil
	})
}
