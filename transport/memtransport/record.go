package memtransport

import (
	"maps"
	"slices"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

const maxRecordedStdin = 1 << 20

// A Call is one attempt to run a command.
type Call struct {
	Host inventory.Host
	// Command is as it reached the fleet, without its streams.
	Command transport.Command
	// Started is false if the call ended before its script began.
	Started bool
	// Stdin is the first MiB of what the script read, with [ReadStdin] or in a [Func].
	Stdin string
	// Signals and Sizes are what its [transport.Control] has sent, in order.
	Signals []transport.Signal
	Sizes   []transport.Size
	// Start and End are the times of the call. End is zero until it returns.
	Start, End time.Time
	// ExitCode and Err are what it returned.
	ExitCode int
	Err      error
}

// A record is a Call in less memory. The fleet's mu guards it.
type record struct {
	host       *inventory.Host
	command    transport.Command
	started    bool
	stdin      []byte
	signals    []transport.Signal
	sizes      []transport.Size
	start, end time.Time
	status     int
	err        error
}

// Calls returns the calls so far, in the order in which they began.
func (f *Fleet) Calls() []Call {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls := make([]Call, len(f.records))
	for i, r := range f.records {
		calls[i] = Call{
			Host: *r.host, Command: written(r.command), Started: r.started, Stdin: string(r.stdin),
			Signals: slices.Clone(r.signals), Sizes: slices.Clone(r.sizes),
			Start: r.start, End: r.end, ExitCode: r.status, Err: r.err,
		}
	}
	return calls
}

// StopRecording keeps later calls out of [Fleet.Calls] and [Fleet.Operations], so that the fleet's
// memory does not grow in a benchmark or a long simulation.
func (f *Fleet) StopRecording() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unrecorded = true
}

// Stats counts what a fleet has been asked for, and what it still holds.
type Stats struct {
	// Dials is the number of attempts to connect, failed ones too.
	Dials int
	// Conns is the number of connections, dead or alive, that have not been closed.
	Conns int
	// Running is the number of commands that are running on the hosts, whether
	// or not a call still waits for them.
	Running int
}

// Stats returns the counts at this moment.
func (f *Fleet) Stats() Stats {
	f.mu.Lock()
	defer f.mu.Unlock()
	return Stats{Dials: f.dials, Conns: len(f.conns), Running: len(f.running)}
}

func (f *Fleet) beginRecord(host *inventory.Host, cmd transport.Command) *record {
	r := &record{host: host, command: written(cmd), start: time.Now()}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.unrecorded {
		f.records = append(f.records, r)
	}
	return r
}

func (f *Fleet) endRecord(r *record, status int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.end, r.status, r.err = time.Now(), status, err
}

func (f *Fleet) recordStdin(r *record, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.unrecorded {
		r.stdin = append(r.stdin, data[:min(len(data), maxRecordedStdin-len(r.stdin))]...)
	}
}

// written returns a copy of cmd that shares nothing with it, and has no streams.
func written(cmd transport.Command) transport.Command {
	cmd.Args, cmd.Env = slices.Clone(cmd.Args), maps.Clone(cmd.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.OnStart = nil, nil, nil, nil
	return cmd
}
