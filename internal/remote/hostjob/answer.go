package hostjob

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/marker"
	"github.com/inhaul/inhaul/transport"
)

const (
	maxLine    = 4 << 10
	maxAnswer  = 256 << 20 // not counting the logs
	maxMessage = 400
)

// An answer takes in what a script prints. The package comment lists the lines.
type answer struct {
	scanner marker.Scanner
	logs    map[string]io.Writer
	heard   func()
	gate    *gate // for a start

	line []byte // the start of one
	read int    // of lines
	log  string // whose bytes are arriving, if any
	left int64  // of those

	jobs            []*entry
	sessions        []int
	orphans         []int
	now             time.Time
	boot            string
	failure         string
	justEnded, done bool
	mayHaveRun      bool // this start's own job
	endsAtLogout    bool
	broken          error
}

func newAnswer(nonce string, stdout, stderr io.Writer, heard func()) *answer {
	a := &answer{logs: map[string]io.Writer{"stdout": stdout, "stderr": stderr}, heard: heard}
	a.scanner = marker.Scanner{Prefix: []byte(marker.Lead + nonce), Data: a.takeData, Marker: a.takeMarker}
	return a
}

func (a *answer) Write(p []byte) (int, error) {
	a.heard()
	a.scanner.Scan(p)
	if a.broken != nil {
		return 0, a.broken
	}
	return len(p), nil
}

func (a *answer) fail(kind transport.Kind, cause error) {
	if a.broken == nil {
		a.broken = &transport.Error{Kind: kind, Phase: transport.PhaseCommand, Err: cause}
	}
}

// takeMarker begins or ends a piece of a log. Without a marker at its end, a read
// that failed on the host would let the script's next lines pass for output.
func (a *answer) takeMarker(body []byte) {
	if a.left > 0 {
		a.fail(transport.ErrFile, fmt.Errorf("the host could not read all of the job's %s: its log was cut short, or is unreadable", a.log))
	}
	a.log = ""
	if header, ok := strings.CutPrefix(string(body), "data "); ok {
		var size string
		var err error
		a.log, size, _ = strings.Cut(header, " ")
		a.left, err = strconv.ParseInt(size, 10, 64)
		if err != nil || a.logs[a.log] == nil {
			a.fail(transport.ErrProtocol, errors.New("the host sent output that was not asked for"))
		}
	}
}

func (a *answer) takeData(p []byte) {
	switch {
	case a.broken != nil:
	case a.log == "":
		a.takeLines(p)
	case int64(len(p)) > a.left:
		a.fail(transport.ErrProtocol, errors.New("the host sent more of the job's output than it announced"))
	default:
		a.left -= int64(len(p))
		if _, err := a.logs[a.log].Write(p); err != nil {
			a.fail(transport.ErrLocal, fmt.Errorf("writing %s: %w", a.log, err))
		}
	}
}

func (a *answer) takeLines(p []byte) {
	for piece := range bytes.Lines(p) {
		a.line = append(a.line, piece...)
		if len(a.line) > maxLine || a.read > maxAnswer {
			a.fail(transport.ErrProtocol, errors.New("the host's answer about its jobs is too long"))
			return
		}
		if line, whole := bytes.CutSuffix(a.line, []byte("\n")); whole {
			word, text, _ := strings.Cut(string(line), " ")
			a.note(word, text)
			a.read += len(line) + 100 // for what keeping it costs
			a.line = a.line[:0]
		}
	}
}

// note takes in one line. What it does not understand, it ignores.
func (a *answer) note(word, text string) {
	switch word {
	case "job":
		a.jobs = append(a.jobs, &entry{id: text})
	case "wrapper":
		_, sessions, _ := strings.Cut(text, " ")
		a.sessions = pids(sessions)
	case "may-have-run":
		a.mayHaveRun = true
	case "orphans":
		a.orphans = pids(text)
	case "now":
		a.now, _ = parseTime(text)
	case "boot":
		a.boot = text
	case "error":
		a.failure = text
	case "ends-at-logout":
		a.endsAtLogout = true
	case "just-ended":
		a.justEnded = true
	case "send", "done":
		a.done = word == "done"
		if a.gate != nil {
			a.gate.decide(!a.done)
		}
	default:
		if len(a.jobs) > 0 {
			a.jobs[len(a.jobs)-1].note(word, text)
		}
	}
}

func pids(text string) []int {
	var all []int
	for word := range strings.FieldsSeq(text) {
		if pid, err := strconv.Atoi(word); err == nil && pid > 1 {
			all = append(all, pid)
		}
	}
	return all
}
