// Quickstart runs one command across a small fleet in which three hosts are
// broken, and shows that each comes back on time, saying what went wrong.
//
//	go run ./examples/quickstart
//
// The hosts are SSH servers inside this process, on loopback ports and with
// throwaway keys. They run real commands, as you, in a temporary directory.
// This file is what a program of yours would hold; the others stage the fleet.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demonstrate(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func demonstrate(ctx context.Context, out io.Writer) error {
	fleet, err := startFleet()
	if err != nil {
		return err
	}
	defer fleet.close()

	fmt.Fprintf(out, "Running ./check on %d SSH servers inside this process. Three are broken.\n\n", len(fleet.hosts))
	if err := checkAll(ctx, out, fleet.hosts, fleet.login); err != nil {
		return err
	}
	if err := fleet.awaitNoProcesses(); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nEvery host has a result, and no process is left on any of them.")
	return nil
}

// checkAll runs ./check on every host at once, and prints each outcome as it comes.
func checkAll(ctx context.Context, out io.Writer, hosts []inventory.Host, login []sshtransport.Option) error {
	// This transport knows the fleet's keys alone. Without WithTransport, the
	// runner connects as your own ssh would.
	ssh, err := sshtransport.New(login...)
	if err != nil {
		return err
	}
	defer ssh.Close()

	r, err := runner.New(
		runner.WithTransport(ssh),
		runner.WithConnectTimeout(3*time.Second),
		runner.WithLostAfter(3*time.Second),
		runner.WithIdleTimeout(5*time.Second),
		runner.WithGrace(time.Second),
	)
	if err != nil {
		return err
	}
	defer r.Close()

	check := func(ctx context.Context, host inventory.Host) (runner.Result, error) {
		return r.Run(ctx, host, runner.Shell("sh ./check"))
	}
	for o := range runner.Each(ctx, hosts, check) {
		show(out, o)
	}
	return context.Cause(ctx)
}

func show(out io.Writer, o runner.Outcome[runner.Result]) {
	printed := runner.Printable(strings.TrimSpace(string(o.Value.Stdout)))
	e, failed := errors.AsType[*transport.Error](o.Err)
	if !failed {
		fmt.Fprintf(out, "%4.1fs  %-6s ok: %s\n", o.Duration.Seconds(), o.Host.Name, printed)
		return
	}
	fmt.Fprintf(out, "\n%4.1fs  %-6s kind %s, phase %s, effect %s\n", o.Duration.Seconds(), o.Host.Name, e.Kind, e.Phase, e.Effect)
	if printed != "" {
		fmt.Fprintf(out, "       output: %s\n", printed)
	}
	fmt.Fprintf(out, "       error:  %v\n", e)
}
