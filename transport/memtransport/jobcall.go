package memtransport

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/transport"
)

// A jobCall is the client's side of one request about jobs.
type jobCall struct {
	*run
	fleet *Fleet
	req   transport.JobRequest
	shelf shelf
}

// Job implements [transport.JobKeeper].
func (c *conn) Job(ctx context.Context, req transport.JobRequest) (_ transport.JobReply, err error) {
	defer c.fleet.log(c.host, "job "+string(req.Verb), req.ID)(&err)
	r := &run{conn: c, cmd: transport.Command{BecomeUser: req.BecomeUser}, limits: req.Limits.Or(transport.Limits{})}
	defer r.watchLink()()
	transport.Enter(ctx, transport.PhaseSession, "")
	if err := r.openSession(); err != nil {
		return transport.JobReply{}, err
	}
	defer r.closeSession()
	if err := r.approach(ctx, transport.PhaseCommand); err != nil {
		return transport.JobReply{}, err
	}

	user := c.host.User
	if c.host.Become.Enabled {
		user = cmp.Or(c.host.Become.User, "root")
	}
	call := &jobCall{run: r, fleet: c.fleet, req: req, shelf: shelf{c.host.Name, cmp.Or(req.BecomeUser, user), req.Dir}}
	reply, j, err := call.act()
	if err == nil && j != nil {
		reply.Status, err = call.watch(ctx, j)
	}
	return reply, err
}

// act does what takes no time, and returns the job if there is more to do.
func (c *jobCall) act() (reply transport.JobReply, _ *job, err error) {
	f, req := c.fleet, c.req
	f.mu.Lock()
	defer f.mu.Unlock()
	jobs := f.jobs[c.shelf]
	switch req.Verb {
	case transport.JobBoot:
		o, _ := f.outages.latest(c.shelf.host)
		return transport.JobReply{BootID: fmt.Sprint("boot-", o.serial)}, nil, nil
	case transport.JobList, transport.JobPrune:
		for _, id := range slices.Sorted(maps.Keys(jobs)) {
			if st := jobs[id].report(); req.Verb == transport.JobList {
				reply.Jobs = append(reply.Jobs, st)
			} else if hostjob.Prunable(st, req.Age, time.Now()) {
				reply.Jobs = append(reply.Jobs, st)
				delete(jobs, id)
			}
		}
		return reply, nil, nil
	default:
	}

	j := jobs[req.ID]
	switch {
	case j == nil && req.Verb == transport.JobStart:
		reply.Status, err = c.create()
		return reply, nil, err
	case j == nil:
		return transport.JobReply{Status: transport.JobStatus{ID: req.ID, State: transport.JobAbsent, ExitCode: -1}}, nil, nil
	case req.Instance != "" && req.Instance != j.status.Instance:
		return reply, nil, hostjob.Conflict(hostjob.ErrOtherInstance)
	case req.Verb == transport.JobStart && j.digest != hostjob.Digest(req):
		err = hostjob.Conflict(hostjob.ErrOtherCommand)
	case req.Verb == transport.JobRemove && j.status.State == transport.JobRunning:
		err = hostjob.Conflict(hostjob.ErrRunning)
	case req.Verb == transport.JobRemove:
		delete(jobs, req.ID)
	case req.Verb == transport.JobStop:
		j.process.terminate(errStopped)
		return reply, j, nil
	case req.Verb == transport.JobRead:
		return reply, j, nil
	}
	return transport.JobReply{Status: j.report()}, nil, err
}

// create starts the job. The caller holds the fleet's mu.
func (c *jobCall) create() (transport.JobStatus, error) {
	f := c.fleet
	j, err := f.startJob(c.conn.host, c.req)
	if err != nil {
		return transport.JobStatus{}, err
	}
	if f.jobs[c.shelf] == nil {
		f.jobs[c.shelf] = map[string]*job{}
	}
	f.jobs[c.shelf][c.req.ID] = j
	st := j.status
	st.Created = true
	return st, nil
}

// watch delivers j's output until j ends or the request has been held long enough.
func (c *jobCall) watch(ctx context.Context, j *job) (transport.JobStatus, error) {
	req, hold := c.req, c.req.Hold
	if req.Verb == transport.JobStop {
		hold = time.Second // each time, to show that the host is at it
	}
	due, last := after(hold), hold == 0
	for {
		c.fleet.mu.Lock()
		st, logs, changed, carries := j.report(), j.logs, j.changed, c.conn.carries()
		c.fleet.mu.Unlock()
		if carries {
			hostjob.Heard(ctx)
			if err := send(req.Stdout, logs[0], &req.From.Stdout, req.Until.Stdout); err != nil {
				return transport.JobStatus{}, localError(fmt.Errorf("writing stdout: %w", err))
			}
			if err := send(req.Stderr, logs[1], &req.From.Stderr, req.Until.Stderr); err != nil {
				return transport.JobStatus{}, localError(fmt.Errorf("writing stderr: %w", err))
			}
			if last || st.State != transport.JobRunning {
				return st, nil
			}
		}
		select {
		case <-changed:
		case <-due:
			if last = req.Verb == transport.JobRead; !last {
				due = after(hold)
			}
		case <-c.link.Done():
			return transport.JobStatus{}, c.lost(transport.PhaseCommand, transport.Unknown)
		case <-ctx.Done():
			return transport.JobStatus{}, transport.Interrupted(ctx, transport.PhaseCommand, transport.Stopped)
		}
	}
}

// send writes log from *offset, up to until unless that is zero, and advances *offset.
func send(w io.Writer, log []byte, offset *int64, until int64) error {
	end := min(int64(len(log)), cmp.Or(until, int64(len(log))))
	if *offset >= end {
		return nil
	}
	data := log[*offset:end]
	*offset = end
	return writeAll(w, data)
}
