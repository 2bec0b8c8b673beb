package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/exectransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// largeFleet is the number of hosts from which memory matters more than the collector's time.
const largeFleet = 20_000

// An app is what every sub-command works with.
type app struct {
	*options
	screen     *screen
	hosts      []inventory.Host
	journalKey []string // what identifies this run in a journal
	client     *runner.Client
	resolver   *sshtransport.Transport // set up as the client's own, and never dials
	warnings   warnings
	retries    retries
}

// newApp selects the hosts and sets up a client. It connects nowhere.
func newApp(ctx context.Context, screen *screen, c invocation) (*app, error) {
	a := &app{options: c.options, screen: screen, journalKey: append([]string{c.command.name}, c.words...)}
	ssh, err := a.sshOptions(ctx)
	if err != nil {
		return nil, err
	}
	if a.hosts, err = a.selectHosts(ctx); err != nil {
		return nil, err
	}
	if len(a.hosts) >= largeFleet && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // most of the heap is the inventory, which never becomes garbage
	}
	reach := runner.WithSSH(ssh...)
	if a.sshProgram != "" {
		reach = runner.WithTransport(runner.NewRouter(exectransport.New(exectransport.SSH(a.sshProgram, a.sshFlags()...))))
	}
	opts := append(a.runnerOptions(), reach)
	if slices.Contains([]string{"run", "script", "facts"}, c.command.name) && a.lock == "" {
		// Each host gets one call, so an idle connection would only take memory.
		opts = append(opts, runner.WithMultiplex(runner.Multiplex{MaxIdle: 1}))
	}
	if a.client, err = runner.New(opts...); err != nil {
		return nil, err
	}
	if a.resolver, err = sshtransport.New(append(ssh, sshtransport.WithUserDefaults())...); err != nil {
		return nil, errors.Join(err, a.client.Close())
	}
	return a, nil
}

func (a *app) close() {
	if err := errors.Join(a.client.Close(), a.resolver.Close()); err != nil {
		a.screen.warn(err.Error())
	}
}

func (a *app) runnerOptions() []runner.Option {
	opts := []runner.Option{
		runner.WithConnectTimeout(a.limits.Connect),
		runner.WithWaitForHost(a.limits.WaitForHost),
		runner.WithStartTimeout(a.limits.Start),
		runner.WithCommandTimeout(a.limits.Command),
		runner.WithIdleTimeout(a.limits.Idle),
		runner.WithStallTimeout(a.limits.Stall),
		runner.WithLostAfter(a.limits.LostAfter),
		runner.WithGrace(a.limits.Grace),
		runner.WithCaptureLimit(a.limits.Capture),
	}
	switch {
	case a.verbose:
		logger := slog.New(slog.NewTextHandler(a.screen, &slog.HandlerOptions{Level: slog.LevelDebug}))
		opts = append(opts, runner.WithHooks(runner.LogHooks(logger)))
	case a.limits.WaitForHost > 0 && a.progress != "off" && !a.liveStatus():
		opts = append(opts, runner.WithHooks(runner.Hooks{Retry: func(e runner.Event) { a.retries.report(a.screen, e) }}))
	}
	return opts
}

func (o *options) sshOptions(ctx context.Context) ([]sshtransport.Option, error) {
	var opts []sshtransport.Option
	add := func(wanted bool, opt sshtransport.Option) {
		if wanted {
			opts = append(opts, opt)
		}
	}
	passphrase, err := readSecret(ctx, "--passphrase-file", o.passphraseFile)
	add(!passphrase.IsZero(), sshtransport.WithPassphrases(passphrase))
	add(o.sshConfig != "", sshtransport.WithConfigFile(o.sshConfig))
	add(o.knownHosts != nil, sshtransport.WithKnownHosts(o.knownHosts...))
	// Without the flag, StrictHostKeyChecking may relax the check, if it is trusted.
	add(o.hostKeys == "strict" || o.hostKeys == "" && o.untrusted, sshtransport.WithStrictHostKeys())
	add(o.hostKeys == "accept-new", sshtransport.WithAcceptNewHostKeys())
	add(o.hostKeys == "insecure", sshtransport.WithInsecureIgnoreHostKeys())
	add(o.untrusted, sshtransport.WithoutLocalPrograms())
	add(o.forwardAgent, sshtransport.WithAgentForwarding())
	add(o.legacy, sshtransport.WithLegacyAlgorithms())
	return opts, err
}

// sshFlags is sshOptions for the system's ssh.
func (o *options) sshFlags() (flags []string) {
	add := func(wanted bool, words ...string) {
		if wanted {
			flags = append(flags, words...)
		}
	}
	var knownHosts []string
	for _, file := range o.knownHosts {
		knownHosts = append(knownHosts, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(file)+`"`)
	}
	add(o.sshConfig != "", "-F", o.sshConfig)
	add(o.hostKeys == "insecure", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "-o", "GlobalKnownHostsFile=/dev/null")
	add(o.hostKeys == "strict", "-o", "StrictHostKeyChecking=yes")
	add(o.hostKeys == "accept-new", "-o", "StrictHostKeyChecking=accept-new")
	add(knownHosts != nil, "-o", "UserKnownHostsFile="+strings.Join(knownHosts, " "))
	add(o.forwardAgent, "-A")
	connect := o.limits.Or(runner.Limits{}).Connect
	add(connect < 24*time.Hour, "-o", fmt.Sprint("ConnectTimeout=", math.Ceil(connect.Seconds())))
	return flags
}
