package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A report is what a sub-command has to tell of one host. A journal keeps it as JSON.
type report struct {
	ExitCode   *int   `json:"exit_code,omitempty"`
	Stdout     []byte `json:"stdout,omitempty"`
	Stderr     []byte `json:"stderr,omitempty"`
	Truncated  bool   `json:"truncated,omitempty"`
	OutputOpen bool   `json:"output_open,omitempty"`
	// Note is for people, and says what the extras say to programs.
	Note string `json:"note,omitempty"`
	extras

	streamed bool // the output has been printed already
}

// extras are the fields that some sub-commands add to a record.
type extras struct {
	Samples []float64          `json:"samples_ms,omitzero"`
	Facts   *runner.Facts      `json:"facts,omitempty"`
	State   transport.JobState `json:"state,omitempty"`
	Job     *runner.JobStatus  `json:"job,omitempty"`
	Jobs    []runner.JobStatus `json:"jobs,omitzero"`
	transferred
}

type outcome = runner.Outcome[report]

func reportOf(res runner.Result) report {
	r := report{Stdout: res.Stdout, Stderr: res.Stderr, Truncated: res.Truncated, OutputOpen: res.OutputOpen}
	if res.ExitCode >= 0 {
		r.ExitCode = &res.ExitCode
	}
	return r
}

// failure returns why o's host failed, or nothing, without repeating its stderr.
func failure(o outcome) string {
	switch e := transport.ErrorOf(o.Err); {
	case e == nil:
		return ""
	case e.Kind == transport.ErrExit && len(o.Value.Stderr) > 0:
		return fmt.Sprintf("%s: exit status %d", e.Op, e.ExitCode)
	}
	return explain(o.Err)
}

// A record is one line of --json.
type record struct {
	Host         string     `json:"host"`
	OK           bool       `json:"ok"`
	ExitCode     *int       `json:"exit_code"`
	Stdout       string     `json:"stdout"`
	Stderr       string     `json:"stderr"`
	StdoutBase64 []byte     `json:"stdout_base64,omitempty"`
	StderrBase64 []byte     `json:"stderr_base64,omitempty"`
	Truncated    bool       `json:"truncated"`
	OutputOpen   bool       `json:"output_open"`
	DurationMS   int64      `json:"duration_ms"`
	Resumed      bool       `json:"resumed,omitempty"`
	Error        *jsonError `json:"error,omitempty"`
	extras
}

func newRecord(o outcome) record {
	v := o.Value
	r := record{
		Host: o.Host.Name, OK: o.Err == nil, ExitCode: v.ExitCode, Stdout: string(v.Stdout), Stderr: string(v.Stderr),
		Truncated: v.Truncated, OutputOpen: v.OutputOpen, DurationMS: o.Duration.Milliseconds(), Resumed: o.Resumed,
		Error: newJSONError(o.Err), extras: v.extras,
	}
	if !utf8.Valid(v.Stdout) {
		r.StdoutBase64 = v.Stdout
	}
	if !utf8.Valid(v.Stderr) {
		r.StderrBase64 = v.Stderr
	}
	return r
}

// printJSON writes v to stdout as one line.
func (s *screen) printJSON(v any) {
	var line strings.Builder
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		s.fail(err)
		return
	}
	s.print(escapeJSON(line.String()))
}

// escapeJSON escapes what JSON lets through, and a terminal would act on.
func escapeJSON(line string) string {
	active := func(r rune) bool { return r >= 0x7f && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) }
	if !strings.ContainsFunc(line, active) {
		return line
	}
	var b strings.Builder
	for _, r := range line {
		if active(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
