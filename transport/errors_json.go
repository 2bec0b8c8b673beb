package transport

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/text/errtext"
)

// ErrorOf returns any error as a new [*Error], or nil for nil. If err wraps an
// Error, the result has its fields, and what the wrapping adds to its message.
// Any other error has the effect [Unknown], and the kind [ErrLocal] unless it is a
// Kind or a context's error. The result matches all that err does.
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	inner, ok := errors.AsType[*Error](err)
	if !ok {
		e := &Error{Kind: ErrLocal, Err: err}
		if kind, ok := errors.AsType[Kind](err); ok {
			e.Kind = kind
		} else if errors.Is(err, context.DeadlineExceeded) {
			e.Kind = ErrTimeout
		} else if errors.Is(err, context.Canceled) {
			e.Kind = ErrCanceled
		}
		return e
	}
	e := *inner
	if err != error(inner) { //nolint:errorlint // asks whether anything wraps it
		whole := inner.Error()
		e.Err = errtext.New(strings.Replace(err.Error(), whole, inner.causeIn(whole), 1), err)
	}
	return &e
}

// causeIn returns message without what e's other fields put around its cause.
func (e *Error) causeIn(message string) string {
	// Two frames differ only where the cause goes, whatever the fields hold.
	frame := *e
	frame.Err = Kind("0")
	a := frame.Error()
	frame.Err = Kind("1")
	b := frame.Error()
	at := 0
	for a[at] == b[at] {
		at++
	}
	return strings.TrimSuffix(strings.TrimPrefix(message, a[:at]), a[at+1:])
}

type errorJSON struct {
	Kind      Kind       `json:"kind"`
	Phase     Phase      `json:"phase"`
	Effect    Effect     `json:"effect"`
	Message   string     `json:"message"`
	Survivors []int      `json:"survivors,omitempty"`
	Diagnosis *Diagnosis `json:"diagnosis,omitempty"`
	Host      string     `json:"host,omitempty"`
	Op        string     `json:"op,omitempty"`
	Via       string     `json:"via,omitempty"`
	LimitMS   int64      `json:"limit_ms,omitempty"`
	Option    string     `json:"option,omitempty"`
	ExitCode  int        `json:"exit_code,omitempty"`
	Is        []string   `json:"is,omitempty"`
}

// A sentinel is a cause that an Error still matches after a trip through JSON.
type sentinel struct {
	name string
	err  error
}

func sentinels() []sentinel {
	return []sentinel{{"not-exist", fs.ErrNotExist}, {"exist", fs.ErrExist}, {"permission", fs.ErrPermission}, {"busy", ErrBusy}}
}

// MarshalJSON returns an object with kind, phase, effect and message, and where
// they are set survivors, diagnosis, host, op, via, limit_ms, option and exit_code.
// The list "is" names what the cause matches, of not-exist, exist, permission and busy.
func (e Error) MarshalJSON() ([]byte, error) {
	j := errorJSON{
		Kind: e.Kind, Phase: e.Phase, Effect: e.Effect, Message: e.Error(), Survivors: e.Survivors, Diagnosis: e.Diagnosis,
		Host: e.Host, Op: e.Op, Via: e.Via, LimitMS: e.Limit.Milliseconds(), Option: e.Option, ExitCode: e.ExitCode,
	}
	for _, s := range sentinels() {
		if errors.Is(e.Err, s.err) {
			j.Is = append(j.Is, s.name)
		}
	}
	return json.Marshal(j)
}

// UnmarshalJSON restores the fields and the message. Of the cause there remain its
// text, and whether it matches [fs.ErrNotExist], [fs.ErrExist], [fs.ErrPermission]
// and [ErrBusy].
func (e *Error) UnmarshalJSON(data []byte) error {
	var j *errorJSON
	if err := json.Unmarshal(data, &j); err != nil || j == nil {
		return err
	}
	*e = Error{
		Kind: j.Kind, Phase: j.Phase, Effect: j.Effect, Survivors: j.Survivors, Diagnosis: j.Diagnosis,
		Host: j.Host, Op: j.Op, Via: j.Via, Limit: time.Duration(j.LimitMS) * time.Millisecond, Option: j.Option, ExitCode: j.ExitCode,
	}
	var causes []error
	for _, s := range sentinels() {
		if slices.Contains(j.Is, s.name) {
			causes = append(causes, s.err)
		}
	}
	if j.Message != "" || len(causes) > 0 {
		e.Err = errtext.New(e.causeIn(j.Message), causes...)
	}
	return nil
}
