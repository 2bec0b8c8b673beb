package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

// A Kind says what sort of thing went wrong. Each is also a sentinel:
// errors.Is(err, ErrAuth) reports whether err is an [*Error] of that kind.
type Kind string

// The kinds.
const (
	ErrConfig      Kind = "config"      // the input is wrong; nothing was tried
	ErrUnreachable Kind = "unreachable" // the name, the route or the server refused
	ErrHostKey     Kind = "host-key"    // the host's key is unknown, changed or revoked
	ErrAuth        Kind = "auth"        // the login was refused
	ErrBecome      Kind = "become"      // sudo, or another become method, refused
	ErrTimeout     Kind = "timeout"     // a limit on time, or the context's deadline, ran out
	ErrIdle        Kind = "idle"        // nothing happened for too long
	ErrLost        Kind = "lost"        // the link went silent or closed before the end
	ErrCanceled    Kind = "canceled"    // the context was canceled, or the runner closed
	ErrExit        Kind = "exit"        // the command exited with a status other than zero
	ErrPrompt      Kind = "prompt"      // the command printed what a failing [Prompt] looks for
	ErrFile        Kind = "file"        // a path is missing, denied or of the wrong sort
	ErrConflict    Kind = "conflict"    // other work has the name, or the work is in no state for the call
	ErrSkipped     Kind = "skipped"     // the host's turn never came
	ErrLocal       Kind = "local"       // this machine ran out of something, or the caller's code failed
	ErrProtocol    Kind = "protocol"    // the other end does not behave as SSH and sh do
)

func (k Kind) Error() string { return string(k) }

// An Effect says what became of the command.
type Effect int

// The effects.
const (
	Unknown    Effect = iota // it may have run, and may still be running
	NotStarted               // it certainly did not run; trying again is safe
	Exited                   // it ran to its end
	Stopped                  // its process tree was seen dead
	Survivors                // some of its processes outlived KILL
)

var effectNames = [...]string{"unknown", "not-started", "exited", "stopped", "survivors"}

func (e Effect) String() string {
	if e < 0 || int(e) >= len(effectNames) {
		return effectNames[Unknown]
	}
	return effectNames[e]
}

// MarshalText returns the effect's name.
func (e Effect) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads an effect's name. One that it does not know is [Unknown].
func (e *Effect) UnmarshalText(text []byte) error {
	*e = Unknown
	for i, name := range effectNames {
		if name == string(text) {
			*e = Effect(i)
		}
	}
	return nil
}

// An Error is how every operation on a host fails. A driver fills in what it
// knows; the runner adds Host, Op, and the limit that fired.
//
// It matches its Kind and whatever Err matches. [ErrTimeout] and [ErrIdle] also
// match [context.DeadlineExceeded].
type Error struct {
	Host   string
	Op     string // "connect", "run" and so on
	Via    string // the jump host that the failure concerns, if any
	Kind   Kind
	Phase  Phase // zero if nothing had begun
	Effect Effect

	Limit  time.Duration // the limit that fired, if one did
	Option string        // the runner option that changes it

	ExitCode  int   // for ErrExit
	Survivors []int // the host's pids, for the Survivors effect

	// Diagnosis is what the command was waiting for when a limit fired, if the
	// host could say.
	Diagnosis *Diagnosis

	Err error // the cause
}

// Error returns one line that is safe to print: text from the host is escaped.
func (e *Error) Error() string {
	var b strings.Builder
	if e.Host != "" {
		b.WriteString(e.Host + ": ")
	}
	if e.Via != "" {
		b.WriteString(strings.TrimSpace(e.Op+" via "+e.Via) + ": ")
	} else if e.Op != "" {
		b.WriteString(e.Op + ": ")
	}
	b.WriteString(e.reason())
	if e.Diagnosis != nil && e.Diagnosis.Detail != "" {
		b.WriteString("; " + e.Diagnosis.Detail)
	}
	if outcome := e.outcome(); outcome != "" {
		b.WriteString("; " + outcome)
	}
	return hosttext.Line(b.String())
}

// reason returns the cause, with the option beside the limit that it changes.
func (e *Error) reason() string {
	text := string(e.Kind)
	if e.Err != nil {
		text = e.Err.Error()
	}
	if e.Option == "" {
		return text
	}
	limit, option := " "+e.Limit.String(), " ("+e.Option+")"
	if before, after, ok := strings.Cut(text, limit+"; "); ok {
		return before + limit + option + "; " + after
	}
	return text + option
}

func (e *Error) outcome() string {
	switch {
	case e.Kind == ErrConfig || e.Kind == ErrExit || e.Kind == ErrSkipped || e.Phase == PhaseOpen:
		return ""
	case slices.Contains([]string{"close", "diagnose", "signal", "resize"}, e.Op):
		return ""
	case e.Phase == PhaseTransfer && e.Effect != Unknown, e.Kind == ErrConflict && e.Effect == Unknown:
		return ""
	case e.Effect == NotStarted:
		return "command not started"
	case e.Effect == Exited:
		return "command exited"
	case e.Effect == Stopped:
		return "command stopped"
	case e.Effect == Survivors && len(e.Survivors) == 0:
		return "some processes survived KILL"
	case e.Effect == Survivors && len(e.Survivors) == 1:
		return "1 process survived KILL"
	case e.Effect == Survivors:
		return fmt.Sprintf("%d processes survived KILL", len(e.Survivors))
	}
	return "outcome unknown"
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether target is e's Kind, or the context error that goes with it.
func (e *Error) Is(target error) bool {
	switch target {
	case error(e.Kind):
		return true
	case context.DeadlineExceeded:
		return e.Kind == ErrTimeout || e.Kind == ErrIdle
	case context.Canceled:
		return e.Kind == ErrCanceled
	}
	return false
}

// Interrupted returns a driver's error for a call whose ctx has ended.
//
// If the cause of ctx is another call's [*Error], as under errgroup, the result
// takes neither that error's kind nor its effect, and matches only the cause itself.
func Interrupted(ctx context.Context, phase Phase, effect Effect) *Error {
	e := &Error{Kind: ErrCanceled, Phase: phase, Effect: effect, Err: context.Cause(ctx)}
	if other, ok := errors.AsType[*Error](e.Err); ok {
		e.Err = &otherCallError{cause: e.Err, other: other}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(e.Err, context.DeadlineExceeded) {
		e.Kind = ErrTimeout
	}
	return e
}

// An otherCallError stands for a context's cause that holds another call's error.
// It has no Unwrap, so that nobody takes that error for this call's.
type otherCallError struct {
	cause error
	other *Error
}

func (e *otherCallError) Is(target error) bool {
	return reflect.ValueOf(target).Comparable() && target == e.cause
}

func (e *otherCallError) Error() string {
	if e.other.Host != "" {
		return "canceled, because a call on " + e.other.Host + " failed"
	}
	return "canceled, because of another error: " + cmp.Or(e.other.Err, error(e.other.Kind)).Error()
}
