package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// insideProgram is where a host with containers has a copy of this program.
const insideProgram = "/tmp/bench"

var containerHost = inventory.Host{Name: lab.Container, Connection: inventory.Podman}

// containerHost starts a host that has the lab's podman containers.
func (r *rig) containerHost() *lab.Server {
	script, err := lab.Containers()
	r.check(err)
	s := r.server(1, lab.Options{Cgroup: true})
	_, err = s.Run(script)
	r.check(err)
	self, err := os.ReadFile("/proc/self/exe")
	r.check(err)
	r.check(os.WriteFile(s.Path(insideProgram), self, 0o755))
	return s
}

func containerCase(s scale) benchCase {
	commands := s.of(50, 10)
	return benchCase{
		name: "container", work: "Warm commands back to back, in a podman container", show: []measure{latency}, charted: true, rounds: s.of(3, 1),
		method:  fmt.Sprintf("The median of %d commands in a busybox container, with crun.", commands),
		targets: []target{atLeast(10, "times as fast as podman exec", speedup(latency, podmanExec))},
		stage: func(r *rig) []contender {
			host := r.containerHost()
			return []contender{
				{name: inhaul, inside: host, task: containerTask{Commands: commands}},
				{name: podmanExec, inside: host, task: containerTask{Commands: commands, Plain: true}},
			}
		},
	}
}

// A containerTask runs commands one after another in the lab's container.
type containerTask struct {
	Commands int
	Plain    bool // by podman exec, not inhaul
}

func (t containerTask) run(ctx context.Context, out *outcome) error {
	const command = "test -e /run/.containerenv && echo inside"
	return withRunner(func(c *runner.Client) error {
		var times []float64
		for range t.Commands {
			start := time.Now()
			var res runner.Result
			var err error
			if t.Plain {
				res.Stdout, err = exec.CommandContext(ctx, "podman", "exec", lab.Container, "sh", "-c", command).Output()
			} else {
				res, err = c.Run(ctx, containerHost, runner.Shell(command))
			}
			if err != nil || string(res.Stdout) != "inside\n" {
				return errors.Join(err, fmt.Errorf("the command printed %q", res.Stdout))
			}
			times = append(times, time.Since(start).Seconds())
		}
		out.Figures[latency] = median(times)
		return nil
	})
}

// containerFaults returns the faults of commands, in a container.
func containerFaults() (faults []fault) {
	for _, f := range allFaults() {
		if f.command != "" {
			f.name, f.stage = "In a container: "+strings.ToLower(f.name[:1])+f.name[1:], stageInContainer(f.command)
			faults = append(faults, f)
		}
	}
	return faults
}

func stageInContainer(name string) func(*rig) scene {
	return func(r *rig) scene {
		s := r.containerHost()
		r.check(os.WriteFile(s.Path("/tmp/fault"), []byte(faultScript), 0o755))
		root, err := s.Run("podman cp /tmp/fault box:/bin/fault && podman inspect --format '/proc/{{.State.Pid}}/root' box")
		r.check(err)
		return scene{
			command: "fault " + name, inside: s, left: leftOn(s),
			began: func() bool {
				_, err := s.Run("test -e " + strings.TrimSpace(root) + "/root/began")
				return err == nil
			},
		}
	}
}

func containerContenders() []hangContender {
	return []hangContender{
		{inhaul, func(_ *rig, sc scene) hangTask { return hangTask{Container: true, Command: sc.command} }},
		{podmanExec, func(_ *rig, sc scene) hangTask {
			limit := []string{"timeout", "--verbose", "--kill-after=1", fmt.Sprint(hangCommand.Seconds())}
			argv := slices.Concat(limit, []string{"podman", "exec", lab.Container}, strings.Fields(sc.command))
			return hangTask{Tool: toolTask{Home: "/root", Steps: [][]string{argv}}}
		}},
	}
}
