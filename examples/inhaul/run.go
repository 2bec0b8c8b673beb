package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func (a *app) run(ctx context.Context, words []string) error {
	cmd, in, err := a.shellCommand(ctx, words)
	if err != nil {
		return err
	}
	defer in.close()
	commandFor := a.expander(cmd)
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		cmd, err := commandFor(t.host)
		if err != nil {
			return report{}, err
		}
		cmd.Stdin = in.reader()
		cmd.Stdout, cmd.Stderr = t.streams()
		res, err := a.client.Run(ctx, t.host, cmd)
		return reportOf(res), err
	})
}

// shellCommand returns the command that words and the flags describe, and its input.
func (a *app) shellCommand(ctx context.Context, words []string) (runner.Command, *input, error) {
	cmd := runner.Shell(strings.Join(words, " "))
	cmd.Raw, cmd.PTY, cmd.Dir = a.raw, a.pty, remotePath(a.dir)
	for _, entry := range a.env {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			if value, ok = os.LookupEnv(name); !ok {
				return cmd, nil, fmt.Errorf("--env: %s is not set", name)
			}
		}
		if cmd.Env == nil {
			cmd.Env = transport.Env{}
		}
		cmd.Env[name] = value
	}
	if err := cmd.Validate(); err != nil {
		return cmd, nil, err
	}
	a.journalKey = append(a.journalKey, fmt.Sprintf("%v %v %q %q", cmd.Raw, cmd.PTY, cmd.Dir, map[string]string(cmd.Env)))
	in, err := a.openStdin(ctx)
	return cmd, in, err
}

func (a *app) ping(ctx context.Context, _ []string) error {
	r := pinger{Runner: a.client, raw: a.raw, pty: a.pty}
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		rep := report{extras: extras{Samples: []float64{}}}
		var samples []time.Duration
		for range max(a.count, 1) {
			took, err := runner.Ping(ctx, r, t.host)
			if err != nil {
				return rep, err
			}
			samples, rep.Samples = append(samples, took), append(rep.Samples, float64(took.Microseconds())/1000)
		}
		rep.ExitCode, rep.Note = new(0), describeSamples(samples)
		return rep, nil
	})
}

// A pinger makes a ping go the way that run would, given the same flags.
type pinger struct {
	runner.Runner
	raw, pty bool
}

func (p pinger) Run(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
	cmd.Raw, cmd.PTY = p.raw, p.pty
	return p.Runner.Run(ctx, host, cmd)
}

// describeSamples sets the first apart, since it includes connecting.
func describeSamples(samples []time.Duration) string {
	text := "ok in " + brief(samples[0])
	switch rest := slices.Sorted(slices.Values(samples[1:])); len(rest) {
	case 0:
		return text
	case 1:
		return text + ", then " + brief(rest[0])
	default:
		return fmt.Sprintf("%s, then min %s, median %s, max %s", text, brief(rest[0]), brief(rest[len(rest)/2]), brief(rest[len(rest)-1]))
	}
}
