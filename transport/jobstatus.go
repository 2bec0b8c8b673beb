package transport

import "time"

// A JobState says where a job is in its life. The zero value means that the host
// has not said.
type JobState string

// The states.
const (
	JobAbsent     JobState = "absent"     // no job has this id
	JobRunning    JobState = "running"    // the host has just seen its wrapper alive
	JobExited     JobState = "exited"     // it ran to its end, with any exit status
	JobTimedOut   JobState = "timed-out"  // the host ended it at its total or idle limit
	JobStopped    JobState = "stopped"    // it was ended on request
	JobLost       JobState = "lost"       // the host rebooted, or its wrapper was killed
	JobUnreadable JobState = "unreadable" // its record is damaged, or of a newer format
)

// Ended reports whether the job has come to an end, of whatever sort.
func (s JobState) Ended() bool {
	return s == JobExited || s == JobTimedOut || s == JobStopped || s == JobLost
}

// A JobOffset is a place in a job's output: a count of bytes in each stream.
type JobOffset struct {
	Stdout int64 `json:"stdout"`
	Stderr int64 `json:"stderr"`
}

// A JobStatus is what a host knows of a job. It holds no secret.
type JobStatus struct {
	ID    string   `json:"id"`
	State JobState `json:"state"`
	// Instance tells this job from one that had its id earlier, and was removed.
	Instance string `json:"instance,omitempty"`
	// Created says that the request which this answers started the job.
	Created bool `json:"created,omitempty"`
	// EndsAtLogout says, with Created, that the host's logind kills a login's processes
	// when its connection closes, and that the job could not be put out of its reach.
	EndsAtLogout bool `json:"ends_at_logout,omitempty"`
	// PID is that of the job's wrapper on the host, or zero if there is none.
	PID int `json:"pid,omitempty"`
	// Started and Ended are by the host's clock, to the second. Ended is zero for
	// a job that runs or is lost.
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`

	// ExitCode is the exit status, 128+n after signal n, or -1 if there is none.
	ExitCode int `json:"exit_code"`
	// Effect is what became of the job's processes, with the pids of any Survivors.
	Effect    Effect `json:"effect"`
	Survivors []int  `json:"survivors,omitempty"`
	// Limit is the limit that ended a timed-out job, and Idle says that it was the
	// idle limit. Diagnosis is what the job was waiting for, if the host could say.
	Limit     time.Duration `json:"limit_ns,omitempty"`
	Idle      bool          `json:"idle,omitempty"`
	Diagnosis *Diagnosis    `json:"diagnosis,omitempty"`
	// Reason says why a job is lost or unreadable. It is safe to print.
	Reason string `json:"reason,omitempty"`

	// Size is how much output the host holds.
	Size JobOffset `json:"size"`
	// Truncated says that a job which has ended printed more than the log limit,
	// and LogFailed that the host could not store its output, as on a full disk.
	Truncated bool `json:"truncated,omitempty"`
	LogFailed bool `json:"log_failed,omitempty"`
	// OutputOpen says that the job exited, and something that it started still
	// held its output when Size was taken. More may have followed.
	OutputOpen bool `json:"output_open,omitempty"`
}
