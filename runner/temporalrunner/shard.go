package temporalrunner

import (
	"fmt"
	"time"
)

// These names are in histories, so they never change.
const (
	workflowName  = "inhaul.Fleet"
	activityName  = "inhaul.Shard"
	progressQuery = "inhaul.Progress"
	signalPrefix  = "inhaul.Report/"

	homeLostSignal = "inhaul.HomeZoneLost"
	launchMemo     = "inhaul.LaunchTimeout"
)

// activityFor returns the name of the activity that takes the shards of runs in a format.
func activityFor(format int) string {
	if format == 1 {
		return activityName
	}
	return fmt.Sprint(activityName, format)
}

// A mode says what is to be done with hosts.
type mode string

const (
	modeRun     mode = ""       // start their jobs, or attach to them
	modeFinish  mode = "finish" // attach, but start nothing
	modeStop    mode = "stop"   // stop the jobs, and start nothing
	modeCleanup mode = "sweep"  // remove the records of jobs whose outcomes are in the history
)

// A shard is the activity's input: some hosts of one zone.
type shard struct {
	Key       string        `json:"key"`
	Number    int           `json:"number"`
	Zone      string        `json:"zone,omitempty"`
	Mode      mode          `json:"mode,omitempty"`
	Halt      outcome       `json:"halt,omitzero"`
	Command   command       `json:"command"`
	Upload    *upload       `json:"upload,omitempty"` // in place of Command
	Hosts     []string      `json:"hosts"`
	Stages    string        `json:"stages"` // a stage for each host
	Slots     int           `json:"slots"`
	Tolerate  int           `json:"tolerate"` // further failures; negative for any
	LostAfter time.Duration `json:"lost_after"`
	// Identities has one for each host, unless no host of the run has any.
	Identities []string `json:"identities,omitempty"`
	// ReportEvery is the least time between two of the shard's signals.
	ReportEvery time.Duration `json:"report_every,omitempty"`
}

// A mark is a worker's status for one host of its shard.
type mark byte

const (
	waiting  mark = '.' // nothing yet
	watching mark = 'w' // the host has confirmed the job, or the upload has begun

	// With any other mark the worker is done with the host, and never touches it again.

	returned        mark = '<' // it is as it was
	returnedInDoubt mark = '?' // the job may have started
	returnedBegun   mark = 'b' // the job has started
	finished        mark = 'F' // it has its outcome, and the record may go
	finishedKeep    mark = 'K' // it has its outcome, and no record that may go
	finishedUnsaved mark = 'U' // it has its outcome, but the sink refused the result
)

func (m mark) final() bool { return m != waiting && m != watching }

// A report is the status of all of a shard's hosts. It is the activity's
// result, its heartbeat, and the signal that frees slots while it runs. Each repeats
// the last, so any may be lost.
type report struct {
	Number   int       `json:"number"`
	Marks    string    `json:"marks"` // a mark for each host
	Failures []failure `json:"failures,omitempty"`
}

// A failure is the hosts of a shard that have one outcome, other than success.
type failure struct {
	Outcome outcome `json:"verdict"`
	Hosts   []int   `json:"hosts"`
}
