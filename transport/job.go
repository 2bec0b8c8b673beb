package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const maxJobID = 200

// MaxJobStdin is the most input that a job can be given.
const MaxJobStdin = 16 << 20

// A JobKeeper is a [Conn] that keeps jobs in a way of its own. Any other Conn gets
// them through its Run, which takes a POSIX sh on the host.
type JobKeeper interface {
	// Job carries out req, whose defaults are filled in. It reports phases, and
	// returns once ctx ends, as [Conn.Run] does; no job is affected by that. It
	// makes one write at a time, and starts none after it returns.
	//
	// The error is about the request, never about the job: one that has failed,
	// is absent or cannot be read is a reply like any other.
	Job(ctx context.Context, req JobRequest) (JobReply, error)
}

// A JobVerb says what a [JobRequest] asks for. Each may safely be repeated.
type JobVerb string

// The verbs.
const (
	// JobStart starts Command unless the id is taken: by the same command, which is
	// no error, or by another, which is [ErrConflict].
	JobStart JobVerb = "start"
	// JobRead reports the job, after writing its output to the writers that are
	// given and waiting for as long as Hold says.
	JobRead JobVerb = "read"
	// JobStop ends the job's process tree, and reports the job once that is done.
	JobStop JobVerb = "stop"
	// JobRemove deletes the job's record and reports it as it was. A running job
	// gives [ErrConflict].
	JobRemove JobVerb = "remove"
	// JobList reports every job.
	JobList JobVerb = "list"
	// JobPrune removes the jobs that ended at least Age ago, and reports them.
	JobPrune JobVerb = "prune"
	// JobBoot reports the host's boot id, ahead of a reboot and after it.
	JobBoot JobVerb = "boot"
)

// A JobRequest is one exchange with a host about its jobs.
type JobRequest struct {
	Verb JobVerb
	// ID names the job, for start, read, stop and remove.
	ID string
	// Instance, if set, keeps read and remove to the job with this
	// [JobStatus.Instance]. Another job under its id gives [ErrConflict].
	Instance string
	// Dir holds the records. Zero means the default, under the home directory.
	Dir string
	// BecomeUser is whose jobs these are, in place of what the host's Become says.
	BecomeUser string

	// Command is the job, for start. It has no streams; its Command, Idle and Grace
	// limits are the job's.
	Command Command
	// Stdin is all of the job's input, for start.
	Stdin []byte `json:"-"`
	// MaxLog is how many bytes of each stream the host keeps, for start. It is a
	// multiple of 1024.
	MaxLog int64

	// Stdout and Stderr receive the output, for read. A nil one's is not fetched.
	Stdout, Stderr io.Writer `json:"-"`
	// From is where in the output to begin, and Until, for a stream where it is
	// not zero, where to stop.
	From, Until JobOffset
	// Hold makes read go on while the job runs, for about this long.
	Hold time.Duration

	// Age is for prune, and is measured by the host's clock.
	Age time.Duration

	// Limits and KeepSession are as in a [Command], for the exchange itself.
	Limits      Limits
	KeepSession time.Duration `json:"-"`
}

// A JobReply is a host's answer to a [JobRequest].
type JobReply struct {
	// Status is the job that the request named.
	Status JobStatus
	// Jobs is the answer to list and prune, in the order of the ids.
	Jobs []JobStatus
	// BootID is the answer to boot. It changes when the host boots, and only then.
	BootID string
	// Limits are those that the runner had in force. A driver leaves them zero.
	Limits Limits
}

// Validate reports why r cannot be carried out.
func (r JobRequest) Validate() error {
	switch r.Verb {
	case JobStart, JobRead, JobStop, JobRemove:
		if err := validateJobID(r.ID); err != nil {
			return err
		}
	case JobList, JobPrune, JobBoot:
	default:
		return fmt.Errorf("%q is not something that can be asked about a job", r.Verb)
	}
	switch {
	case hasNUL(r.Dir) || hasNUL(r.BecomeUser) || hasNUL(r.Instance):
		return errors.New("the job's directory, user or instance has a NUL byte")
	case min(r.From.Stdout, r.From.Stderr, r.Until.Stdout, r.Until.Stderr) < 0:
		return errors.New("an offset in the job's output is negative")
	case r.Age < 0 || r.Hold < 0:
		return fmt.Errorf("the age or the time to wait is negative (%v)", min(r.Age, r.Hold))
	case r.Verb == JobStart:
		if err := r.validateStart(); err != nil {
			return err
		}
	}
	return r.Limits.Validate()
}

func (r JobRequest) validateStart() error {
	switch cmd := r.Command; {
	case cmd.PTY || cmd.Raw || len(cmd.Prompts) > 0:
		return errors.New("a job cannot have PTY, Raw or Prompts: they end with the link")
	case cmd.OnStart != nil:
		return errors.New("a job cannot have OnStart: it outlives the call that starts it")
	case cmd.Stdin != nil || cmd.Stdout != nil || cmd.Stderr != nil:
		return errors.New("a job outlives the streams of the call that starts it; follow its output instead")
	case cmd.BecomeUser != "" && cmd.BecomeUser != r.BecomeUser:
		return fmt.Errorf("the command becomes %q, so its record is that user's; name the user for the job too (WithJobUser)", cmd.BecomeUser)
	case len(r.Stdin) > MaxJobStdin:
		return fmt.Errorf("the job's input is over %d MiB; upload it as a file", MaxJobStdin>>20)
	case r.MaxLog < 0:
		return fmt.Errorf("the job's log limit is negative (%d); zero means the default", r.MaxLog)
	}
	return r.Command.Validate()
}

func validateJobID(id string) error {
	switch {
	case id == "":
		return errors.New("the job id is empty")
	case len(id) > maxJobID:
		return fmt.Errorf("the job id has %d bytes; the most is %d", len(id), maxJobID)
	case strings.Contains(id, "/") || id[0] == '.':
		return fmt.Errorf("the job id %q has a slash or starts with a dot", id)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return fmt.Errorf("the job id %q has a control character or is not UTF-8", id)
	}
	return nil
}
