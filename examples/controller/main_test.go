package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// asProgram makes a copy of the test binary be the controller.
const asProgram = "CONTROLLER_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	log.SetOutput(io.Discard)
	lab.Main(m)
}

// live runs a controller with a runner of its own, for at most the given time.
func live(t *testing.T, fleet *memtransport.Fleet, dir, command string, life time.Duration) error {
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	ctx, cancel := context.WithTimeout(t.Context(), life)
	defer cancel()
	err = resource{runner.Job(r, inventory.Host{Name: "db1"}, "migrate-42"), runner.Shell(command), dir}.control(ctx)
	if err == nil {
		if left, err := runner.ListJobs(ctx, r, inventory.Host{Name: "db1"}); err != nil || len(left) > 0 {
			t.Errorf("the host still has %+v (%v)", left, err)
		}
	}
	return err
}

func read(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

func TestFourHoursWithARestartAndAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps []memtransport.Step
		var want string
		for minute := range 240 {
			line := fmt.Sprintln("table", minute)
			steps, want = append(steps, memtransport.Sleep(time.Minute), memtransport.Reply(line)), want+line
		}
		fleet, dir, begin := memtransport.New(), t.TempDir(), time.Now()
		fleet.On("db1", "migrate", steps...)
		time.AfterFunc(3*time.Hour, func() {
			fleet.Silence("db1")
			time.AfterFunc(5*time.Minute, fleet.Inject("db1", memtransport.HangAt(transport.PhaseDial)).Remove)
		})

		err := live(t, fleet, dir, "migrate", 100*time.Minute)
		if got := read(dir, "stdout"); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(got, "table 97\n") || fleet.Stats().Running != 1 {
			t.Fatalf("the first controller ended with %v, and %d bytes of output", err, len(got))
		}
		time.Sleep(10 * time.Minute)
		for range 2 { // the second finds the work done
			if err := live(t, fleet, dir, "migrate", 24*time.Hour); err != nil {
				t.Fatal(err)
			}
		}
		if took, got := time.Since(begin), read(dir, "stdout"); took != 4*time.Hour || got != want || len(fleet.Calls()) != 1 {
			t.Errorf("after %v and %d runs the output is %q", took, len(fleet.Calls()), got)
		}
	})
}

func TestBadEnds(t *testing.T) {
	for name, c := range map[string]struct {
		last          memtransport.Step
		command, says string
	}{
		"the job fails":       {memtransport.Exit(3), "migrate", "exit status 3"},
		"the host reboots":    {memtransport.GoDown(5 * time.Minute), "migrate", "rebooted"},
		"the job never ends":  {memtransport.Hang(), "migrate", "still running after 24h"},
		"the command changes": {memtransport.Hang(), "migrate --all", "another command"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fleet, dir := memtransport.New(), t.TempDir()
				fleet.On("db1", "migrate*", memtransport.Sleep(time.Hour), c.last)
				_ = live(t, fleet, dir, "migrate", time.Minute)
				for range 2 {
					if err := live(t, fleet, dir, c.command, 48*time.Hour); !strings.Contains(fmt.Sprint(err), c.says) || len(fleet.Calls()) != 1 {
						t.Errorf("got %v after %d runs", err, len(fleet.Calls()))
					}
				}
			})
		})
	}
}

func TestKilledForReal(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{Unprivileged: os.Geteuid() == 0}) {
		return
	}
	self, err := os.Executable()
	lab.Check(t, err)
	dir := t.TempDir()
	controller := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), self, "localhost", "j", "echo ran >>runs; echo one; until [ -e go-on ]; do sleep 0.05; done; echo two")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), asProgram+"=yes", "HOME="+dir)
		return cmd
	}
	first := controller()
	lab.Check(t, first.Start())
	lab.Local(t).WaitProcess(t, "sleep 0.05")
	lab.Check(t, first.Process.Kill())
	_ = first.Wait()

	lab.Check(t, os.WriteFile(filepath.Join(dir, "go-on"), nil, 0o600))
	if out, err := controller().CombinedOutput(); err != nil || read(dir, "runs") != "ran\n" || read(dir, "j/stdout") != "one\ntwo\n" {
		t.Errorf("got %v, %q; the runs are %q, and the output %q", err, out, read(dir, "runs"), read(dir, "j/stdout"))
	}
	lab.Local(t).WaitNoProcesses(t)
}
