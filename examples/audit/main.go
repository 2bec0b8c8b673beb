// Audit runs a script as root on every host of an inventory, and fetches the report
// that it writes. A host that hangs holds up no other.
//
//	go run ./examples/audit -i hosts.ini -o reports
//
// Run it again, after a crash or with some hosts mended, and it does only what is
// missing. For a new audit, name a new directory.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

//go:embed audit.sh
var script string

const report = "/var/log/account-audit.txt"

func main() {
	source := flag.String("i", "hosts.ini", "the inventory")
	dir := flag.String("o", "reports", "the directory for the reports")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*source, *dir); err != nil {
		log.Fatal(err)
	}
}

func run(source, dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	inv, err := inventory.Load(ctx, []string{source})
	if err != nil {
		return err
	}
	r, err := runner.New()
	if err != nil {
		return err
	}
	defer r.Close()

	summary, err := audit(ctx, r, inv.Hosts(), dir)
	if err != nil {
		return err
	}
	fmt.Println(summary)
	if !summary.OK() {
		return errors.New("run this again to try those hosts again")
	}
	return nil
}

// audit leaves each host's report in dir.
func audit(ctx context.Context, r runner.Runner, hosts []inventory.Host, dir string) (summary runner.Summary, _ error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return summary, err
	}
	journal, err := runner.OpenJournal(filepath.Join(dir, "journal"), script)
	if err != nil {
		return summary, err
	}

	auditHost := func(ctx context.Context, h inventory.Host) (string, error) {
		_, err := runner.RunScript(ctx, r, h, runner.Script{Name: "audit.sh", Source: script, Args: []string{report}, BecomeUser: "root"})
		if err != nil {
			return "", err
		}
		local := filepath.Join(dir, url.QueryEscape(h.Name)+".txt")
		_, err = r.Download(ctx, h, runner.Download{Remote: report, Local: local, BecomeUser: "root", MaxBytes: 10 << 20})
		return local, err
	}
	for o := range runner.Each(ctx, hosts, auditHost, runner.WithConcurrency(200), runner.WithHostTimeout(2*time.Minute),
		runner.WithJournal(journal), runner.WithSummary(&summary)) {
		if o.Err != nil {
			log.Print(o.Err)
		}
	}
	// An audit can be repeated, so the next run may try whichever host has no report.
	return summary, errors.Join(journal.Forget(summary.Retry...), journal.Close())
}
