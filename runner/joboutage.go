package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const defaultReconnect = 24 * time.Hour

// passing reports whether err is trouble that may be gone at the next attempt. A
// refused login is not: trying again would get the address blocked.
func passing(err error) bool {
	e, ok := errors.AsType[*transport.Error](err)
	return ok && (e.Kind == transport.ErrLost || e.Kind == transport.ErrUnreachable || e.Kind == transport.ErrTimeout || e.Kind == transport.ErrIdle)
}

// An outage is a spell during which a job's host cannot be asked.
type outage struct {
	job     *JobHandle
	limit   time.Duration
	since   time.Time
	waiting backoff
	last    error
	expired bool
}

func (j *JobHandle) newOutage() *outage {
	return &outage{job: j, limit: cmp.Or(j.reconnect, defaultReconnect)}
}

// rideOut reports whether to try again after err, and first waits for that.
func (o *outage) rideOut(ctx context.Context, err error) bool {
	if ctx.Err() != nil || !passing(err) {
		return false
	}
	if o.last == nil {
		o.since = time.Now()
	}
	o.last = err
	ctx, cancel := context.WithTimeout(ctx, o.limit-time.Since(o.since))
	defer cancel()
	o.expired = ctx.Err() != nil || !o.waiting.sleep(ctx, 100*time.Millisecond, 10*time.Second)
	return !o.expired
}

// end notes that the host has been heard from.
func (o *outage) end() { o.last, o.waiting = nil, backoff{} }

// explain returns the error of a call whose last attempt failed with err.
func (o *outage) explain(ctx context.Context, err error) error {
	switch {
	case o.last == nil:
		return err
	case ctx.Err() != nil:
		e := transport.Interrupted(ctx, "", transport.Unknown)
		e.Err = fmt.Errorf("%w; last attempt: %s", e.Err, reason(o.last))
		return o.job.fail(*e)
	case o.expired:
		return o.job.fail(transport.Error{
			Kind: transport.ErrLost, Limit: o.limit, Option: "WithJobReconnect",
			Err: fmt.Errorf("the host was not reached again within %v; last attempt: %s", o.limit, reason(o.last)),
		})
	}
	return err
}

// insist makes an exchange, and repeats it for as long as the host is out of reach.
func (j *JobHandle) insist(ctx context.Context, req transport.JobRequest) (transport.JobReply, error) {
	for outage := j.newOutage(); ; {
		reply, err := j.ask(ctx, req)
		if err == nil {
			return reply, nil
		}
		if !outage.rideOut(ctx, err) {
			return reply, outage.explain(ctx, err)
		}
	}
}
