package temporalrunner

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A Result is what became of one host.
type Result struct {
	// Run and Host are its key in a [Sink]. Run is the workflow's id and a suffix
	// that no other run has.
	Run  string `json:"run"`
	Host string `json:"host"`
	Zone string `json:"zone,omitempty"`
	// Job is the id of the host's [runner.Job]. An upload has none.
	Job string `json:"job"`

	// Err is nil for a success. Its kind, phase and effect are those of a local run.
	Err *transport.Error `json:"error,omitempty"`
	// ExitCode, Stdout, Stderr, Truncated and OutputOpen are as in a [runner.Result].
	ExitCode   int    `json:"exit_code"`
	Stdout     []byte `json:"stdout,omitempty"`
	Stderr     []byte `json:"stderr,omitempty"`
	Truncated  bool   `json:"truncated,omitempty"`
	OutputOpen bool   `json:"output_open,omitempty"`
	// Transfer is what the last worker's upload did. It is nil for a command, and in a
	// Brief result. An upload's ExitCode is 0, or -1 if it failed.
	Transfer *runner.TransferResult `json:"transfer,omitempty"`
	// Repeated says that an earlier worker may have done some or all of the upload. Transfer
	// does not count that, so the host may have changed though Transfer.Changed is false.
	Repeated bool `json:"repeated,omitempty"`
	// Duration is how long the last worker spent on the host.
	Duration time.Duration `json:"duration_ns,omitempty"`

	// Brief says that this is only what the history holds, with no output and no
	// message from the host: no worker saw the host to its end, or the sink lacks it.
	Brief bool `json:"brief,omitempty"`
}

// Progress says how far a run is. Workers report about once a second, and every
// few seconds in a run with thousands of hosts in flight.
type Progress struct {
	Hosts int `json:"hosts"`
	// A host that has its result is counted in one of these. Skipped is for
	// [transport.ErrSkipped].
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Skipped   int `json:"skipped"`
	// Unstored is how many of those results the sink refused. Their jobs' records,
	// with the output, stay on the hosts.
	Unstored int `json:"unstored"`
	// Wave is the current one of Waves, counted from 1.
	Wave  int `json:"wave"`
	Waves int `json:"waves"`
	// Halted says why no further host will begin, if so.
	Halted string `json:"halted,omitempty"`
	// Done says that the run has ended.
	Done bool `json:"done"`
}

// An outcome is the part of a result that enters the history. The zero value is success.
type outcome struct {
	Kind     transport.Kind   `json:"kind,omitempty"`
	Phase    transport.Phase  `json:"phase,omitempty"`
	Effect   transport.Effect `json:"effect,omitempty"`
	ExitCode int              `json:"exit_code,omitempty"`

	// Only the workflow sets these. Text from a host could hold a secret.
	Reason string        `json:"reason,omitempty"`
	Limit  time.Duration `json:"limit,omitempty"`
	Option string        `json:"option,omitempty"`
}

func outcomeOf(res Result) outcome {
	if res.Err == nil {
		return outcome{}
	}
	return outcome{Kind: res.Err.Kind, Phase: res.Err.Phase, Effect: res.Err.Effect, ExitCode: res.ExitCode}
}

// unstarted returns the outcome of a host that never began.
func unstarted(kind transport.Kind, reason string, limit time.Duration, option string) outcome {
	return outcome{Kind: kind, Phase: transport.PhaseQueue, Effect: transport.NotStarted, ExitCode: -1, Reason: reason, Limit: limit, Option: option}
}

// abandoned returns the outcome of a host whose job or upload no worker saw to its end.
func abandoned(phase transport.Phase, reason string, limit time.Duration, option string) outcome {
	return outcome{Kind: transport.ErrLost, Phase: phase, ExitCode: -1, Reason: reason, Limit: limit, Option: option}
}

// error returns o as the named host's error, or nil for success.
func (o outcome) error(host string) *transport.Error {
	if o.Kind == "" {
		return nil
	}
	e := &transport.Error{Host: host, Kind: o.Kind, Phase: o.Phase, Effect: o.Effect, Limit: o.Limit, Option: o.Option}
	switch {
	case o.Reason != "":
		e.Err = errors.New(o.Reason)
	case o.Kind == transport.ErrExit:
		e.ExitCode, e.Err = o.ExitCode, fmt.Errorf("exit status %d", o.ExitCode)
	default:
		e.Err = fmt.Errorf("%s error, whose details went to the worker's sink", string(o.Kind))
	}
	return e
}

// jobID returns the id of a run's job on a host. Two names for one machine get two jobs.
func jobID(run, host string) string {
	sum := sha256.Sum256([]byte(run + "\x00" + host))
	return fmt.Sprintf("temporal-%x", sum[:16])
}
