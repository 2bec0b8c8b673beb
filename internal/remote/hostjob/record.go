package hostjob

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/diagnose"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// version is that of the records which sh/wrapper.sh writes.
const version = 1

// An entry is one job as a script reported it.
type entry struct {
	id, state, size       string
	claim, outcome, facts []string
	gone, removed         bool
}

func (e *entry) note(word, text string) {
	switch word {
	case "state":
		e.state = text
	case "size":
		e.size = text
	case "claim":
		e.claim = append(e.claim, text)
	case "outcome":
		e.outcome = append(e.outcome, text)
	case "facts":
		e.facts = append(e.facts, text)
	case "gone":
		e.gone = true
	case "removed":
		e.removed = true
	}
}

func (e *entry) digest() string { return readFields("claim", e.claim).text("digest") }
func (e *entry) killed() []int  { return pids(readFields("outcome", e.outcome).values["killed"]) }

// status returns what the record says, or that it cannot be trusted to say anything.
func (e *entry) status() transport.JobStatus {
	id := hosttext.Line(e.id)
	if (transport.JobRequest{Verb: transport.JobRead, ID: e.id}).Validate() == nil {
		id = e.id
	}
	st := transport.JobStatus{ID: id, ExitCode: -1}
	if err := e.read(&st); err != nil {
		return transport.JobStatus{ID: id, State: transport.JobUnreadable, ExitCode: -1, Reason: hosttext.Excerpt(err.Error(), maxMessage)}
	}
	return st
}

func (e *entry) read(st *transport.JobStatus) error {
	if len(e.claim) > 0 {
		// The first line is all that later versions are sure to keep.
		number, ours := strings.CutPrefix(e.claim[0], "inhaul-job ")
		if n, err := strconv.ParseUint(number, 10, 64); ours && err == nil && n > version {
			return fmt.Errorf("the job's record is of version %d, and this program knows only version %d: upgrade it", n, version)
		}
	}
	claim := readFields("claim", e.claim)
	claim.oneOf("inhaul-job", strconv.Itoa(version))
	claim.text("digest")
	claim.text("grace")
	claim.present("boot")
	claim.present("birth")
	st.Instance, st.PID, st.Started = claim.token("instance"), int(claim.number("pid", 1<<31-1)), claim.time("started")
	if claim.err != nil {
		return claim.err
	}
	st.Size, _ = parseSize(e.size)
	switch e.state {
	case "alive":
		st.State = transport.JobRunning
	case "dead":
		st.State, st.Reason = transport.JobLost, wrapperKilled
	case "rebooted":
		st.State, st.Reason = transport.JobLost, Rebooted
	case "ended":
		return e.readOutcome(st)
	default:
		return errors.New("the host did not say whether the job runs")
	}
	return nil
}

func (e *entry) readOutcome(st *transport.JobStatus) error {
	f := readFields("outcome", e.outcome)
	f.oneOf("instance", st.Instance)
	st.Ended, st.Size = f.time("ended"), parsed(f, "size", parseSize)
	st.Truncated, st.LogFailed = f.yes("capped"), f.yes("failed")
	switch state := f.oneOf("state", "exited", "timed-out", "idle", "stopped", "lost"); state {
	case "exited":
		st.State, st.Effect, st.ExitCode = transport.JobExited, transport.Exited, int(f.number("exit", 255))
		st.OutputOpen = f.values["open"] == "yes"
		return f.err
	case "lost":
		st.State, st.Reason, st.Ended = transport.JobLost, wrapperKilled, time.Time{}
	case "stopped":
		st.State = transport.JobStopped
	default:
		st.State, st.Idle, st.Limit = transport.JobTimedOut, state == "idle", parsed(f, "limit", time.ParseDuration)
		st.Diagnosis = diagnose.Explain(e.facts)
	}
	if st.Survivors = pids(f.present("survivors")); len(st.Survivors) > 0 {
		st.Effect = transport.Survivors
	} else if f.yes("sure") && st.State != transport.JobLost {
		st.Effect = transport.Stopped
	}
	return f.err
}

// fields are the lines of one file of a record. err is the first thing found wrong.
type fields struct {
	file   string
	values map[string]string
	err    error
}

func readFields(file string, lines []string) *fields {
	f := &fields{file: file, values: map[string]string{}}
	end := slices.Index(lines, "end")
	if end < 0 {
		f.damaged("is missing or incomplete")
		return f
	}
	for _, line := range lines[:end] {
		key, value, _ := strings.Cut(line, " ")
		if _, again := f.values[key]; again {
			f.damaged("repeats a line")
		}
		f.values[key] = value
	}
	return f
}

func (f *fields) damaged(how string) {
	if f.err == nil {
		f.err = fmt.Errorf("the job's record is damaged: its %s %s", f.file, how)
	}
}

func (f *fields) check(key string, ok bool) {
	if !ok {
		f.damaged("has no valid " + strconv.Quote(key))
	}
}

func (f *fields) present(key string) string {
	value, ok := f.values[key]
	f.check(key, ok)
	return value
}

func (f *fields) text(key string) string {
	f.check(key, f.values[key] != "")
	return f.values[key]
}

func (f *fields) token(key string) string {
	f.check(key, strings.Trim(f.text(key), "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == "")
	return f.values[key]
}

func (f *fields) oneOf(key string, allowed ...string) string {
	f.check(key, slices.Contains(allowed, f.values[key]))
	return f.values[key]
}

func (f *fields) yes(key string) bool { return f.oneOf(key, "yes", "no") == "yes" }

func (f *fields) number(key string, most uint64) uint64 {
	n, err := strconv.ParseUint(f.values[key], 10, 64)
	f.check(key, err == nil && n <= most)
	return n
}

func (f *fields) time(key string) time.Time { return parsed(f, key, parseTime) }

func parsed[T any](f *fields, key string, parse func(string) (T, error)) T {
	value, err := parse(f.values[key])
	f.check(key, err == nil)
	return value
}

func parseTime(text string) (time.Time, error) {
	seconds, err := strconv.ParseUint(text, 10, 37) // a year of four digits, which JSON needs
	if err != nil {
		return time.Time{}, err
	}
	return time.Unix(int64(seconds), 0), nil
}

func parseSize(text string) (transport.JobOffset, error) {
	first, second, _ := strings.Cut(text, " ")
	stdout, err1 := strconv.ParseUint(first, 10, 62)
	stderr, err2 := strconv.ParseUint(second, 10, 62)
	if err := errors.Join(err1, err2); err != nil {
		return transport.JobOffset{}, err
	}
	return transport.JobOffset{Stdout: int64(stdout), Stderr: int64(stderr)}, nil
}
