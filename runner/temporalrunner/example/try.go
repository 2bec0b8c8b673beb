package main

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/inhaul/inhaul/runner/temporalrunner/internal/devserver"
)

//go:embed hosts.ini
var hosts []byte

// try runs a development server, workers for two of three zones, and the starter.
func try(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "inhaul-temporal-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	inventory := filepath.Join(dir, "hosts.ini")
	if err := os.WriteFile(inventory, hosts, 0o600); err != nil {
		return err
	}
	server, err := devserver.Start(ctx, "")
	if err != nil {
		return err
	}
	defer server.Kill()
	with := func(args ...string) []string {
		return slices.Concat([]string{"-server", server.Addr, "-i", inventory, "-results", filepath.Join(dir, "results")}, args)
	}

	// The workers outlast ctx, for it is they who carry out a cancel.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	errs := make([]error, 2)
	for i, zone := range []string{"eu", "us"} {
		workers.Go(func() { errs[i] = work(serving, with("-zone", zone, "-jobs", filepath.Join(dir, "jobs"))) })
	}
	err = start(ctx, with("-home", "eu", "-launch-timeout", "5s", `echo "hello from $ZONE"`), out)
	stop()
	workers.Wait()
	if errors.Is(err, errHostsFailed) {
		err = nil // syd1 is meant to
	}
	return errors.Join(append(errs, err)...)
}
