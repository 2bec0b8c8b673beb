package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/runner"
)

func (a *app) facts(ctx context.Context, _ []string) error {
	a.journalKey = append(a.journalKey, fmt.Sprint(a.only))
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		facts, err := runner.GatherFacts(ctx, a.client, t.host, runner.WithFacts(a.only...), runner.WithProbeTimeout(a.probeTimeout))
		r := report{Note: describeFacts(facts)}
		if err == nil || r.Note != "" {
			r.Facts = &facts
		}
		return r, err
	})
}

// factList reads the names of facts, separated by commas.
func factList(p *[]runner.Fact) setter {
	return func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			if err := oneOf(&name, "os", "kernel", "cpu", "memory", "addresses", "mounts", "uptime")(name); err != nil {
				return err
			}
			*p = append(*p, runner.Fact(name))
		}
		return nil
	}
}

// describeFacts returns a line for each fact that is known.
func describeFacts(f runner.Facts) string {
	var lines []string
	add := func(known bool, label, format string, args ...any) {
		if known {
			lines = append(lines, fmt.Sprintf("%-8s %s", label, oneLine(strings.TrimSpace(fmt.Sprintf(format, args...)))))
		}
	}
	add(f.OS.ID != "", "os", "%s", cmp.Or(f.OS.Name, f.OS.ID+" "+f.OS.Version))
	add(f.Kernel.Name != "", "kernel", "%s %s %s", f.Kernel.Name, f.Kernel.Release, f.Kernel.Machine)
	add(f.CPU.Count > 0, "cpu", "%d × %s", f.CPU.Count, cmp.Or(f.CPU.Model, "unknown model"))
	add(f.Memory.Total > 0, "memory", "%s, %s available", byteSize(f.Memory.Total), byteSize(f.Memory.Available))
	add(f.Uptime > 0, "uptime", "%v", f.Uptime.Truncate(time.Second))
	for _, a := range f.Addresses {
		add(true, "address", "%v on %s", a.Prefix, a.Interface)
	}
	for _, m := range f.Mounts {
		add(true, "mount", "%s (%s), %s used of %s", m.Point, m.Type, byteSize(m.Used), byteSize(m.Size))
	}
	for _, p := range f.Problems {
		add(true, "problem", "%s: %s", p.Fact, p.Message)
	}
	return strings.Join(lines, "\n")
}
