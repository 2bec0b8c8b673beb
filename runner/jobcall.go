package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/internal/remote/supervisor"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// jobLostAfter is the most silence that an exchange about a job puts up with. It
// costs nothing to repeat one, so a new connection beats waiting out a blip.
const jobLostAfter = 20 * time.Second

// Job implements [Runner].
func (c *Client) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	_, cannotBecome := supervisor.Become(host.Become, Command{BecomeUser: req.BecomeUser})
	invalid := cmp.Or(req.Validate(), cannotBecome)

	op := c.newOperation("job "+string(req.Verb), host, req.Limits)
	inForce := op.limits
	if req.Verb == transport.JobStart {
		req.Command.Limits.Command = cmp.Or(req.Command.Limits.Command, c.limits.Command, hostjob.DefaultLimit)
		req.Command.Limits = req.Command.Limits.Or(c.limits)
		op.command = &req.Command
	}
	op.limits = exchangeLimits(req, inForce)
	call := &jobCall{op: op, req: req, out: op.newOutput(req.Stdout, req.Stderr), stall: inForce.Stall}
	op.output = nil // a snapshot could not hide the job's secrets in it, for they are not known here

	err := op.perform(ctx, plan{invalid: invalid, work: call.work, settle: call.settle, judge: call.judge})
	var reply transport.JobReply
	if got := call.reply.Load(); got != nil {
		reply = *got
	}
	reply.Limits = inForce
	if err == nil && call.polled.Load() && reply.Status.State == transport.JobRunning {
		c.pauseBetweenPolls(ctx, req.Hold)
	}
	return reply, err
}

// pauseBetweenPolls stands in for the hold of a read that could not wait on the
// host. The pause grows with the number of such reads, which bounds their rate.
func (c *Client) pauseBetweenPolls(ctx context.Context, hold time.Duration) {
	polling := time.Duration(c.polling.Add(1))
	defer c.polling.Add(-1)
	pause := time.NewTimer(min(hold, max(time.Second, polling*100*time.Millisecond)))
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

// A jobCall is the state of one call of [Client.Job].
type jobCall struct {
	op     *operation
	req    transport.JobRequest
	out    *output
	stall  time.Duration
	polled atomic.Bool                        // the read was not held on the host
	reply  atomic.Pointer[transport.JobReply] // for a driver that was abandoned may still return
}

func (c *jobCall) work(ctx context.Context, conn transport.Conn) error {
	req := c.req
	if _, own := conn.(transport.JobKeeper); own && req.Verb == transport.JobStart {
		if err := transport.Require(conn, req.Command.Needs()...); err != nil {
			return err
		}
	}
	if req.Verb == transport.JobRead && req.Hold > 0 {
		c.op.mu.Lock()
		slot := c.op.slot
		c.op.mu.Unlock()
		if !slot.tryPark() {
			req.Hold = 0
		}
		c.polled.Store(req.Hold == 0)
	}
	req.Limits, req.KeepSession = c.op.limits, c.op.client.pool.policy.keepSession()
	if req.Stdout != nil {
		req.Stdout = outputStream{c.out, 0}
	}
	if req.Stderr != nil {
		req.Stderr = outputStream{c.out, 1}
	}
	reply, err := hostjob.Ask(ctx, conn, req, c.op.beat)
	c.reply.Store(&reply)
	return err
}

func (c *jobCall) settle() error {
	if missed := c.out.close(); missed != nil {
		return missed
	}
	return nil
}

// judge makes the error speak of the job, and not of the script that asked about it.
func (c *jobCall) judge(err error) error {
	e, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err
	}
	if e.Kind == transport.ErrIdle {
		e.Limit, e.Option = c.stall, setting(c.op.own.Stall, "Stall", "WithStallTimeout")
		e.Err = &reworded{fmt.Sprintf("no progress for %v", c.stall), []error{e.Err}}
	}
	// What the script waits for says nothing of the job, unless that is the records' disk.
	if e.Diagnosis != nil && e.Diagnosis.Kind != transport.BlockedOnMount {
		e.Diagnosis = nil
	}
	if e.Op == c.op.name && e.Kind != transport.ErrConfig && c.req.ID != "" {
		e.Op += " " + c.req.ID
	}
	if e.Kind != transport.ErrConfig && (c.req.Verb != transport.JobStart || e.Effect != transport.NotStarted) {
		e.Effect, e.Survivors = transport.Unknown, nil
	}
	return e
}
