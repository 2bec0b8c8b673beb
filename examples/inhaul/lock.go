package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

var lockName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,100}$`)

// lockFlag sets the name of --lock. A bad one is an error of usage, not of each host.
func lockFlag(p *string) setter {
	return func(s string) error {
		if !lockName.MatchString(s) {
			return fmt.Errorf("%q is not 1 to 100 letters, digits, dots, dashes and underscores", s)
		}
		return once(p)(s)
	}
}

// takesLock is false for hosts, which reaches none, and for reboot, which no lock survives.
func (c *command) takesLock() bool { return c.name != "hosts" && c.name != "reboot" }

// locked returns do, holding the lock that --lock names, if it names one.
func (a *app) locked(do task) task {
	if a.lock == "" {
		return do
	}
	return func(ctx context.Context, t *hostRun) (report, error) {
		lock, err := runner.Lock(ctx, a.client, t.host, a.lock, runner.WithLockTimeout(a.lockTimeout),
			runner.WithLockWaiting(func(held *runner.LockHeldError) { a.screen.note(fmt.Sprintf("%s: waiting: the lock %v", t.host, held)) }))
		if err != nil {
			return report{}, err
		}
		rep, err := do(lock.Context(), t)
		switch unlockErr := lock.Unlock(); {
		case errors.Is(unlockErr, runner.ErrLockLost) && (err == nil || errors.Is(err, runner.ErrLockLost)):
			// The host fails for the loss, with the effect of its work.
			lost := transport.ErrorOf(unlockErr)
			lost.Effect = transport.Exited
			if work := transport.ErrorOf(err); work != nil {
				lost.Effect, lost.Survivors = work.Effect, work.Survivors
			}
			return rep, lost
		case unlockErr != nil && err == nil:
			a.warnings.add(t.host.Name, []string{transport.ErrorOf(unlockErr).Err.Error()})
		}
		return rep, err
	}
}
