// Package runner runs commands on hosts, and always comes back: on time, with
// nothing left running, saying what went wrong.
//
//	r, err := runner.New(runner.WithIdleTimeout(2 * time.Minute))
//	if err != nil {
//		return err
//	}
//	defer r.Close()
//	res, err := r.Run(ctx, host, runner.Shell("df -h"))
//
// A [Client] owns the policy: limits, a pool of connections, and retries of work
// that certainly never started. [Each] spreads a Go function over many hosts.
// Code that takes the [Runner] interface can be audited, dry-run or tested by
// wrapping it, or by giving the Client package memtransport's fleet.
//
// Every error from an operation on a host is a [*transport.Error].
package runner
