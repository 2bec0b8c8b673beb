//go:build !firstrelease

package main

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/exectransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// This file and api_forward.go have a controller's use of what the first release lacks.

const firstRelease = false

func outputOpen(res runner.Result) bool { return res.OutputOpen }

func identityOf(h inventory.Host) identity { return identity(h.Identity) }

func (c *controller) dropIdentity(id identity) { c.client.DropIdentity(string(id)) }

func setMirror(up *runner.Upload, down *runner.Download) {
	up.Delete, up.Exclude = true, []string{mirrorExclude}
	down.Delete, down.Exclude = true, []string{mirrorExclude}
}

// completeHost gives h its identity, and the routes that need a program.
func completeHost(h inventory.Host, id identity, by route) inventory.Host {
	h.Identity = string(id)
	inside := inventory.Host{Name: h.Name + "-inside", User: lab.User, Identity: h.Identity}
	switch by {
	case systemSSH:
		h.Connection, h.KeyFile = systemConnection, controllerDir+"/"+id.keyName()
		return h
	case container:
		inside.Connection, inside.Address = inventory.Podman, "box"
	case chroot:
		inside.Connection, inside.Address = inventory.Chroot, "/tmp/jail"
	default:
		return h
	}
	h.Become.Enabled = true
	return inside.WithVia(h)
}

const systemConnection inventory.Connection = "system-ssh"

// A systemDriver lets one Router have the system's ssh beside the built-in one.
type systemDriver struct{ *exectransport.Transport }

func (d systemDriver) Dial(ctx context.Context, h inventory.Host) (transport.Conn, error) {
	h.Connection = inventory.SSH
	return d.Transport.Dial(ctx, h)
}

// withDrivers returns the option that reaches every route, and what to call after Close.
func withDrivers(login ...sshtransport.Option) (runner.Option, func() error, error) {
	ssh, err := sshtransport.New(login...)
	if err != nil {
		return nil, nil, err
	}
	system := exectransport.New(exectransport.SSH("", "-F", controllerDir+"/ssh_config",
		"-o", "UserKnownHostsFile="+controllerDir+"/known_hosts", "-o", "GlobalKnownHostsFile=/dev/null",
		"-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none", "-o", "KexAlgorithms=curve25519-sha256"))
	router := runner.NewRouter(ssh)
	router.Handle(systemConnection, systemDriver{system})
	return runner.WithTransport(router), func() error { return errors.Join(router.Close(), system.Close(), ssh.Close()) }, nil
}

// runByHandle does what Run does, through the pipes of a Process.
func (c *controller) runByHandle(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
	stdin, stdout, stderr := cmd.Stdin, cmd.Stdout, cmd.Stderr
	cmd.Stdin, cmd.Stdout, cmd.Stderr = nil, nil, nil
	p, err := runner.Start(ctx, c.runner, host, cmd)
	if err != nil {
		return runner.Result{}, err
	}
	// The pipes fail with the command, and Wait says why.
	var copies sync.WaitGroup
	defer copies.Wait()
	copies.Go(func() { _, _ = io.Copy(stdout, p.Stdout) })
	copies.Go(func() { _, _ = io.Copy(stderr, p.Stderr) })
	if stdin != nil {
		_, _ = io.Copy(p.Stdin, stdin)
	}
	_ = p.Stdin.Close()
	return p.Wait()
}

// runLocked runs cmd while it holds the plan's lock.
func (c *controller) runLocked(ctx context.Context, host inventory.Host, p plan, cmd runner.Command) (runner.Result, error) {
	held, err := runner.Lock(ctx, c.runner, host, p.LockName, runner.WithLockTimeout(p.Limits.Queue))
	if err != nil {
		e := transport.ErrorOf(err)
		e.Effect = transport.NotStarted // of cmd, whatever became of the lock
		return runner.Result{}, e
	}
	defer held.Unlock() //nolint:errcheck // It fails with the link, and the lock then frees itself.
	return c.runner.Run(held.Context(), host, cmd)
}
