package localtransport

import (
	"context"

	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/transport"
)

// Job implements [transport.JobKeeper]. Jobs are kept as on any host, but a job is
// an orphan, so a program that is PID 1 has to reap it.
func (c *conn) Job(ctx context.Context, req transport.JobRequest) (transport.JobReply, error) {
	if req.Verb == transport.JobBoot {
		return transport.JobReply{}, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: hostjob.ErrOwnMachine}
	}
	defer c.reaper.Sweep()
	return hostjob.Host{Run: c.Run, Adopt: c.reaper.Follow}.Job(ctx, req)
}
