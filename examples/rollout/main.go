// Rollout deploys a release to hosts in waves: one host, then a quarter at a time.
// It stops at the first bad wave.
//
//	go run ./examples/rollout -i hosts.ini -n ./app-1.4.2         # say what would change
//	go run ./examples/rollout -i hosts.ini ./app-1.4.2
//	go run ./examples/rollout -i hosts.ini -rollback app-1.4.2    # undo that, where it is live
//
// A release is a directory with the program bin/app. It goes to /srv/app/releases, and a
// service named app is taken to run /srv/app/current/bin/app. After an interruption, run
// the same command again.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// A plan is what the command line asks for.
type plan struct {
	release  string // a local directory; its name is the release's
	owner    string // a user on the hosts, and a group
	keep     int
	dryRun   bool
	rollback bool
	soak     time.Duration
	log      *log.Logger
}

func main() {
	p := plan{log: log.New(os.Stdout, "", 0)}
	source := flag.String("i", "hosts.ini", "the inventory")
	jump := flag.String("J", "", "the jump host, unless the inventory or ssh_config has it")
	flag.StringVar(&p.owner, "owner", "app", "the user and group that own a release")
	flag.IntVar(&p.keep, "keep", 3, "how many old releases to keep, besides the current and the previous one")
	flag.BoolVar(&p.dryRun, "n", false, "change nothing, and say what would change")
	flag.BoolVar(&p.rollback, "rollback", false, "go back to the previous release on the hosts that run this one")
	flag.DurationVar(&p.soak, "soak", time.Minute, "how long a wave has to stay healthy")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() != 1 || flag.Arg(0) == "" || p.keep < 0 {
		log.Fatal("usage: rollout [-i INVENTORY] [-J JUMP] [-owner USER] [-keep N] [-soak D] [-n] [-rollback] RELEASE")
	}
	if err := run(*source, *jump, flag.Arg(0), p); err != nil {
		log.Fatal(err)
	}
}

func run(source, jump, release string, p plan) (err error) {
	// Ctrl-C lets the hosts in flight finish, and a second one ends the program.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(interrupted, stop)

	if p.release, err = filepath.Abs(release); err != nil {
		return err
	}
	defaults := inventory.Host{Become: inventory.Become{Enabled: true}}
	if jump != "" {
		defaults.SSHArgs = "-J " + jump
	}
	inv, err := inventory.Load(interrupted, []string{source}, inventory.WithDefaults(defaults))
	if err != nil {
		return err
	}
	r, err := runner.New()
	if err != nil {
		return err
	}
	defer r.Close()

	summary := rollout(context.Background(), r, inv.Hosts(), p, runner.WithStop(interrupted.Done()))
	fmt.Println(summary)
	if !summary.OK() {
		return errors.New("the rollout is not complete")
	}
	return nil
}

func rollout(ctx context.Context, r runner.Runner, hosts []inventory.Host, p plan, opts ...runner.EachOption) (summary runner.Summary) {
	// A release can start well and fail a little later.
	soak := func(ctx context.Context, next runner.Wave) error {
		select {
		case <-time.After(p.soak):
		case <-ctx.Done():
			return ctx.Err()
		}
		check := func(ctx context.Context, h inventory.Host) (runner.Result, error) { return r.Run(ctx, h, healthy) }
		for o := range runner.Each(ctx, next.Previous, check) {
			if o.Err != nil {
				return o.Err
			}
		}
		p.log.Printf("wave %d of %d", next.Number, next.Total)
		return nil
	}
	if !p.dryRun && !p.rollback {
		opts = append(opts, runner.WithWaves(runner.WaveSize{Hosts: 1}, runner.WaveSize{Percent: 25}),
			runner.WithBetweenWaves(soak), runner.WithMaxFailures(0))
	}
	visit := func(ctx context.Context, h inventory.Host) (struct{}, error) {
		return struct{}{}, p.carryOut(ctx, r, h)
	}
	for o := range runner.Each(ctx, hosts, visit, append(opts, runner.WithSummary(&summary))...) {
		if o.Err != nil {
			p.log.Print(o.Err)
		}
	}
	return summary
}
