package main

import (
	"context"
	"fmt"
	"os"
	"regexp"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

// traced is a login script that has strace log the processes of the whole session.
const traced = `[ "$TRACED" ] || TRACED=1 exec strace -f -qq -e trace=process -e signal=none -A -o trace bash --norc -c "$BASH_EXECUTION_STRING"`

func hostCostCase(s scale) benchCase {
	commands := s.of(200, 50)
	return benchCase{
		name: "host-cost", work: "What a warm command costs the host", show: []measure{forks, execs}, rounds: 1,
		method:  fmt.Sprintf("The median over %d commands that need no process of their own, from strace on the host. The command's sh is counted.", commands),
		targets: []target{within(forks, 4), within(execs, 2)},
		stage: func(r *rig) []contender {
			r.check(installed(toolTask{Steps: [][]string{{"strace"}}}))
			host := r.server(1, lab.Options{LoginScript: traced})
			return []contender{{name: inhaul, task: hostCostTask{r.site(&host.Endpoint, host.Addr()), commands, host.Home() + "/trace"}}}
		},
	}
}

// A hostCostTask counts what the host's Trace gains with each command.
type hostCostTask struct {
	Site     site
	Commands int
	Trace    string
}

func (t hostCostTask) run(ctx context.Context, out *outcome) error {
	calls := map[measure]*regexp.Regexp{forks: regexp.MustCompile(`(?m)^\d+ +(v?fork|clone3?)\(`), execs: regexp.MustCompile(`(?m)^\d+ +execve\(`)}
	counts := map[measure][]float64{}
	return t.Site.withClient(func(c *runner.Client) error {
		read := 0
		for range t.Commands {
			if _, err := c.Run(ctx, t.Site.hosts()[0], runner.Shell(greet)); err != nil {
				return err
			}
			trace, err := os.ReadFile(t.Trace)
			if err != nil {
				return err
			}
			for m, call := range calls {
				counts[m] = append(counts[m], float64(len(call.FindAll(trace[read:], -1))))
				out.Figures[m] = median(counts[m])
			}
			read = len(trace)
		}
		if out.Figures[execs] == 0 {
			return fmt.Errorf("%s shows no command", t.Trace)
		}
		return nil
	})
}
