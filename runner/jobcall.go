package runner

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// jobLostAfter is the lost-after limit of an exchange about a job. An exchange is
// safe to repeat, so it gives up early and takes a new connection.
const jobLostAfter = 20 * time.Second

// Job implements [Runner].
func (c *Client) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	invalid := req.Validate()
	op := c.calls.New(call.JobExchange, "job "+string(req.Verb), host, req.Limits)
	inForce := op.Limits
	if req.Verb == transport.JobStart {
		req.Command.Limits.Command = cmp.Or(req.Command.Limits.Command, c.calls.Limits.Command, hostjob.DefaultLimit)
		req.Command.Limits = req.Command.Limits.Or(c.calls.Limits)
		op.Command = new(req.Command)
	}
	op.Limits = exchangeLimits(req, inForce)
	req.Limits, req.KeepSession, req.Command.PublicEnv = op.Limits, c.policy.keepSession(), nil
	// The output is kept out of snapshots, since the job's secrets are not known here.
	stdout, stderr := op.Streams.Output(req.Stdout, req.Stderr, op.Limits.Capture, op.Beat).Writers()
	if req.Stdout != nil {
		req.Stdout = stdout
	}
	if req.Stderr != nil {
		req.Stderr = stderr
	}

	x := &jobExchange{op: op, req: req}
	err := op.Do(ctx, call.Plan{Invalid: invalid, Work: x.work, Finish: x.finish})
	reply := *cmp.Or(x.reply.Load(), &transport.JobReply{})
	reply.Limits = inForce
	if err == nil && x.polled.Load() && reply.Status.State == transport.JobRunning {
		c.pauseBetweenPolls(ctx, req.Hold)
	}
	return reply, err
}

// pauseBetweenPolls stands in for the hold of a read that could not wait on the
// host. The pause grows with the number of such reads, which bounds their rate.
func (c *Client) pauseBetweenPolls(ctx context.Context, hold time.Duration) {
	polling := c.polling.Add(1)
	defer c.polling.Add(-1)
	pause := time.NewTimer(min(hold, max(time.Second, time.Duration(polling)*100*time.Millisecond)))
	defer pause.Stop()
	select {
	case <-pause.C:
	case <-ctx.Done():
	case <-c.closed.Done():
	}
}

// exchangeLimits returns the limits of the exchange itself. The command and idle
// limits are meant for the job; what bounds an exchange is that it stalls.
func exchangeLimits(req transport.JobRequest, l Limits) Limits {
	quiet := req.Hold
	if req.Verb == transport.JobStop || req.Verb == transport.JobRemove {
		quiet = l.Grace
	}
	l.Command, l.Idle = watchdog.Never, watchdog.Never
	if l.Stall < watchdog.Never-quiet {
		l.Idle = l.Stall + quiet
	}
	l.LostAfter = cmp.Or(req.Limits.LostAfter, min(l.LostAfter, jobLostAfter))
	l.Capture = 1
	return l
}

// A jobExchange is the state of one call of [Client.Job].
type jobExchange struct {
	op     *call.Call
	req    transport.JobRequest
	polled atomic.Bool                        // the read was not held on the host
	reply  atomic.Pointer[transport.JobReply] // a driver that was abandoned may still set it
}

// work makes one attempt.
func (x *jobExchange) work(ctx context.Context, slot *pool.Slot) error {
	req := x.req
	if _, keeper := slot.Conn.(transport.JobKeeper); keeper { // any other driver sees only our script
		if err := transport.Require(slot.Conn, req.Command.Needs()...); err != nil {
			return err
		}
	}
	if req.Verb == transport.JobRead && req.Hold > 0 {
		if parked := slot.TryPark(); !parked {
			req.Hold = 0
		}
		x.polled.Store(req.Hold == 0)
	}
	reply, err := hostjob.Ask(ctx, slot.Conn, req, x.op.Beat)
	x.reply.Store(&reply)
	return err
}

// finish makes the error describe the job, and not the script that asked about it.
func (x *jobExchange) finish(err error) error {
	e, ok := errors.AsType[*transport.Error](err)
	if !ok || e.Kind == transport.ErrConfig {
		return err
	}
	// What the script waits for says nothing of the job, unless that is the records' disk.
	if e.Diagnosis != nil && e.Diagnosis.Kind != transport.BlockedOnMount {
		e.Diagnosis = nil
	}
	if e.Op != "connect" && x.req.ID != "" {
		e.Op += " " + x.req.ID
	}
	if x.req.Verb != transport.JobStart || e.Effect != transport.NotStarted {
		e.Effect, e.Survivors = transport.Unknown, nil
	}
	return e
}
