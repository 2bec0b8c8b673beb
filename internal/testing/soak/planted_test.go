package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// viceVariable tells a controller which fault to plant in its Runner.
const viceVariable = "INHAUL_SOAK_VICE"

// A saboteur is a Runner with at most one vice.
type saboteur struct {
	runner.Runner
	vice  string
	hoard []any
}

// plant runs a command that is part of a fault. It gets the limits of the operation,
// because the runner's own are too short for a busy machine.
func (s *saboteur) plant(ctx context.Context, host inventory.Host, limits runner.Limits, text string) {
	if _, err := s.Runner.Run(ctx, host, runner.Command{Shell: text, Limits: limits}); err != nil {
		log.Fatalf("the fault %q could not be planted: %v", s.vice, err)
	}
}

func (s *saboteur) Run(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
	fail := func(kind transport.Kind, effect transport.Effect) error {
		return &transport.Error{Kind: kind, Effect: effect}
	}
	switch s.vice {
	case "dawdles":
		defer time.Sleep(returnWithin + time.Second)
	case "pretends":
		_, err := io.WriteString(cmd.Stdout, ".")
		return runner.Result{}, err
	case "repeats":
		s.plant(ctx, host, cmd.Limits, cmd.String())
	case "denies":
		_, _ = s.Runner.Run(ctx, host, cmd)
		return runner.Result{}, fail(transport.ErrLost, transport.NotStarted)
	case "shortens input":
		cmd.Stdin = io.LimitReader(cmd.Stdin, 10)
	case "lies about a kill", "abandons":
		const leave = "%s >/dev/null 2>&1 & until ps -A -o args= | grep -qx 'sleep %s'; do sleep 0.2; done"
		s.plant(ctx, host, cmd.Limits, fmt.Sprintf(leave, cmd, cmd.Args[1]))
		if s.vice == "abandons" {
			return runner.Result{}, fail(transport.ErrLost, transport.Unknown)
		}
		return runner.Result{}, fail(transport.ErrTimeout, transport.Stopped)
	case "litters":
		s.plant(ctx, host, cmd.Limits, "sleep 1000 >/dev/null 2>&1 &")
	case "blames the login":
		return runner.Result{}, fail(transport.ErrAuth, transport.NotStarted)
	case "refuses":
		return runner.Result{}, fail(transport.ErrUnreachable, transport.NotStarted)
	case "leaks":
		file, err := os.Open(os.DevNull)
		if err != nil {
			return runner.Result{}, err
		}
		go func() { select {} }()
		s.hoard = append(s.hoard, file)
	case "hoards":
		s.hoard = append(s.hoard, make([]byte, 2*heapSlack))
	}
	return s.Runner.Run(ctx, host, cmd)
}

func (s *saboteur) Upload(ctx context.Context, host inventory.Host, up runner.Upload) (runner.TransferResult, error) {
	switch s.vice {
	case "skips files":
		return runner.TransferResult{}, nil
	case "leaves a stage":
		s.plant(ctx, host, up.Limits, "mkdir "+path.Dir(up.Remote)+"/.inhaul-1")
	case "tears files":
		up.Reader = io.LimitReader(up.Reader, 10)
		_, err := s.Runner.Upload(ctx, host, up)
		return runner.TransferResult{}, errors.Join(&transport.Error{Kind: transport.ErrLost}, err)
	}
	return s.Runner.Upload(ctx, host, up)
}

func (s *saboteur) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	if s.vice == "starts jobs twice" && req.Verb == transport.JobStart {
		_, _ = s.Runner.Run(ctx, host, req.Command)
	}
	return s.Runner.Job(ctx, host, req)
}

func TestEachCheckCanFail(t *testing.T) {
	lab.SkipIfShort(t)
	t.Parallel()
	var cases sync.WaitGroup // Most of their time is waiting, so they run all at once.
	defer cases.Wait()
	for _, c := range []struct {
		vice   string
		plan   plan
		rounds int
		want   []string // in the verdict, or the log
	}{
		{"dawdles", plan{Sort: command, Mode: sleeps, cancel: 100 * time.Millisecond}, 1, []string{"1 late returns", "after its cancel"}},
		{"pretends", plan{Sort: command, Mode: prints}, 1, []string{"1 false successes", "did not reach its end"}},
		{"skips files", plan{Sort: upload, Mode: tree, Size: 100}, 1, []string{"1 false successes", "is as it was"}},
		{"repeats", plan{Sort: command, Mode: prints}, 1, []string{"1 double runs", "began 2 times"}},
		{"starts jobs twice", plan{Sort: job, Mode: prints}, 1, []string{"1 double runs", "times"}},
		{"denies", plan{Sort: command, Mode: prints}, 1, []string{"1 double runs", "said to be safe"}},
		{"tears files", plan{Sort: upload, Mode: stream, Size: 100, replaces: true}, 1, []string{"1 damaged files", "neither as it was nor whole"}},
		{"shortens input", plan{Sort: command, Mode: reads, Size: 100}, 1, []string{"1 damaged files", "ended after 10 bytes"}},
		{"lies about a kill", plan{Sort: command, Mode: sleeps}, 1, []string{"leftover processes", "said to be stopped"}},
		{"abandons", plan{Sort: command, Mode: sleeps}, 1, []string{"leftover processes", "after its end"}},
		{"litters", plan{Sort: command, Mode: prints}, 1, []string{"leftover processes", `"sleep 1000"`}},
		{"leaves a stage", plan{Sort: upload, Mode: oneFile}, 1, []string{"1 leftover temporary files", ".inhaul-1"}},
		{"blames the login", plan{Sort: command, Mode: prints}, 1, []string{"1 wrong errors", `"auth"`}},
		{"refuses", plan{Sort: command, Mode: prints}, 1, []string{"only 0 of 1 operations"}},
		{"leaks", plan{Sort: command, Mode: prints}, 1, []string{"goroutines grew", "descriptors grew"}},
		{"hoards", plan{Sort: command, Mode: prints}, 2, []string{"the heap grew"}},
	} {
		cases.Go(func() {
			t.Run(c.vice, func(t *testing.T) {
				s := settings{ops: c.rounds, rounds: c.rounds, workers: 1, hosts: allHosts()[:1], env: []string{viceVariable + "=" + c.vice}}
				s.plan = func(_ uint64, id int) plan {
					p := c.plan
					p.ID, p.Limits = id, runner.Limits{Queue: time.Minute, Connect: time.Minute, Start: time.Minute, Command: time.Minute, LostAfter: time.Minute, Stall: time.Minute}
					return p
				}
				var out strings.Builder
				tally, err := s.soak(t.Context(), &out)
				lab.Check(t, err)
				fmt.Fprint(&out, tally.verdict())
				for _, want := range c.want {
					if !strings.Contains(out.String(), want) {
						t.Errorf("%q is missing from:\n%s", want, &out)
					}
				}
			})
		})
	}
}
