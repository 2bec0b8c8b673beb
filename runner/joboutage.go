package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/backoff"
	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/transport"
)

const defaultReconnect = 24 * time.Hour

// transient reports whether err is trouble that may be gone at the next attempt. A
// refused login is not: trying again would get the address blocked.
func transient(err error) bool {
	e, ok := errors.AsType[*transport.Error](err)
	return ok && (e.Kind == transport.ErrLost || e.Kind == transport.ErrUnreachable || e.Kind == transport.ErrTimeout || e.Kind == transport.ErrIdle)
}

// An outage is a time during which a job's host cannot be asked.
type outage struct {
	job     *JobHandle
	limit   time.Duration
	since   time.Time
	pause   backoff.Backoff
	last    error
	expired bool
}

func (j *JobHandle) newOutage() *outage {
	return &outage{job: j, limit: cmp.Or(j.reconnect, defaultReconnect)}
}

// retry reports whether to try again after err, and first waits for that.
func (o *outage) retry(ctx context.Context, err error) bool {
	if ctx.Err() != nil || !transient(err) {
		return false
	}
	if o.last == nil {
		o.since = time.Now()
	}
	o.last = err
	ctx, cancel := context.WithTimeout(ctx, o.limit-time.Since(o.since))
	defer cancel()
	o.expired = ctx.Err() != nil || o.pause.Sleep(ctx, 100*time.Millisecond, 10*time.Second) != nil
	return !o.expired
}

// end records that the host has answered.
func (o *outage) end() { o.last, o.pause = nil, backoff.Backoff{} }

// explain returns the error of a call whose last attempt failed with err.
func (o *outage) explain(ctx context.Context, err error) error {
	switch {
	case o.last == nil:
		return err
	case ctx.Err() != nil:
		e := transport.Interrupted(ctx, "", transport.Unknown)
		e.Err = fmt.Errorf("%w; last attempt: %s", e.Err, call.Reason(o.last))
		return o.job.fail(*e)
	case o.expired:
		return o.job.fail(transport.Error{
			Kind: transport.ErrLost, Limit: o.limit, Option: "WithJobReconnect",
			Err: fmt.Errorf("the host was not reached again within %v; last attempt: %s", o.limit, call.Reason(o.last)),
		})
	}
	return err
}

// askUntilReached makes an exchange, and repeats it for as long as the host is out of reach.
func (j *JobHandle) askUntilReached(ctx context.Context, req transport.JobRequest) (transport.JobReply, error) {
	for outage := j.newOutage(); ; {
		reply, err := j.ask(ctx, req)
		if err == nil {
			return reply, nil
		}
		if !outage.retry(ctx, err) {
			return reply, outage.explain(ctx, err)
		}
	}
}
