// Rollout puts a release on hosts behind a jump host and reboots them, in waves:
// one host, then a quarter at a time. It stops at the first bad wave.
//
//	go run ./examples/rollout -i hosts.ini -J deploy@gate ./app-1.4.2
//
// The release becomes /opt/app/app, which a service named app is taken to run.
// Run the same command again to resume; no host is rebooted twice.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

func main() {
	source := flag.String("i", "hosts.ini", "the inventory")
	jump := flag.String("J", "", "the jump host, unless the inventory or ssh_config has it")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() != 1 {
		log.Fatal("usage: rollout [-i INVENTORY] [-J JUMP] RELEASE")
	}
	if err := run(*source, *jump, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(source, jump, release string) error {
	// Ctrl-C lets the hosts in flight finish, and a second one ends the program.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(interrupted, stop)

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
	content, err := os.ReadFile(release)
	if err != nil {
		return err
	}
	// A release that was built anew under the same name is different work.
	journal, err := runner.OpenJournal(release+".journal", string(content))
	if err != nil {
		return err
	}

	summary := rollout(context.Background(), r, inv.Hosts(), release, runner.WithJournal(journal), runner.WithStop(interrupted.Done()))
	fmt.Println(summary)
	if !summary.OK() {
		err = errors.New("the rollout is not complete")
	}
	return errors.Join(err, journal.Close())
}

func rollout(ctx context.Context, r runner.Runner, hosts []inventory.Host, release string, opts ...runner.EachOption) (summary runner.Summary) {
	healthy := runner.Exec("systemctl", "is-active", "app")
	upgrade := func(ctx context.Context, h inventory.Host) (time.Duration, error) {
		if _, err := r.Upload(ctx, h, runner.Upload{Local: release, Remote: "/opt/app/app", Parents: true, Mode: 0o755}); err != nil {
			return 0, err
		}
		return runner.Reboot(ctx, r, h, runner.WithRebootCheck(healthy))
	}
	// A release can start well and fail a little later.
	soak := func(ctx context.Context, next runner.Wave) error {
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
			return ctx.Err()
		}
		check := func(ctx context.Context, h inventory.Host) (runner.Result, error) { return r.Run(ctx, h, healthy) }
		for o := range runner.Each(ctx, next.Previous, check) {
			if o.Err != nil {
				return o.Err
			}
		}
		log.Printf("wave %d of %d", next.Number, next.Total)
		return nil
	}

	opts = append(opts, runner.WithWaves(runner.WaveSize{Hosts: 1}, runner.WaveSize{Percent: 25}),
		runner.WithBetweenWaves(soak), runner.WithMaxFailures(0), runner.WithSummary(&summary))
	for o := range runner.Each(ctx, hosts, upgrade, opts...) {
		if o.Err == nil {
			log.Printf("%s: back after %v", o.Host, o.Value.Round(time.Second))
		}
	}
	return summary
}
