package memtransport

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var errStopped = errors.New("the job was stopped")

// A shelf is where one user's jobs are kept on one host.
type shelf struct{ host, user, dir string }

// A job is a process that belongs to no connection, and its record. The fleet's mu
// guards it; its methods expect that to be held.
type job struct {
	process *process
	digest  string
	maxLog  int64
	status  transport.JobStatus
	logs    [2][]byte
	capped  bool
	idle    *time.Timer
	changed chan struct{} // closed and replaced at each write, and at the end
}

// startJob starts req's command. The caller holds mu.
func (f *Fleet) startJob(host *inventory.Host, req transport.JobRequest) (*job, error) {
	cmd := req.Command
	rule, err := f.script(host.Name, cmd)
	if err != nil {
		return nil, err
	}
	rec := &record{host: host, command: written(cmd), started: true, start: time.Now()}
	if !f.unrecorded {
		f.records = append(f.records, rec)
	}
	f.jobsStarted++
	j := &job{digest: hostjob.Digest(req), maxLog: req.MaxLog, changed: make(chan struct{}), status: transport.JobStatus{
		ID: req.ID, State: transport.JobRunning, Instance: strconv.Itoa(f.jobsStarted), Started: time.Now(), ExitCode: -1,
	}}
	cmd.Stdin = bytes.NewReader(slices.Clone(req.Stdin))
	// The connection is the job's own, and nothing can break it.
	j.process = spawn(&run{conn: newConn(f, *host), cmd: cmd, limits: cmd.Limits, record: rec, job: j}, rule.steps)
	limit := cmd.Limits.Idle
	j.idle = j.process.schedule(limit, func() { j.process.terminate(&transport.Error{Kind: transport.ErrIdle, Limit: limit}) })
	return j, nil
}

func (j *job) write(data []byte, stderr bool) {
	if j.status.State != transport.JobRunning || len(data) == 0 {
		return
	}
	log, size := &j.logs[0], &j.status.Size.Stdout
	if stderr {
		log, size = &j.logs[1], &j.status.Size.Stderr
	}
	n := min(int64(len(data)), j.maxLog-*size)
	*log, *size, j.capped = append(*log, data[:n]...), *size+n, j.capped || n < int64(len(data))
	if j.idle != nil {
		j.idle.Reset(j.process.limits.Idle)
	}
	j.notify()
}

// report returns a copy of the job's status that shares nothing with it.
func (j *job) report() transport.JobStatus {
	st := j.status
	if st.Survivors = slices.Clone(st.Survivors); st.Diagnosis != nil {
		d := *st.Diagnosis
		d.Processes, st.Diagnosis = slices.Clone(d.Processes), &d
	}
	return st
}

func (j *job) notify() {
	close(j.changed)
	j.changed = make(chan struct{})
}

// finish records how the job's script has ended.
func (j *job) finish() {
	p, st := j.process, &j.status
	if st.State != transport.JobRunning {
		return
	}
	limit, _ := errors.AsType[*transport.Error](p.why)
	switch {
	case p.drain != nil:
		st.State, st.ExitCode, st.OutputOpen = transport.JobExited, p.drain.status, p.wasEnded
		p.status, p.why = p.drain.status, nil
	case limit != nil:
		st.State, st.Limit, st.Idle = transport.JobTimedOut, limit.Limit, limit.Kind == transport.ErrIdle
		st.Diagnosis = p.diagnosis
	case p.why != nil:
		st.State = transport.JobStopped
	case p.err != nil:
		j.lose(fmt.Sprintf("the job's script failed: %v", p.err))
		return
	default:
		st.State, st.ExitCode = transport.JobExited, p.status
	}
	switch {
	case st.State == transport.JobExited:
		st.Effect = transport.Exited
	case len(p.survivors) > 0:
		st.Effect, st.Survivors = transport.Survivors, slices.Clone(p.survivors)
	default:
		st.Effect = transport.Stopped
	}
	st.Ended, st.Truncated = time.Now(), j.capped
	p.record.end, p.record.status, p.record.err = st.Ended, p.status, p.why
	j.notify()
}

func (j *job) lose(reason string) {
	if j.status.State == transport.JobRunning {
		j.status.State, j.status.Reason = transport.JobLost, reason
		j.process.record.end, j.process.record.err = time.Now(), errors.New(reason)
		j.notify()
	}
}

// links returns the connections that a step of p's can break: its own or, for a
// job, all those to its host. The caller holds the fleet's mu.
func (p *process) links() []*conn {
	if p.job == nil {
		return []*conn{p.conn}
	}
	var links []*conn
	for c := range p.conn.fleet.conns {
		if c.host.Name == p.conn.host.Name {
			links = append(links, c)
		}
	}
	return links
}
