package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// bugVariable tells a controller which fault to plant in its Runner.
const bugVariable = "INHAUL_SOAK_BUG"

// A buggyRunner is a Runner with at most one bug.
type buggyRunner struct {
	runner.Runner
	bug   string
	hoard []any
}

// plant runs a command that is part of a fault. It gets the limits of the operation,
// because the runner's own are too short for a busy machine.
func (s *buggyRunner) plant(ctx context.Context, host inventory.Host, limits runner.Limits, text string) {
	if _, err := s.Runner.Run(ctx, host, runner.Command{Shell: text, Limits: limits}); err != nil {
		log.Fatalf("the fault %q could not be planted: %v", s.bug, err)
	}
}

func (s *buggyRunner) Run(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
	fail := func(kind transport.Kind, effect transport.Effect) error {
		return &transport.Error{Kind: kind, Effect: effect}
	}
	switch s.bug {
	case "hangs":
		defer time.Sleep(hungAfter + 5*time.Second)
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
		if s.bug == "abandons" {
			return runner.Result{}, fail(transport.ErrLost, transport.Unknown)
		}
		return runner.Result{}, fail(transport.ErrTimeout, transport.Stopped)
	case "litters":
		s.plant(ctx, host, cmd.Limits, "sleep 1000 >/dev/null 2>&1 &")
	case "blames the login":
		return runner.Result{}, fail(transport.ErrAuth, transport.NotStarted)
	case "refuses":
		return runner.Result{}, fail(transport.ErrUnreachable, transport.NotStarted)
	case "cuts the output short":
		cmd.Stdout = io.Discard
	case "changes the script":
		cmd.Shell += "\necho more"
	case "mixes identities":
		host = completeHost(host, blue, direct)
	case "shares a lock": // Each holder gets a lock of its own.
		if i := slices.Index(cmd.Args, "inhaul-lock"); i >= 0 {
			cmd.Args = slices.Clone(cmd.Args)
			cmd.Args[i+1] += strconv.Itoa(os.Getpid())
		}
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

func (s *buggyRunner) Upload(ctx context.Context, host inventory.Host, up runner.Upload) (runner.TransferResult, error) {
	switch s.bug {
	case "skips files":
		return runner.TransferResult{}, nil
	case "follows a link":
		s.plant(ctx, host, up.Limits, "rm "+up.Remote+"/way?out/*")
	case "forgets to delete":
		up.Delete = false
	case "leaves a stage":
		s.plant(ctx, host, up.Limits, "mkdir "+path.Dir(up.Remote)+"/.inhaul-1")
	case "tears files":
		up.Reader = io.LimitReader(up.Reader, 10)
		_, err := s.Runner.Upload(ctx, host, up)
		return runner.TransferResult{}, errors.Join(&transport.Error{Kind: transport.ErrLost}, err)
	}
	return s.Runner.Upload(ctx, host, up)
}

func (s *buggyRunner) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	if s.bug == "starts jobs twice" && req.Verb == transport.JobStart {
		_, _ = s.Runner.Run(ctx, host, req.Command)
	}
	return s.Runner.Job(ctx, host, req)
}

func (s *buggyRunner) Tunnel(ctx context.Context, host inventory.Host, network, address string) (net.Conn, error) {
	conn, err := s.Runner.Tunnel(ctx, host, network, address)
	if s.bug == "drains tunnels" && err == nil {
		_, err = io.Copy(io.Discard, conn)
	}
	return conn, err
}

func TestEachCheckCanFail(t *testing.T) {
	lab.SkipIfShort(t)
	t.Parallel()
	var cases sync.WaitGroup // Most of their time is waiting, so many run at once.
	slots := make(chan struct{}, 8)
	defer cases.Wait()
	for _, c := range []struct {
		bug  string
		plan plan
		ops  int
		want []string // in the verdict, or the log
	}{
		{"hangs", plan{Kind: command, Mode: sleeps, cancel: 100 * time.Millisecond}, 1, []string{"1 late returns", "has not returned"}},
		{"dawdles", plan{Kind: command, Mode: sleeps, cancel: 100 * time.Millisecond}, 1, []string{"late returns", "after its cancel"}},
		{"pretends", plan{Kind: command, Mode: prints}, 1, []string{"1 false successes", "did not reach its end"}},
		{"skips files", plan{Kind: upload, Mode: tree, Size: 100}, 1, []string{"1 false successes", "is as it was"}},
		{"repeats", plan{Kind: command, Mode: prints}, 1, []string{"1 double runs", "began 2 times"}},
		{"starts jobs twice", plan{Kind: job, Mode: prints}, 1, []string{"1 double runs", "times"}},
		{"denies", plan{Kind: command, Mode: prints}, 1, []string{"1 double runs", "said to be safe"}},
		{"tears files", plan{Kind: upload, Mode: stream, Size: 100, replaces: true}, 1, []string{"1 damaged files", "neither as it was nor whole"}},
		{"shortens input", plan{Kind: command, Mode: reads, Size: 100}, 1, []string{"1 damaged files", "ended after 10 bytes"}},
		{"lies about a kill", plan{Kind: command, Mode: sleeps}, 1, []string{"1 false claims of stopped"}},
		{"abandons", plan{Kind: command, Mode: sleeps}, 1, []string{"leftover processes", "after its end"}},
		{"litters", plan{Kind: command, Mode: prints}, 1, []string{"leftover processes", `"sleep 1000"`}},
		{"leaves a stage", plan{Kind: upload, Mode: oneFile}, 1, []string{"1 leftover temporary files", ".inhaul-1"}},
		{"blames the login", plan{Kind: command, Mode: prints}, 1, []string{"1 wrong errors", "gave auth"}},
		{"refuses", plan{Kind: command, Mode: prints}, enoughToJudge, []string{"only 0 of 30 operations"}},
		{"cuts the output short", plan{Kind: command, Mode: generated, Script: script{Text: "echo one"}}, 1, []string{"1 losses of output", `in place of "one\n"`}},
		{"changes the script", plan{Kind: command, Mode: generated, Script: script{Text: "echo one"}}, 1, []string{"1 results unlike plain sh's", `"more\n"`}},
		{"mixes identities", plan{Kind: command, Mode: prints, Identity: red}, 1, []string{"1 runs on another identity's connection", "key-blue"}},
		{"shares a lock", plan{Kind: lock, Mode: guarded, Size: 300, LockName: "lock"}, 1, []string{"1 locks with two holders"}},
		{"follows a link", plan{Kind: upload, Mode: mirror, Size: 100}, 1, []string{"1 files deleted outside a mirror", "outside/precious"}},
		{"forgets to delete", plan{Kind: upload, Mode: mirror, Size: 100}, 1, []string{"1 false successes", "still has it/stale"}},
		{"drains tunnels", plan{Kind: forward, Mode: tunnel, Size: 100}, 1, []string{"1 losses of output", "after 0 bytes"}},
		{"leaks", plan{Kind: command, Mode: prints}, 1, []string{"goroutines grew", "descriptors grew"}},
		{"hoards", plan{Kind: command, Mode: prints}, 2, []string{"the heap grew"}},
	} {
		cases.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			t.Run(c.bug, func(t *testing.T) {
				s := settings{ops: c.ops, rounds: min(c.ops, 2), workers: 1, profiles: []profile{{name: "debian", routes: []route{direct}}}, env: []string{bugVariable + "=" + c.bug}}
				s.plan = func(_ random, id int, _ profile, _ route) plan {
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
