// Example is a worker and a starter for fleet runs on Temporal.
//
//	example worker -i hosts.ini -zone eu
//	example start -i hosts.ini -l web -home eu 'apt-get -y upgrade'
//	example try
//
// Each host's zone is its variable "zone". The third form stages the other two on a
// development server of its own, with hosts that are this machine:
//
//	go -C runner/temporalrunner run ./example try
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/inhaul/inhaul/inventory"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	if len(args) > 0 {
		switch args[0] {
		case "worker":
			return work(ctx, args[1:])
		case "start":
			return start(ctx, args[1:], out)
		case "try":
			return try(ctx, out)
		}
	}
	return errors.New("usage: example worker FLAGS | start FLAGS COMMAND | try")
}

// common holds the flags that the worker and the starter share.
type common struct{ server, inventory, results string }

func (c *common) flags(name string) *flag.FlagSet {
	flags := flag.NewFlagSet(name, flag.ExitOnError)
	flags.StringVar(&c.server, "server", client.DefaultHostPort, "Temporal's `address`")
	flags.StringVar(&c.inventory, "i", "hosts.ini", "the `inventory`")
	flags.StringVar(&c.results, "results", "", "the sink's `directory` (default ~/.inhaul/results)")
	return flags
}

func (c *common) open(ctx context.Context) (client.Client, *inventory.Inventory, error) {
	inv, err := inventory.Load(ctx, []string{c.inventory})
	if err != nil {
		return nil, nil, err
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	temporal, err := client.DialContext(ctx, client.Options{HostPort: c.server, Logger: log.NewStructuredLogger(logger)})
	return temporal, inv, err
}
