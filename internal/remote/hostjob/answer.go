package hostjob

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const (
	maxLine    = 4 << 10
	maxAnswer  = 256 << 20 // not counting the logs
	maxMessage = 400
)

// An answer takes in what a script prints. The package comment lists the lines.
type answer struct {
	logs  map[string]io.Writer
	fence []byte // ends a piece of a log
	heard func()
	gate  *gate // for a start

	pending []byte // the start of a line, or what may be the start of a fence
	read    int    // of lines
	log     string // whose bytes are arriving, if any
	left    int64  // of those

	jobs          []*entry
	sessions      []int
	orphans       []int
	now           time.Time
	boot          string
	failure       string
	watched, done bool
	broken        error
}

func newAnswer(nonce string, stdout, stderr io.Writer, heard func()) *answer {
	return &answer{logs: map[string]io.Writer{"stdout": stdout, "stderr": stderr}, fence: []byte("\xf9" + nonce), heard: heard}
}

func (a *answer) Write(p []byte) (int, error) {
	a.heard()
	rest := p
	if len(a.pending) > 0 {
		rest = append(a.pending, p...) //nolint:gocritic // pending is replaced below
	}
	for more := true; more && a.broken == nil; {
		if a.log != "" {
			rest, more = a.takeData(rest)
		} else {
			rest, more = a.takeLine(rest)
		}
	}
	if a.broken != nil {
		return 0, a.broken
	}
	a.pending = append(a.pending[:0], rest...)
	return len(p), nil
}

func (a *answer) breakOff(kind transport.Kind, cause error) {
	a.broken = &transport.Error{Kind: kind, Phase: transport.PhaseCommand, Err: cause}
}

// takeData passes on a log's bytes up to the fence. Without one, a read that failed
// on the host would let the script's next lines pass for output.
func (a *answer) takeData(p []byte) (rest []byte, more bool) {
	data, rest, fenced := bytes.Cut(p, a.fence)
	if i := bytes.LastIndexByte(data, a.fence[0]); !fenced && i >= 0 && bytes.HasPrefix(a.fence, data[i:]) {
		data, rest = data[:i], data[i:]
	}
	if a.left -= int64(len(data)); a.left < 0 {
		a.breakOff(transport.ErrProtocol, errors.New("the host sent more of the job's output than it announced"))
		return nil, false
	}
	if len(data) > 0 {
		if _, err := a.logs[a.log].Write(data); err != nil {
			a.breakOff(transport.ErrLocal, fmt.Errorf("writing %s: %w", a.log, err))
			return nil, false
		}
	}
	if fenced && a.left > 0 {
		a.breakOff(transport.ErrFile, fmt.Errorf("the host could not read all of the job's %s: its log was cut short, or is unreadable", a.log))
	} else if fenced {
		a.log = ""
	}
	return rest, fenced
}

func (a *answer) takeLine(p []byte) (rest []byte, more bool) {
	line, rest, whole := bytes.Cut(p, []byte("\n"))
	if len(line) > maxLine || a.read > maxAnswer {
		a.breakOff(transport.ErrProtocol, errors.New("the host's answer about its jobs is too long"))
		return nil, false
	}
	if !whole {
		return line, false
	}
	word, text, _ := strings.Cut(string(line), " ")
	if word != "data" {
		a.read += len(line) + 100 // for what keeping it costs
	}
	a.note(word, text)
	return rest, true
}

// note takes in one line. What it does not understand, it ignores.
func (a *answer) note(word, text string) {
	switch word {
	case "job":
		a.jobs = append(a.jobs, &entry{id: text})
	case "data":
		log, size, _ := strings.Cut(text, " ")
		n, err := strconv.ParseInt(size, 10, 64)
		if a.log, a.left = log, n; err != nil || a.logs[log] == nil {
			a.breakOff(transport.ErrProtocol, errors.New("the host sent output that was not asked for"))
		}
	case "wrapper":
		_, sessions, _ := strings.Cut(text, " ")
		a.sessions = pids(sessions)
	case "orphans":
		a.orphans = pids(text)
	case "now":
		a.now, _ = parseTime(text)
	case "boot":
		a.boot = text
	case "error":
		a.failure = text
	case "watched":
		a.watched = true
	case "send", "done":
		if a.done = word == "done"; a.gate != nil {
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
