//go:build firstrelease

package main

import (
	"context"
	"errors"
	"io"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// This file lets release.sh build the soak with the first release's library. No plan
// then asks for what that lacks.

const firstRelease = true

func outputOpen(runner.Result) bool { return false }

func identityOf(inventory.Host) identity { return anonymous }

func (*controller) dropIdentity(identity) {}

func setMirror(*runner.Upload, *runner.Download) {}

func completeHost(h inventory.Host, _ identity, _ route) inventory.Host { return h }

func withDrivers(login ...sshtransport.Option) (runner.Option, func() error, error) {
	return runner.WithSSH(login...), func() error { return nil }, nil
}

func (*controller) runByHandle(context.Context, inventory.Host, runner.Command) (runner.Result, error) {
	return runner.Result{}, errors.ErrUnsupported
}

func (*controller) runLocked(context.Context, inventory.Host, plan, runner.Command) (runner.Result, error) {
	return runner.Result{}, errors.ErrUnsupported
}

func (*controller) forward(context.Context, inventory.Host, plan, io.Reader, io.Writer) error {
	return errors.ErrUnsupported
}
