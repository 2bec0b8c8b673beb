package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/backoff"
	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A RebootOption configures [Reboot].
type RebootOption func(*reboot)

// WithRebootCommand asks for the reboot with cmd. The default is "shutdown -r now",
// or else "reboot", as the user that the host's Become gives.
func WithRebootCommand(cmd Command) RebootOption { return func(r *reboot) { r.command = cmd } }

// WithRebootCheck also waits, on the new system, until cmd succeeds. It may be run
// many times.
func WithRebootCheck(cmd Command) RebootOption { return func(r *reboot) { r.check = &cmd } }

// WithRebootTimeout limits the time from asking for the reboot until the host is
// back. The default is 10 minutes. It gives [transport.ErrTimeout].
func WithRebootTimeout(d time.Duration) RebootOption { return func(r *reboot) { r.limit = d } }

type reboot struct {
	runner  Runner
	host    inventory.Host
	command Command
	check   *Command
	limit   time.Duration
}

// Reboot reboots host, and returns how long it took until the host ran a command
// with a new boot id. It asks once. An old system that goes on answering, and
// logins that are refused while the new one starts, are waited out.
//
// It refuses, as [transport.ErrConfig], a local host and one that runs on this
// machine's kernel: nobody would be left to wait.
func Reboot(ctx context.Context, r Runner, host inventory.Host, opts ...RebootOption) (time.Duration, error) {
	b := &reboot{runner: r, host: host, command: Shell(hostjob.RebootCommand)}
	for _, opt := range opts {
		opt(b)
	}
	b.limit = cmp.Or(b.limit, 10*time.Minute)
	if err := b.validate(); err != nil {
		return 0, call.Refuse(host.Name, "reboot", err)
	}
	old, err := b.bootID(ctx)
	if err != nil {
		return 0, call.WithEffect(err, transport.NotStarted)
	}
	if old == hostjob.OwnBootID() {
		return 0, call.Refuse(host.Name, "reboot", hostjob.ErrOwnMachine)
	}

	start := time.Now()
	within, cancel := context.WithTimeout(ctx, b.limit)
	defer cancel()
	if err := b.ask(within); err != nil {
		return time.Since(start), err
	}
	err = b.await(within, old)
	if err != nil && within.Err() != nil {
		e := transport.Interrupted(within, transport.PhaseCommand, transport.Unknown)
		if ctx.Err() == nil {
			e.Limit, e.Option, e.Err = b.limit, "WithRebootTimeout", fmt.Errorf("not back within %v", b.limit)
		}
		e.Host, e.Op, e.Err = host.Name, "reboot", fmt.Errorf("%w; last attempt: %s", e.Err, call.Reason(err))
		err = e
	}
	return time.Since(start), err
}

func (b *reboot) validate() error {
	switch {
	case b.host.Connection == inventory.Local:
		return hostjob.ErrOwnMachine
	case b.limit < 0:
		return fmt.Errorf("the time given to WithRebootTimeout is negative (%v)", b.limit)
	case b.check != nil:
		return cmp.Or(b.command.Validate(), b.check.Validate())
	}
	return b.command.Validate()
}

func (b *reboot) bootID(ctx context.Context) (string, error) {
	reply, err := b.runner.Job(ctx, b.host, transport.JobRequest{Verb: transport.JobBoot})
	if err == nil && reply.BootID == "" {
		err = &transport.Error{Host: b.host.Name, Op: "reboot", Kind: transport.ErrProtocol, Err: errors.New("the host has no boot id by which to tell that it has rebooted")}
	}
	return reply.BootID, err
}

// ask runs the command, and returns an error only if no reboot will come of it.
// One that does come may well kill the command, or take the link with it.
func (b *reboot) ask(ctx context.Context) error {
	cmd := b.command
	cmd.LeaveRunning = !cmd.Raw && !cmd.PTY
	cmd.Limits.LostAfter = cmp.Or(cmd.Limits.LostAfter, jobLostAfter)
	res, err := b.runner.Run(context.WithValue(ctx, noDrainKey{}, true), b.host, cmd)
	signaled := res.ExitCode > 128 && res.ExitCode <= 128+64
	if call.EffectOf(err) == transport.NotStarted || errors.Is(err, transport.ErrExit) && !signaled {
		return err
	}
	return nil
}

// await returns nil once the new system works, or else what was last in the way.
func (b *reboot) await(ctx context.Context, old string) error {
	last := errors.New("none was made")
	for pause := (backoff.Backoff{}); pause.Sleep(ctx, 250*time.Millisecond, 10*time.Second) == nil; {
		err := b.probe(ctx, old)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
		case errors.Is(err, transport.ErrHostKey), errors.Is(err, transport.ErrConfig), errors.Is(err, transport.ErrCanceled):
			return call.WithEffect(err, transport.Unknown)
		default:
			last = err
		}
	}
	return last
}

func (b *reboot) probe(ctx context.Context, old string) error {
	switch id, err := b.bootID(ctx); {
	case err != nil:
		return err
	case id == old:
		return errors.New("the old system still answers")
	case b.check == nil:
		return nil
	}
	_, err := b.runner.Run(ctx, b.host, *b.check)
	return err
}
